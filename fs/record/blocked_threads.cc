#include "fs/record/blocked_threads.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>
#include <iterator>
#include "convert/base/clock.h"
#include "convert/base/file_io.h"
#include "convert/base/log.h"

namespace unwindfs::record {
namespace {

Result<std::string> ReadTaskFile(uint32_t tid, std::string_view name) {
  const std::string path = fmt::format("/proc/{0}/task/{0}/{1}", tid, name);
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return FailErrno("{}", path);
  return ReadToEnd(file.get(), 1 << 20);
}

// What follows "KEY:\t" in a task's status.
std::string StatusField(const std::string& status, std::string_view key) {
  const size_t line = status.find(fmt::format("\n{}:\t", key));
  if (line == std::string::npos) return "";
  const size_t start = line + key.size() + 3;
  return status.substr(start, status.find('\n', start) - start);
}

class ProcessMemory {
 public:
  // By way of one of its threads, since the first may have exited.
  explicit ProcessMemory(uint32_t tid)
      : memory_(open(fmt::format("/proc/{}/mem", tid).c_str(), O_RDONLY | O_CLOEXEC)),
        mappings_(binary::ListMappings(fmt::format("/proc/{}/maps", tid))) {
    std::array<char, EI_NIDENT> start{};
    std::ifstream(fmt::format("/proc/{}/exe", tid)).read(start.data(), start.size());
    word_size_ = start[EI_CLASS] == ELFCLASS32 ? 4 : 8;
  }

  unsigned word_size() const { return word_size_; }
  const std::vector<binary::ListedMapping>& mappings() const { return mappings_; }

  // No further than its mapping, after which comes other memory.
  Blob Stack(uint64_t sp, size_t most_bytes) const {
    const auto holder = std::ranges::upper_bound(mappings_, sp, {}, &binary::ListedMapping::end);
    Blob stack(holder != mappings_.end() ? std::min<uint64_t>(most_bytes, holder->end - sp) : 0);
    stack.resize(ReadFullAt(memory_.get(), stack, sp).value_or(0));
    return stack;
  }

