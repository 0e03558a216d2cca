// Has a sandboxed worker carry out one verb: hands it over, relays progress and log lines, does for
// the worker what its sandbox forbids, and ends it when it is stopped or out of time. It knows
// nothing of the cache. Any thread may call it.
#pragma once

#include <unistd.h>

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "convert/base/proto.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "fs/job/channel.h"
#include "fs/job/work_order.h"
#include "fs/job/worker_process.h"

namespace unwindfs::job {

// Null if the input cannot be had. The result must last until the next call. The worker chooses the
// arguments.
using InputOpener = std::function<const perf::RecordingFiles*(uint32_t input, bool resolved)>;

// The callbacks run on the calling thread.
struct Assignment {
  std::string name;  // Of the input, for the worker's log lines.
  int output_fd = -1;
  InputOpener open_input;
  std::stop_token stop;     // A stopped job fails with ECANCELED.
  std::stop_token awaited;  // Requested once somebody waits for a worker of low priority.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
  // The output is a whole perf.data by now. It counts addresses.
  std::function<void(uint64_t done, uint64_t total)> on_naming;
  // Gives a descriptor that lasts until the next call, or -1. The worker chooses the arguments.
  std::function<int(uint32_t sum, query::SumAction)> serve_sum;
};

struct Task {
  Assignment assignment;
  uid_t owner = geteuid();  // Whose rights the worker has.
  bool background = false;
  bool may_take_for_ever = false;  // As a pipe may.
  bool wants_checksum = false;
  const pipeline::Unwinding* stored = nullptr;
};

struct Supervised {
  WorkerProcess worker;  // Kept, so that it exits while its work is being stored.
  SealedBytes bytes;
  WorkReply reply;        // It borrows from `bytes`, and has no error.
  uint64_t checksum = 0;  // Of the output, as the worker says.
};

template <typename Verb>
struct Finished {
  Supervised raw;
  typename Verb::Reply reply;
};

class WorkerRunner {
 public:
  // The first task takes `first_worker`, if there is one.
  explicit WorkerRunner(JobConfig config, std::optional<WorkerProcess> first_worker = {})
      : config_(std::move(config)), spare_worker_(std::move(first_worker)) {}

  // Besides the worker's own errors, it gives these values of errno, all as ErrorKind::kSystem:
  //   ECANCELED  the request was stopped       ETIME, ENOMEM  the worker passed a limit
  //   EIO        a mapped file went away       EPROTO         it crashed, or answered nonsense
  //   EINTR      somebody killed the worker, or it starves at its low priority while a reader waits
  template <typename Verb>
  Result<Finished<Verb>> Run(Verb verb, const Task& task) {
    Supervised raw = TRY(Supervise(std::move(verb), task));
    typename Verb::Reply reply = TRY(DecodeProto<typename Verb::Reply>(AsBytes(raw.reply.outcome)));
    return Finished<Verb>{std::move(raw), std::move(reply)};
  }

 private:
  Result<WorkerProcess> TakeWorker();
  Result<Supervised> Supervise(Verb verb, const Task& task);

  const JobConfig config_;
  std::mutex spare_mutex_;
  std::optional<WorkerProcess> spare_worker_;
};

// Gives the worker these as its inputs 0, 1 and so on. They must outlive the task.
InputOpener InputsOf(std::vector<const perf::RecordingFiles*> inputs);

// Another descriptor of the file, as an input.
inline perf::RecordingFiles AsInput(int fd) { return {.main = Duplicate(fd)}; }

}  // namespace unwindfs::job
