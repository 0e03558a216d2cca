// A child process, and a socket through which it is told when to go on. It is never killed unasked.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::record {

struct Child {
  pid_t pid = 0;
  UniqueFd socket;
  std::optional<int> status;  // As waitpid gives it.

  bool HasExited();
  int Wait();
};

// Gives `child` its socket, and returns the other end.
Result<UniqueFd> ConnectChild(Child& child);
// For exec. It borrows from `words`.
std::vector<char*> ArgumentVector(const std::vector<std::string>& words);

// Forks a process that is to run `command` with this one's descriptors, environment and limits. It
// waits for ReleaseCommand, so that perf can attach first, and exits if its socket is closed.
Result<Child> ForkHeldCommand(const std::vector<std::string>& command);
// Fails with the errno of exec.
Result<> ReleaseCommand(Child& command, const std::string& name);

}  // namespace unwindfs::record
