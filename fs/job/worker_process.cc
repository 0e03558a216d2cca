#include "fs/job/worker_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <ctime>
#include <future>
#include <thread>
#include <vector>

#include "convert/base/clock.h"
namespace unwindfs::job {
namespace {

struct SocketPair {
  UniqueFd parent;
  UniqueFd worker;
};

Result<SocketPair> CreateSocketPair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    return FailErrno("cannot start a worker");
  }
  // A worker that asks without reading the answers must not hold its parent.
  const timeval timeout{.tv_sec = 30};
  setsockopt(fds[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  return SocketPair{UniqueFd(fds[0]), UniqueFd(fds[1])};
}

// Only what the loader and the sanitizers need: the rest may hold the daemon's secrets.
std::vector<char*> WorkerEnvironment() {
  std::vector<char*> kept;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    const std::string_view name = text.substr(0, text.find('='));
    if (name == "LD_LIBRARY_PATH" || name.ends_with("SAN_OPTIONS")) kept.push_back(*variable);
  }
  kept.push_back(nullptr);
  return kept;
}

}  // namespace

Result<WorkerProcess> WorkerProcess::Spawn(const std::string& program) {
  SocketPair sockets = TRY(CreateSocketPair());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    posix_spawn_file_actions_adddup2(&actions, sockets.worker.get(), fd);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<char*, 2> arguments = {const_cast<char*>(kWorkerName), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments.data(),
                                WorkerEnvironment().data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return FailWith(error, "cannot start a worker");
  return WorkerProcess(pid, std::move(sockets.parent));
}

Result<WorkerProcess> WorkerProcess::Fork() {
  SocketPair sockets = TRY(CreateSocketPair());
  const pid_t pid = fork();
  if (pid < 0) return FailErrno("cannot start a worker");
  if (pid > 0) return WorkerProcess(pid, std::move(sockets.parent));
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(sockets.worker.get(), fd);
  closefrom(STDERR_FILENO + 1);
  WorkerMain();
}

WorkerProcess::~WorkerProcess() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  socket_.Reset();
  if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  std::packaged_task<void()> reap([pid = pid_] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); });
  const std::future<void> reaped = reap.get_future();
  std::thread(std::move(reap)).detach();
  reaped.wait_for(std::chrono::milliseconds(250));
}

std::chrono::nanoseconds WorkerProcess::CpuTime() const {
  clockid_t clock{};
  return std::chrono::nanoseconds(clock_getcpuclockid(pid_, &clock) == 0 ? ReadClockNs(clock) : 0);
}

int WorkerProcess::AwaitExit() {
  int status = 0;
  if (pid_ == 0) return status;
  kill(pid_, SIGKILL);
  socket_.Reset();
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return status;
}

}  // namespace unwindfs::job
