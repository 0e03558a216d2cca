#include "fs/record/perf_process.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"

namespace unwindfs::record {
namespace {

// perf is woken when a buffer is half full. The other half then lasts for half a second at 4 kHz.
constexpr uint64_t kLargestBufferBytes = 32 << 20;
constexpr uint64_t kWindowBufferBytes = 8 << 20;  // Over 6 s at 19 Hz.
constexpr uint64_t kAllBuffersBytes = 512 << 20;
constexpr uint64_t kPerfsBufferBytes = 512 << 10;
constexpr uint64_t kSmallestBufferBytes = 256 << 10;  // It holds three anchors.
constexpr size_t kMostPerfLines = 12;
constexpr size_t kMostPerfLinesRead = 1000;

int KernelSetting(std::string_view name) {
  int value = 0;
  std::ifstream(fmt::format("/proc/sys/kernel/{}", name)) >> value;
  return value;
}

bool IsInUserNamespace() {
  constexpr ino_t kFirstNamespace = 0xeffffffd;  // The kernel's PROC_USER_INIT_INO.
  struct stat status {};
  return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != kFirstNamespace;
}

// perf_event_open counts only those that are held in the first user namespace.
bool HasCapability(int number) {
  if (IsInUserNamespace()) return false;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  return (sets[number / 32].effective >> number % 32 & 1) != 0;
}

// As the kernel's guide to perf's security sets it up, with setcap.
bool PerfHasOwnRights() {
  const char* path = std::getenv("PATH");
  for (const absl::string_view directory : absl::StrSplit(path != nullptr ? path : "", ':')) {
    const std::string program = absl::StrCat(directory, "/perf");
    if (access(program.c_str(), X_OK) != 0) continue;
    vfs_ns_cap_data rights{};
    getxattr(program.c_str(), "security.capability", &rights, sizeof rights);
    const uint64_t permitted = uint64_t{rights.data[1].permitted} << 32 | rights.data[0].permitted;
    return ((permitted >> CAP_PERFMON | permitted >> CAP_SYS_ADMIN) & 1) != 0;
  }
  return false;
}

// Without its usage, its tally of bytes, and what perf 7 says on any kernel that has no schedstat.
std::vector<std::string> MessagesOf(const PerfProcess& perf) {
  std::vector<std::string> lines;
  std::ifstream file(fmt::format("/proc/self/fd/{}", perf.messages.get()));
  for (std::string line; lines.size() < kMostPerfLinesRead && std::getline(file, line);) {
    absl::StripAsciiWhitespace(&line);
    if (line.starts_with("Usage: perf")) break;
    if (!line.empty() && !line.starts_with("[ perf record:") &&
        !line.ends_with("/proc/schedstat")) {
      lines.push_back(PrintableLine(line));
    }
  }
  return lines;
}

bool Says(const std::vector<std::string>& lines, std::string_view text) {
  return std::ranges::any_of(
      lines, [text](const std::string& line) { return line.find(text) != std::string::npos; });
}

std::string RightsRemedy(const RecordOptions& options) {
  const int level = KernelSetting("perf_event_paranoid");
  const int needed = options.IsSystemWide() ? 0 : options.wall ? 1 : 2;
  const char* what = std::array{"whole CPUs", "context switches", "anything"}[needed];
  if (IsInUserNamespace() && level > needed) {
    return fmt::format(
        "in a user namespace, as in a rootless container, not even root may record {}, since "
        "kernel.perf_event_paranoid is {}: record from the host, or set it to {} there",
        what, level, needed);
  }
  if (geteuid() == 0) {
    return "perf may not record here, even as root: a container needs CAP_PERFMON, and a seccomp "
           "profile that allows perf_event_open";
  }
  if (level <= needed) return "this user may not record that event or process: run this with sudo";
  return fmt::format(
      "this user may not record {}, since kernel.perf_event_paranoid is {}: run this with sudo, or "
      "allow it with `sudo sysctl kernel.perf_event_paranoid={}`",
      what, level, needed);
}

}  // namespace

bool MaySampleKernel() {
  return KernelSetting("perf_event_paranoid") < 2 || HasCapability(CAP_PERFMON) ||
         HasCapability(CAP_SYS_ADMIN) || (!IsInUserNamespace() && PerfHasOwnRights());
}

// The kernel's perf_mmap charges a buffer to perf_event_mlock_kb, and the rest to RLIMIT_MEMLOCK.
uint64_t ChooseBufferBytes(const RecordOptions& options) {
  const uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
  const bool is_slow = options.every && !options.wall && options.Find("freq") == nullptr &&
                       options.Find("count") == nullptr;
  uint64_t bytes =
      std::min(is_slow ? kWindowBufferBytes : kLargestBufferBytes, kAllBuffersBytes / cpus);
  const bool is_unlimited = HasCapability(CAP_IPC_LOCK) || KernelSetting("perf_event_paranoid") < 0;
  if (rlimit locked{}; !is_unlimited && getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
    locked.rlim_cur = locked.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &locked);
    bytes = std::min<uint64_t>(bytes, locked.rlim_cur / cpus + kPerfsBufferBytes);
  }
  return std::bit_floor(std::max(bytes, kPerfsBufferBytes));
}

