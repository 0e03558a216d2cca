#include "convert/binary/jit_map.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/binary/held_files.h"
#include "convert/binary/record_clock.h"
#include "convert/binary/regular_file.h"
#include "convert/binary/running_process.h"

namespace unwindfs::binary {
namespace {

constexpr size_t kMaxJitMapBytes = 1 << 30;
// Files and processes are stamped by clocks that tick every few milliseconds.
constexpr int64_t kTickSlackNs = 100'000'000;
// A runtime's output may reach the map through a pipe or a wrapper, which outlives it a little.
constexpr int64_t kExitSlackNs = 5'000'000'000;

// Consumes a number and the spaces after it. Java writes "0x" before it, and the others do not.
std::optional<uint64_t> TakeHexField(std::string_view& line) {
  if (line.starts_with("0x")) line.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), value, 16);
  if (error != std::errc() || end == line.end() || *end != ' ') return std::nullopt;
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', end - line.begin())));
  return value;
}

// Anyone may make a link in /tmp, to a file that is not theirs to read.
UniqueFd OpenUnlessLink(const std::string& path) {
  struct stat named {};
  struct stat opened {};
  UniqueFd fd = OpenRegularFile(path);
  if (!fd || lstat(path.c_str(), &named) != 0 || fstat(fd.get(), &opened) != 0 ||
      named.st_dev != opened.st_dev || named.st_ino != opened.st_ino) {
    return {};
  }
  return fd;
}

std::optional<std::string> TextOfJitMap(const UniqueFd& fd) {
  if (!fd) return std::nullopt;
  Result<std::string> text = ReadToEnd(fd.get(), kMaxJitMapBytes);
  return text ? std::optional(std::move(*text)) : std::nullopt;
}

// With `symfs=/` the host's own /tmp is under symfs, and nobody has vouched for that.
std::vector<std::string> SuppliedTmpDirectories(const BinarySearch& search) {
  std::vector<std::string> directories;
  for (const std::string& root : search.symfs) {
    std::error_code error;
    if (!std::filesystem::equivalent(root + "/tmp", "/tmp", error)) {
      directories.push_back(root + "/tmp");
    }
  }
  return directories;
}

// What is known of the process that should have written a map. Times are times of day.
//
//        started              the recording ends      exited, or its pid was used again
//   --------|------------------------|--------------------------|------------------> now
//           <------------ its map was last written ------------->
class MapWriter {
 public:
  MapWriter(uint32_t pid, const RecordingFacts& facts, const Host& host, HeldFiles* held)
      : held_(held) {
    const auto found = facts.jit_processes.find(pid);
    const process::Lifetime life =
        found != facts.jit_processes.end() ? found->second : process::Lifetime();
    key_ = fmt::format("map {} {}", pid, life.started_ns);
    const RecordClock clock(facts, host);
    earliest_ns_ = clock.Earliest(life.started_ns);
    const int64_t last_seen_ns =
        life.exited_ns != 0 ? clock.Latest(life.exited_ns) : clock.end_ns();
    if (life.exited_ns != 0) latest_ns_ = SaturatingSum(last_seen_ns, kExitSlackNs);
    if (facts.hostname == host.hostname && last_seen_ns < host.booted_ns) {
      latest_ns_ = std::min(latest_ns_, host.booted_ns);
    }

    std::optional<RunningProcess> now = FindRunningProcess(pid);
    if (!now) return;
    const int64_t started_ns = host.booted_ns + now->started_after_boot_ns;
    if (started_ns - kTickSlackNs <= last_seen_ns &&
        (facts.os_release.empty() || facts.os_release == host.os_release)) {
      earliest_ns_ = std::max(earliest_ns_, started_ns);
      latest_ns_ = INT64_MAX;
      running_ = std::move(now);
    } else {
      latest_ns_ = std::min(latest_ns_, started_ns);
    }
  }

  const std::optional<RunningProcess>& running() const { return running_; }

