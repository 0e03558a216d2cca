// The parent's side of one order: hands it over, relays progress and log lines, does for the worker
// what its sandbox forbids, and ends it when it is stopped or out of time.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "convert/perfdata/recording_files.h"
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

struct Supervised {
  SealedBytes bytes;
  WorkReply reply;        // It borrows from `bytes`, and has no error.
  uint64_t checksum = 0;  // Of the output, as the worker says.
};

// Besides the worker's own errors, it gives these values of errno, all as ErrorKind::kSystem:
//   ECANCELED  the request was stopped       ETIME, ENOMEM  the worker passed a limit
//   EIO        a mapped file went away       EPROTO         it crashed, or answered nonsense
//   EINTR      somebody killed the worker, or it starves at its low priority while a reader waits
// A timeout of 0 is none.
Result<Supervised> Supervise(WorkerProcess& worker, const WorkOrder& order,
                             const Assignment& assignment, uint64_t timeout_seconds);

}  // namespace unwindfs::job
