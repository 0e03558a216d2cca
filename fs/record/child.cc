#include "fs/record/child.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "convert/pipeline/held_command.h"

namespace unwindfs::record {

bool Child::HasExited() {
  if (int found = 0; !status && waitpid(pid, &found, WNOHANG) == pid) status = found;
  return status.has_value();
}

int Child::Wait() {
  if (!status) TEMP_FAILURE_RETRY(waitpid(pid, &status.emplace(), 0));
  return *status;
}

Result<UniqueFd> ConnectChild(Child& child) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return FailErrno("cannot start a process");
  }
  child.socket.Reset(ends[0]);
  return UniqueFd(ends[1]);
}

std::vector<char*> ArgumentVector(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<Child> ForkHeldCommand(const std::vector<std::string>& command) {
  Child child;
  const UniqueFd parent = TRY(ConnectChild(child));
  const std::vector<char*> arguments = ArgumentVector(command);
  // The child has its name from its first moment, whenever perf reads it.
  std::array<char, 16> own_name{};
  prctl(PR_GET_NAME, own_name.data());
  prctl(PR_SET_NAME, std::string(pipeline::kHeldCommandName).c_str());
  child.pid = fork();
  if (child.pid != 0) prctl(PR_SET_NAME, own_name.data());
  if (child.pid < 0) return FailErrno("cannot start {}", command[0]);
  if (child.pid > 0) return child;

  child.socket.Reset();
  for (const int ignored_by_main : {SIGPIPE, SIGXFSZ}) signal(ignored_by_main, SIG_DFL);
  if (char go = 0; TEMP_FAILURE_RETRY(read(parent.get(), &go, 1)) == 1) {
    execvp(arguments[0], arguments.data());
    const int cause = errno;
    send(parent.get(), &cause, sizeof cause, MSG_NOSIGNAL);
  }
  _exit(EXIT_FAILURE);
}

Result<> ReleaseCommand(Child& command, const std::string& name) {
  send(command.socket.get(), "", 1, MSG_NOSIGNAL);
  // An exec that succeeds closes the other end.
  int cause = 0;
  if (TEMP_FAILURE_RETRY(read(command.socket.get(), &cause, sizeof cause)) <= 0) return {};
  errno = cause;
  return FailErrno("cannot run {}", name);
}

}  // namespace unwindfs::record
