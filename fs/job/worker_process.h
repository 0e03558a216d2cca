// A child process that waits for one order. It is killed with this object, and it dies with the
// thread that started it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <utility>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::job {

// The argv[0] that makes the program a worker, and the name that ps shows.
inline constexpr const char* kWorkerName = "unwindfs-worker";
inline constexpr int kWorkerOutOfMemoryStatus = 3;

// The worker's side. It talks to its parent on its standard descriptors, and holds no others.
[[noreturn]] void WorkerMain();

class WorkerProcess {
 public:
  // Runs `program` afresh, so the worker sees none of this process's memory.
  static Result<WorkerProcess> Spawn(const std::string& program);
  // Saves loading the program again. For a process that has one thread, and no cache open yet.
  static Result<WorkerProcess> Fork();

  WorkerProcess(WorkerProcess&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), socket_(std::move(other.socket_)) {}
  // Waits only briefly for it to end: one that waits for a filesystem that hangs may not.
  ~WorkerProcess();

  int socket() const { return socket_.get(); }
  std::chrono::nanoseconds CpuTime() const;
  // For one that has closed its socket. Gives its status as waitpid does.
  int AwaitExit();

 private:
  WorkerProcess(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  UniqueFd socket_;
};

}  // namespace unwindfs::job