 private:
  UniqueFd memory_;
  std::vector<binary::ListedMapping> mappings_;
  unsigned word_size_ = 8;
};

std::vector<uint32_t> NumbersIn(const std::string& directory) {
  std::vector<uint32_t> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    if (uint32_t number = 0; absl::SimpleAtoi(at->path().filename().string(), &number)) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

// Not so for the kernel's threads, which have no memory, nor for the recorder and what it started.
// It may also have children from before its exec.
bool IsAnotherProgram(uint32_t pid, const std::vector<uint32_t>& earlier_pids) {
  constexpr int kGenerations = 4;  // Enough for a script, its perf and perf's workload.
  const std::string status = ReadTaskFile(pid, "status").value_or("");
  const bool is_of_kernel = StatusField(status, "VmSize").empty() && ThreadsOf(pid).size() == 1;
  for (int generation = 0; generation < kGenerations; ++generation) {
    if (pid == static_cast<uint32_t>(getpid())) return false;
    if (std::ranges::binary_search(earlier_pids, pid) ||
        !absl::SimpleAtoi(StatusField(ReadTaskFile(pid, "status").value_or(""), "PPid"), &pid)) {
      break;
    }
  }
  return !is_of_kernel;
}

// Lines are "NUMBER:CONTROLLERS:PATH". perf takes the hierarchy of perf_event, or else that of v2.
bool IsInCgroup(uint32_t tid, const std::string& cgroup) {
  const std::string lines = "\n" + ReadTaskFile(tid, "cgroup").value_or("");
  size_t line = lines.find("perf_event:/");
  line = line != std::string::npos ? lines.find(':', line) : lines.find(":/", lines.find("\n0::"));
  if (line == std::string::npos) return false;
  const std::string path = lines.substr(line + 1, lines.find('\n', line) - line - 1) + "/";
  return path.starts_with(std::filesystem::path("/" + cgroup + "/").lexically_normal().string());
}

std::vector<uint32_t> ChosenThreads(const RecordOptions& options,
                                    const std::vector<uint32_t>& earlier_pids) {
  std::vector<uint32_t> tids;
  // As for perf, -p overrides -t, and both override -a.
  const PerfOption* pids = options.Find("pid");
  if (const PerfOption* list = pids != nullptr ? pids : options.Find("tid")) {
    for (const absl::string_view word : absl::StrSplit(list->value, ',')) {
      uint32_t id = 0;
      if (!absl::SimpleAtoi(word, &id)) continue;
      std::ranges::copy(pids != nullptr ? ThreadsOf(id) : std::vector{id},
                        std::back_inserter(tids));
    }
    return tids;
  }
  const std::optional<std::string> cgroup = options.Cgroup().value_or(std::nullopt);
  for (const uint32_t pid : RunningProcesses()) {
    if (!IsAnotherProgram(pid, earlier_pids)) continue;
    for (const uint32_t tid : ThreadsOf(pid)) {
      if (!cgroup || IsInCgroup(tid, *cgroup)) tids.push_back(tid);
    }
  }
  return tids;
}

class BlockedThreadReader {
 public:
  BlockedThreadReader(clockid_t clock, size_t stack_bytes)
      : clock_(clock), stack_bytes_(stack_bytes) {}

  // Nothing for a thread that runs, or that ran meanwhile: perf has records of those.
  std::optional<BlockedThread> Read(uint32_t tid) {
    const std::string before = ReadTaskFile(tid, "status").value_or("");
    BlockedThread thread{.tid = tid, .time_ns = ReadClockNs(clock_)};
    if (!IsAsleep(before) || !absl::SimpleAtoi(StatusField(before, "Tgid"), &thread.pid)) {
      return std::nullopt;
    }
    if (const Result<std::string> call = ReadTaskFile(tid, "syscall")) {
      ReadPlace(*call, thread);
    } else if (call.error().errno_value == EPERM || call.error().errno_value == EACCES) {
      ++refused_;
    }
    const std::string after = ReadTaskFile(tid, "status").value_or("");
    for (const char* key : {"State", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"}) {
      if (StatusField(before, key) != StatusField(after, key)) return std::nullopt;
    }
    return thread;
  }

  size_t refused() const { return refused_; }

 private:
  static bool IsAsleep(const std::string& status) {
    return StatusField(status, "State").find_first_of("SDTtI") == 0;
  }

  // "NUMBER ARGUMENT... SP PC", or "running".
  void ReadPlace(const std::string& call, BlockedThread& thread) {
    const std::vector<std::string> words = absl::StrSplit(call, ' ');
    if (words.size() < 3) return;
    thread.sp = std::strtoull(words[words.size() - 2].c_str(), nullptr, 16);
    thread.pc = std::strtoull(words.back().c_str(), nullptr, 16);
    if (std::exchange(memory_pid_, thread.pid) != thread.pid) {
      memory_.emplace(thread.tid);
      if (ReadTaskFile(thread.pid, "maps") == "") thread.undescribed_mappings = memory_->mappings();
    }
    thread.word_size = memory_->word_size();
    thread.stack = memory_->Stack(thread.sp, stack_bytes_);
  }

  clockid_t clock_;
  size_t stack_bytes_;
  uint32_t memory_pid_ = 0;
  std::optional<ProcessMemory> memory_;
  size_t refused_ = 0;
};

}  // namespace

std::vector<uint32_t> RunningProcesses() {
  std::vector<uint32_t> pids = NumbersIn("/proc");
  std::ranges::sort(pids);
  return pids;
}

std::vector<uint32_t> ThreadsOf(uint32_t pid) {
  return NumbersIn(fmt::format("/proc/{}/task", pid));
}

bool FindsBlockedThreads(const RecordOptions& options) {
  return options.Find("pid") != nullptr || options.Find("tid") != nullptr ||
         (options.IsSystemWide() && options.Find("cpu") == nullptr);
}

void ForEachBlockedThread(const RecordOptions& options, const std::vector<uint32_t>& earlier_pids,
                          clockid_t clock, size_t stack_bytes,
                          const std::function<void(const BlockedThread&)>& visit) {
  if (!FindsBlockedThreads(options)) return;
  BlockedThreadReader reader(clock, stack_bytes);
  for (const uint32_t tid : ChosenThreads(options, earlier_pids)) {
    if (const std::optional<BlockedThread> thread = reader.Read(tid)) visit(*thread);
  }
  if (reader.refused() == 0) return;
  Log(LogLevel::kWarning,
      "{} of the threads were already blocked, and have no stack: reading it takes the right to "
      "trace their process, which is CAP_SYS_PTRACE, or being its user while "
      "kernel.yama.ptrace_scope is 0",
      reader.refused());
}

}  // namespace unwindfs::record
