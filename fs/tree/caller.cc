#include "fs/tree/caller.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <string>
#include <string_view>

#include "convert/base/file_io.h"
#include "fs/job/user_database.h"

namespace unwindfs::tree {
namespace {

// Empty when the process is hidden or gone.
std::string ReadProcFile(pid_t pid, std::string_view name) {
  return KernelText(fmt::format("/proc/{}/{}", pid, name));
}

// The numbers on one line of /proc/PID/status. A process's name cannot forge a line, since the
// kernel escapes newlines in it.
std::vector<uint64_t> StatusNumbers(std::string_view status, std::string_view field, int base) {
  const std::string prefix = fmt::format("\n{}:", field);
  const size_t start = status.find(prefix);
  if (start == std::string_view::npos) return {};
  std::vector<uint64_t> numbers;
  const char* end = status.data() + status.size();
  for (const char* at = status.data() + start + prefix.size(); at != end && *at != '\n';) {
    uint64_t number = 0;
    const std::from_chars_result parsed = std::from_chars(at, end, number, base);
    if (parsed.ec == std::errc()) numbers.push_back(number);
    at = std::max(parsed.ptr, at + 1);
  }
  return numbers;
}

}  // namespace

std::vector<gid_t> GroupsOf(const Caller& caller) {
  const std::string status = ReadProcFile(caller.pid, "status");
  // The request carries the fourth id, the one for file access. If that differs, these are not the
  // credentials that made the request.
  const std::vector<uint64_t> uids = StatusNumbers(status, "Uid", 10);
  const std::vector<uint64_t> others = StatusNumbers(status, "Groups", 10);
  std::vector<gid_t> groups = uids.size() == 4 && uids[3] == caller.uid
                                  ? std::vector<gid_t>(others.begin(), others.end())
                                  : job::FindUser(caller.uid).value_or(job::User()).groups;
  groups.push_back(caller.gid);
  return groups;
}

Program ProgramOf(const Caller& caller) {
  constexpr auto kListers =
      std::to_array<std::string_view>({"ls", "dir", "vdir", "find", "du", "tree", "ncdu", "exa",
                                       "eza", "lsd", "getfattr", "attr", "rsync", "sftp-server"});
  constexpr auto kShells = std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "fish"});
  std::string name = ReadProcFile(caller.pid, "comm");
  if (name.ends_with('\n')) name.pop_back();
  if (std::ranges::count(kListers, name) > 0) return Program::kLister;
  return std::ranges::count(kShells, name) > 0 ? Program::kShell : Program::kOther;
}

bool IsOwnWorker(const Caller& caller) {
  const std::vector<uint64_t> parent =
      StatusNumbers(ReadProcFile(caller.pid, "status"), "PPid", 10);
  return !parent.empty() && parent[0] == static_cast<uint64_t>(getpid());
}

bool IsBeingEnded(const Caller& caller) {
  const std::string status = ReadProcFile(caller.pid, "status");
  if (status.empty()) return true;
  const auto signals = [&](std::string_view field) {
    const std::vector<uint64_t> numbers = StatusNumbers(status, field, 16);
    return numbers.empty() ? 0 : numbers[0];
  };
  const uint64_t pending = (signals("SigPnd") | signals("ShdPnd")) & ~signals("SigBlk");
  // The kernel turns most other fatal signals into a pending SIGKILL.
  constexpr std::array kEnding = {SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM};
  return std::any_of(kEnding.begin(), kEnding.end(),
                     [&](int number) { return (pending >> (number - 1) & 1) != 0; });
}

}  // namespace unwindfs::tree