  std::optional<std::string> Read(const std::string& path) const {
    const UniqueFd fd = OpenUnlessLink(path);
    const std::optional<FileStamp> stamp = fd ? StampOf(fd.get()) : std::nullopt;
    if (!stamp) return std::nullopt;
    const auto refuse = [&path](std::string_view why) {
      Log(LogLevel::kWarning,
          "{} is not used, because {}; if it is the right map, put it in tmp/ under a --symfs",
          path.substr(path.rfind("/tmp/")), why);
      return std::nullopt;
    };
    if (SaturatingSum(stamp->modified_ns, kTickSlackNs) < earliest_ns_) {
      return refuse("it is older than the process");
    }
    if (stamp->modified_ns > latest_ns_) return refuse("it was written after the process ended");
    if (!IsTrusted(stamp->owner)) return refuse("its owner is not known to be the process's");
    if (held_ != nullptr && running_) held_->Keep(key_, fd.get());
    return TextOfJitMap(fd);
  }

  // The map that was found while the process ran, whatever has become of its path since.
  std::optional<std::string> ReadHeld() const {
    const UniqueFd fd = held_ != nullptr ? held_->Reopen(key_) : UniqueFd();
    const std::optional<FileStamp> stamp = fd ? StampOf(fd.get()) : std::nullopt;
    return stamp && stamp->modified_ns <= latest_ns_ ? TextOfJitMap(fd) : std::nullopt;
  }

 private:
  // A recording does not say whose its processes were. Once one has exited, a map that its own user
  // wrote cannot be told from one that a stranger planted while it ran.
  bool IsTrusted(uid_t owner) const {
    return owner == 0 || owner == geteuid() ||
           (running_ && std::ranges::count(running_->uids, owner) > 0);
  }

  HeldFiles* const held_;
  std::string key_;
  int64_t earliest_ns_ = 0;
  int64_t latest_ns_ = INT64_MAX;
  std::optional<RunningProcess> running_;
};

}  // namespace

std::optional<std::string> ReadSuppliedJitMap(const std::string& path) {
  return TextOfJitMap(OpenUnlessLink(path));
}

std::optional<std::string> ReadJitMap(uint32_t pid, const BinarySearch& search,
                                      const RecordingFacts& facts, const Host& host) {
  for (const std::string& directory : SuppliedTmpDirectories(search)) {
    if (auto map = ReadSuppliedJitMap(fmt::format("{}/perf-{}.map", directory, pid))) return map;
  }
  const MapWriter writer(pid, facts, host, search.held.get());
  if (const std::optional<RunningProcess>& running = writer.running()) {
    const ProcessRoot root(search, pid);
    const std::string path = fmt::format("{}/tmp/perf-{}.map", root.path(), running->own_pid);
    if (OpenUnlessLink(path)) return writer.Read(path);
  }
  if (std::optional<std::string> held = writer.ReadHeld()) return held;
  return writer.Read(fmt::format("/tmp/perf-{}.map", pid));
}

std::vector<std::string> UnclaimedJitMapPaths(const BinarySearch& search,
                                              const RecordingFacts& facts) {
  constexpr std::string_view kPrefix = "perf-";
  std::vector<std::string> paths;
  for (const std::string& directory : SuppliedTmpDirectories(search)) {
    std::error_code error;
    for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
         at.increment(error)) {
      const std::string name = at->path().filename();
      if (!name.starts_with(kPrefix)) continue;
      uint32_t pid = 0;
      const char* rest =
          std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), pid).ptr;
      if (std::string_view(rest) == ".map" && !facts.jit_processes.contains(pid)) {
        paths.push_back(at->path());
      }
    }
  }
  std::ranges::sort(paths);
  return paths;
}

void ForEachJitMapLine(std::string_view map, const std::function<void(const JitMapLine&)>& visit) {
  for (size_t end = 0; (end = map.find('\n')) != std::string_view::npos;) {
    std::string_view line = map.substr(0, end);
    map.remove_prefix(end + 1);
    const std::optional<uint64_t> start = TakeHexField(line);
    const std::optional<uint64_t> size = TakeHexField(line);
    if (start && size && !line.empty()) visit({*start, *size, line});
  }
}

}  // namespace unwindfs::binary
