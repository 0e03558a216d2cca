#include "fs/record/windows.h"

#include <xxhash.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <list>
#include <string>
#include <thread>
#include <utility>

#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "convert/windows/cutter.h"
#include "convert/windows/live_stream.h"
#include "fs/record/blocked_threads.h"

namespace unwindfs::record {
namespace {

// Notices when the time of day moves against the records' clock: it was set, or the machine slept.
class ClockWatch {
 public:
  explicit ClockWatch(clockid_t clock) : clock_(clock) {
    while (!offset_ns_) offset_ns_ = ReadOffset();
  }

  perf::ClockData Now() const {
    const uint64_t now_ns = ReadClockNs(clock_);
    return {static_cast<uint32_t>(clock_), now_ns + *offset_ns_, now_ns};
  }

  // By how much since the last step, or 0.
  int64_t TakeStep() {
    constexpr int64_t kSmallestStepNs = 250'000'000;
    const int64_t step_ns = ReadOffset().value_or(*offset_ns_) - *offset_ns_;
    if (std::abs(step_ns) < kSmallestStepNs) return 0;
    *offset_ns_ += step_ns;
    return step_ns;
  }

 private:
  // Nothing if this thread lost its CPU between the readings.
  std::optional<int64_t> ReadOffset() const {
    const uint64_t before_ns = ReadClockNs(clock_);
    const int64_t wall_ns = WallClockNs();
    if (ReadClockNs(clock_) - before_ns > 1'000'000) return std::nullopt;
    return wall_ns - static_cast<int64_t>(before_ns);
  }

  const clockid_t clock_;
  std::optional<int64_t> offset_ns_;
};

// /proc answers late or never about a process that waits for a hung filesystem.
windows::ListedProcess ListProcess(uint32_t pid) {
  std::packaged_task<windows::ListedProcess()> list([pid] {
    windows::ListedProcess process;
    for (const uint32_t tid : ThreadsOf(pid)) {
      std::getline(std::ifstream(fmt::format("/proc/{}/comm", tid)), process.thread_names[tid]);
    }
    process.mappings = binary::ListMappings(fmt::format("/proc/{}/maps", pid));
    return process;
  });
  std::future<windows::ListedProcess> listed = list.get_future();
  std::thread(std::move(list)).detach();
  const bool is_ready = listed.wait_for(std::chrono::seconds(1)) == std::future_status::ready;
  return is_ready ? listed.get() : windows::ListedProcess();
}

bool IsRunning(uint32_t pid) { return kill(static_cast<pid_t>(pid), 0) == 0 || errno != ESRCH; }

std::string ListModules() {
  std::string text;
  std::getline(std::ifstream("/proc/modules"), text, '\0');
  return text;
}

// The open window is the last. Those before it are being named and written.
class WindowJobs {
 public:
  explicit WindowJobs(const WindowContext& context) : context_(context) {}

  windows::WindowSink Sink() {
    return {.begin = [this](int64_t from_ns) { Begin(from_ns); },
            .write = [this](Bytes bytes) { jobs_.back().Write(bytes); },
            .end = [this](int64_t last_sample_ns) { jobs_.back().End(last_sample_ns); }};
  }

  void Poll(std::chrono::milliseconds patience = {}) {
    jobs_.remove_if([&](WindowJob& job) {
      if (!job.Poll(std::exchange(patience, {}))) return false;
      ++(job.was_written() ? counts_.written : counts_.lost);
      return true;
    });
  }

  WindowCounts Finish() {
    while (!jobs_.empty()) Poll(kStep);
    return counts_;
  }

 private:
  static constexpr std::chrono::milliseconds kStep{10};

  // Windows can come faster than they are named, but one that hangs must not hold up the others.
  void Begin(int64_t from_ns) {
    const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
    while (jobs_.size() > 1 && std::chrono::steady_clock::now() < until) Poll(kStep);
    jobs_.emplace_back(context_, from_ns);
  }

  const WindowContext& context_;
  std::list<WindowJob> jobs_;
  WindowCounts counts_;
};

}  // namespace

uint64_t HashOfThisBoot() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return XXH3_64bits(id.data(), id.size()) | 1;
}

Result<WindowCounts> WriteWindows(int recording_fd, std::chrono::seconds length,
                                  const WindowContext& context,
                                  const std::function<bool()>& is_asked_to_cut) {
  windows::LiveStream stream = TRY(windows::LiveStream::Open(recording_fd));
  const perf::Metadata& metadata = stream.metadata();
  TRY(windows::CheckCanBeCut(metadata));
  ClockWatch clock(metadata.clock ? static_cast<clockid_t>(metadata.clock->clockid)
                                  : CLOCK_MONOTONIC);
  const perf::ClockData start = metadata.clock.value_or(clock.Now());
  stream.StartClockAt(start.clock_ns);
  WindowJobs jobs(context);
  windows::Cutter cutter(metadata, stream.header(), start, std::chrono::nanoseconds(length).count(),
                         {ListProcess, IsRunning, ListModules}, jobs.Sink());
  const auto cut_all = [&]() -> Result<> {
    for (perf::RecordBatch batch; TRY(stream.Next(batch));) {
      if (const int64_t step_ns = clock.TakeStep()) {
        Log(LogLevel::kWarning,
            "the clock was set, or the machine slept: the next window starts {:+.1f} s from the "
            "end of this one",
            static_cast<double>(step_ns) / 1e9);
        cutter.CutAt(stream.NowNs(), step_ns);
      }
      if (is_asked_to_cut()) cutter.CutAt(stream.NowNs());
      TRY(cutter.Add(batch));
      if (const std::optional<uint64_t> settled_ns = stream.SettledNs())
        cutter.AdvanceTo(*settled_ns);
      jobs.Poll();
    }
    return {};
  };
  const Result<> cut = cut_all();
  cutter.Finish();
  const WindowCounts counts = jobs.Finish();
  if (!cut) return InContext("perf's output", cut.error());
  return counts;
}

}  // namespace unwindfs::record
