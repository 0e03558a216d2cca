#include "convert/binary/running_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iterator>
#include <sstream>
#include <string_view>

#include "convert/base/file_io.h"

namespace unwindfs::binary {
namespace {

constexpr int kDirectoryHandle = O_PATH | O_DIRECTORY | O_CLOEXEC;

std::string ReadProcessFile(int process_fd, const char* name) {
  const UniqueFd fd(openat(process_fd, name, O_RDONLY | O_CLOEXEC));
  return fd ? ReadToEnd(fd.get(), 1 << 20).value_or("") : "";
}

// A process's name cannot forge a line, since the kernel escapes newlines in it.
std::vector<uint32_t> NumbersOnLine(const std::string& status, std::string_view heading) {
  size_t start = status.find(heading);
  if (start == std::string::npos) return {};
  start += heading.size();
  std::istringstream line(status.substr(start, status.find('\n', start) - start));
  return {std::istream_iterator<uint32_t>(line), std::istream_iterator<uint32_t>()};
}

// The 22nd field. The second is the name, which may hold spaces and parentheses.
int64_t StartTicks(const std::string& stat) {
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  int64_t ticks = 0;
  fields >> ticks;
  return ticks;
}

}  // namespace

std::optional<RunningProcess> FindRunningProcess(uint32_t pid) {
  const UniqueFd process(open(fmt::format("/proc/{}", pid).c_str(), kDirectoryHandle));
  if (!process) return std::nullopt;
  const std::string status = ReadProcessFile(process.get(), "status");
  // /proc also answers to the id of a thread.
  if (NumbersOnLine(status, "\nTgid:") != std::vector{pid}) return std::nullopt;
  const std::vector<uint32_t> pids = NumbersOnLine(status, "\nNStgid:");
  return RunningProcess{
      .own_pid = pids.empty() ? pid : pids.back(),
      .uids = NumbersOnLine(status, "\nUid:"),
      .started_after_boot_ns = StartTicks(ReadProcessFile(process.get(), "stat")) *
                               (1'000'000'000 / sysconf(_SC_CLK_TCK))};
}

ProcessRoot::ProcessRoot(const BinarySearch& search, uint32_t pid)
    : fd_(search.open_process_root ? search.open_process_root(pid) : UniqueFd()),
      path_(fd_ ? fmt::format("/proc/self/fd/{}", fd_.get()) : fmt::format("/proc/{}/root", pid)) {}

// A process's links belong to its user, or to root if that user may not trace it.
UniqueFd OpenOwnersProcess(uint32_t pid, uid_t owner) {
  UniqueFd process(open(fmt::format("/proc/{}", pid).c_str(), kDirectoryHandle));
  struct stat link {};
  if (!process || fstatat(process.get(), "root", &link, AT_SYMLINK_NOFOLLOW) != 0) return {};
  return owner == 0 || link.st_uid == owner ? std::move(process) : UniqueFd();
}

UniqueFd OpenOwnersProcessRoot(uint32_t pid, uid_t owner) {
  const UniqueFd process = OpenOwnersProcess(pid, owner);
  if (!process) return {};
  UniqueFd root(openat(process.get(), "root", kDirectoryHandle));
  // Asked again, since it may have run a set-uid program meanwhile.
  return OpenOwnersProcess(pid, owner) ? std::move(root) : UniqueFd();
}

}  // namespace unwindfs::binary