Result<PerfProcess> StartPerf(const RecordOptions& options, const PerfSettings& settings) {
  const std::vector<std::string> arguments = TRY(PerfArguments(options, settings));
  PerfProcess perf;
  const UniqueFd socket = TRY(ConnectChild(perf));
  perf.messages = TRY(CreateMemoryFile());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("cannot start perf");
  perf.recording.Reset(ends[0]);
  const UniqueFd output(ends[1]);
  fcntl(output.get(), F_SETPIPE_SZ, 1 << 20);
  const rlimit no_core{};  // A core file of perf's would hold stacks.
  setrlimit(RLIMIT_CORE, &no_core);

  std::vector<std::string> words = {"perf", "record"};
  UniqueFd control;
  if (settings.takes_pings) {
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("cannot start perf");
    control.Reset(ends[0]);
    perf.control.Reset(ends[1]);
    words.push_back(fmt::format("--control=fd:{}", control.get()));
  }
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.insert(words.end(), {"--", "/bin/sh", "-c", "trap '' USR2; echo >&0; read -r _; exit 0"});
  Log(LogLevel::kDebug, "running {}", fmt::join(words, " "));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, perf.messages.get(), STDERR_FILENO);
  // Onto itself, which keeps it open.
  if (control) posix_spawn_file_actions_adddup2(&actions, control.get(), control.get());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error =
      posix_spawnp(&perf.pid, "perf", &actions, &attributes, ArgumentVector(words).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) {
    return Fail(
        "perf is not on the PATH: install linux-perf (Debian), linux-tools-generic (Ubuntu) or "
        "perf (Fedora)");
  }
  errno = error;
  if (error != 0) return FailErrno("cannot start perf");
  return perf;
}

bool AskForLess(const PerfProcess& perf, const RecordOptions& options, PerfSettings& settings) {
  const std::vector<std::string> lines = MessagesOf(perf);
  const bool is_old_perf = Says(lines, "buildid-mmap") || Says(lines, "option `control");
  if (settings.has_build_ids_in_mappings && (is_old_perf || Says(lines, "build id in mmap"))) {
    settings.has_build_ids_in_mappings = false;
    settings.takes_pings &= !is_old_perf;
    return true;
  }
  if (options.every && settings.has_cgroups && options.Find("cgroup") == nullptr &&
      Says(lines, "cgroup")) {
    settings.has_cgroups = false;
    return true;
  }
  // What is left of perf_event_mlock_kb, which all of a user's recordings share, cannot be read.
  if (Says(lines, "mapping pages") && options.Find("mmap-pages") == nullptr &&
      settings.buffer_bytes > kSmallestBufferBytes) {
    settings.buffer_bytes /= 2;
    return true;
  }
  return false;
}

Result<> RefuseLeftOutEvents(PerfProcess& perf, const RecordOptions& options) {
  const std::vector<std::string> lines = MessagesOf(perf);
  const bool lacks_rights = Says(lines, "perf_event_paranoid");
  if (!Says(lines, "will be removed") || (!lacks_rights && !Says(lines, "branch stack"))) return {};
  KillPerf(perf);
  if (lacks_rights) return Fail("{}", RightsRemedy(options));
  LogMessages(perf);
  return Fail("perf cannot record branches with that event here");
}

void PingPerf(const PerfProcess& perf) {
  int unread = 0;
  if (ioctl(perf.control.get(), FIONREAD, &unread) != 0 || unread > 0) return;
  [[maybe_unused]] const Result<> fails_once_it_has_exited =
      WriteAll(perf.control.get(), AsBytes("ping\n"));
}

void StopPerf(const PerfProcess& perf) { shutdown(perf.socket.get(), SHUT_WR); }

void KillPerf(PerfProcess& perf) {
  if (perf.HasExited()) return;
  kill(-perf.pid, SIGKILL);
  perf.was_killed = true;
  perf.Wait();
}

bool EndedWell(PerfProcess& perf) {
  const int status = perf.Wait();
  // When its target is gone, perf ends its workload with SIGTERM, and then itself.
  return WIFEXITED(status) ? WEXITSTATUS(status) == 0
                           : WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGINT;
}

void LogMessages(const PerfProcess& perf, LogLevel level) {
  std::vector<std::string> lines = MessagesOf(perf);
  lines.resize(std::min(lines.size(), kMostPerfLines));
  for (const std::string& line : lines) Log(level, "perf: {}", line);
}

Result<> FinishPerf(PerfProcess& perf, const RecordOptions& options) {
  const int status = perf.Wait();
  const bool succeeded = EndedWell(perf);
  const std::vector<std::string> lines = MessagesOf(perf);
  const auto says = [&lines](std::string_view text) { return Says(lines, text); };
  if (!succeeded && says("mapping pages")) {
    return Fail(
        "perf may not lock its buffers in memory, of which a user's recordings share one "
        "allowance: {}raise `ulimit -l`, wait for the others to end, or run this with sudo",
        options.Find("mmap-pages") != nullptr ? "give a smaller -m, " : "");
  }
  if (!succeeded && (says("perf_event_paranoid") || says("No permission"))) {
    return Fail("{}", RightsRemedy(options));
  }
  // Every user without rights gets a page about the kernel's addresses, which are not sampled then.
  const bool is_routine = succeeded && says("kptr_restrict");
  LogMessages(perf, is_routine ? LogLevel::kDebug : LogLevel::kWarning);
  if (succeeded) return {};
  if (perf.was_killed) return Fail("perf would not end, and was killed");
  if (WIFEXITED(status)) return Fail("perf failed with status {}", WEXITSTATUS(status));
  return Fail("perf was killed by signal {}", WTERMSIG(status));
}

}  // namespace unwindfs::record
