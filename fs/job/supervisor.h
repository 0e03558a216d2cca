// The parent's side of one order: hands it over, relays progress and log lines, does for the worker
// what its sandbox forbids, and ends it when it is stopped or out of time.
#pragma once

#include <chrono>
#include <functional>

#include "fs/job/channel.h"
#include "fs/job/job_request.h"
#include "fs/job/work_order.h"
#include "fs/job/worker_process.h"

namespace unwindfs::job {

struct Assignment {
  const WorkOrder& order;
  const JobRequest& request;
  int output_fd = -1;
  int view_fd = -1;                 // For an export, which gets it in place of the recording.
  std::chrono::seconds timeout{0};  // 0 for none.
  std::function<UniqueFd(uint32_t input, uint8_t part)> open_input;  // For a query.
};

struct Answer {
  SealedBytes bytes;
  WorkReply reply;        // It borrows from `bytes`, and has no error.
  uint64_t checksum = 0;  // Of the output, as the worker says.
};

// Besides the worker's own errors, it gives these values of errno, all as ErrorKind::kSystem:
//   ECANCELED  the request was stopped       ETIME, ENOMEM  the worker passed a limit
//   EIO        a mapped file went away       EPROTO         it crashed, or answered nonsense
//   EINTR      somebody killed the worker, or it starves at its low priority while a reader waits
Result<Answer> Supervise(WorkerProcess& worker, const Assignment& assignment);

}  // namespace unwindfs::job
