#include "fs/record/perf_process.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <fstream>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"

namespace unwindfs::record {
namespace {

// perf is woken when a buffer is half full. The other half then lasts for half a second at 4 kHz.
constexpr uint64_t kLargestBufferBytes = 32 << 20;
constexpr uint64_t kAllBuffersBytes = 512 << 20;
constexpr uint64_t kPerfsBufferBytes = 512 << 10;
constexpr size_t kMostPerfLines = 12;

int KernelSetting(std::string_view name) {
  int value = 0;
  std::ifstream(fmt::format("/proc/sys/kernel/{}", name)) >> value;
  return value;
}

bool HasCapability(int number) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  return (sets[number / 32].effective >> number % 32 & 1) != 0;
}

// Without its usage, its tally of bytes, and what perf 7 says on any kernel that has no schedstat.
std::vector<std::string> MessagesOf(const PerfProcess& perf) {
  std::vector<std::string> lines;
  std::ifstream file(fmt::format("/proc/self/fd/{}", perf.messages.get()));
  for (std::string line; std::getline(file, line);) {
    absl::StripAsciiWhitespace(&line);
    if (line.starts_with("Usage: perf")) break;
    if (!line.empty() && !line.starts_with("[ perf record:") &&
        !line.ends_with("/proc/schedstat")) {
      lines.push_back(PrintableLine(line));
    }
  }
  return lines;
}

std::string RightsRemedy(const RecordOptions& options) {
  const int level = KernelSetting("perf_event_paranoid");
  const int needed = options.IsSystemWide() ? 0 : options.wall ? 1 : 2;
  if (geteuid() == 0) {
    return "perf may not record here, even as root: a container needs CAP_PERFMON, and a seccomp "
           "profile that allows perf_event_open";
  }
  if (level <= needed) return "this user may not record that event or process: run this with sudo";
  return fmt::format(
      "this user may not record {}, since kernel.perf_event_paranoid is {}: run this with sudo, or "
      "allow it with `sudo sysctl kernel.perf_event_paranoid={}`",
      std::array{"whole CPUs", "context switches", "anything"}[needed], level, needed);
}

}  // namespace

bool MaySampleKernel() {
  return KernelSetting("perf_event_paranoid") < 2 || HasCapability(CAP_PERFMON) ||
         HasCapability(CAP_SYS_ADMIN);
}

// The kernel's perf_mmap charges a buffer to perf_event_mlock_kb, and the rest to RLIMIT_MEMLOCK.
uint64_t ChooseBufferBytes() {
  const uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
  uint64_t bytes = std::min(kLargestBufferBytes, kAllBuffersBytes / cpus);
  const bool is_unlimited = HasCapability(CAP_IPC_LOCK) || KernelSetting("perf_event_paranoid") < 0;
  if (rlimit locked{}; !is_unlimited && getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
    locked.rlim_cur = locked.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &locked);
    bytes = std::min<uint64_t>(bytes, locked.rlim_cur / cpus + kPerfsBufferBytes);
  }
  return std::bit_floor(std::max(bytes, kPerfsBufferBytes));
}

Result<PerfProcess> StartPerf(const std::vector<std::string>& arguments) {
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
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.insert(words.end(), {"--", "/bin/sh", "-c", "echo >&0; read -r _; exit 0"});
  Log(LogLevel::kDebug, "running {}", fmt::join(words, " "));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, perf.messages.get(), STDERR_FILENO);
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

void StopPerf(const PerfProcess& perf) { shutdown(perf.socket.get(), SHUT_WR); }

Result<> FinishPerf(PerfProcess& perf, const RecordOptions& options) {
  const int status = perf.Wait();
  // When its target is gone, perf ends its workload with SIGTERM, and then itself.
  const bool succeeded = WIFEXITED(status)
                             ? WEXITSTATUS(status) == 0
                             : WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGINT;
  std::vector<std::string> lines = MessagesOf(perf);
  const auto says = [&lines](std::string_view text) {
    return std::ranges::any_of(
        lines, [text](const std::string& line) { return line.find(text) != std::string::npos; });
  };
  if (!succeeded && says("mapping pages")) {
    return Fail(
        "perf may not lock its buffers in memory: raise `ulimit -l`, give a smaller -m such as "
        "-m 512K, or run this with sudo");
  }
  if (!succeeded && (says("perf_event_paranoid") || says("No permission"))) {
    return Fail("{}", RightsRemedy(options));
  }
  // perf 7 goes on without an event that it may not open.
  if (says("will be removed") && says("perf_event_paranoid")) {
    Log(LogLevel::kWarning, "perf left out an event: {}", RightsRemedy(options));
    if (succeeded) return {};
  }
  // Every user without rights gets a page about the kernel's addresses, which are not sampled then.
  const bool is_routine = succeeded && says("kptr_restrict");
  lines.resize(std::min(lines.size(), kMostPerfLines));
  for (const std::string& line : lines) {
    Log(is_routine ? LogLevel::kDebug : LogLevel::kWarning, "perf: {}", line);
  }
  if (succeeded) return {};
  if (WIFEXITED(status)) return Fail("perf failed with status {}", WEXITSTATUS(status));
  return Fail("perf was killed by signal {}", WTERMSIG(status));
}

}  // namespace unwindfs::record
