// Built streams are cut into windows, and each window is resolved as a worker would.
#include "convert/windows/cutter.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <utility>
#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/pipeline/resolve.h"
#include "convert/profile/window_joiner.h"
#include "convert/windows/live_stream.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/seeded_property.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kBoot = 1'780'000'000 * kSecond;  // The time of day at time 0.
constexpr uint64_t kLayout = kDwarfLayout | perf::kSampleCgroup;
constexpr uint64_t kRecordsSwitches = perf::kAttrSampleIdAll | 1 << 26;

using Weights = std::map<std::string, uint64_t>;  // By folded stack.

struct Cutting {
  windows::Machine machine;
  std::optional<uint64_t> cut_ns;
  int64_t step_ns = 0;
  sanitize::Policy policy = sanitize::Policy::kStandard;
};

// Their profiles. Windows are 10 s long.
std::vector<std::string> WindowsOf(const RecordingBuilder& builder, const Cutting& cutting = {}) {
  const UniqueFd pipe = MemoryFileWith(builder.Build({.pipe = true}));
  lseek(pipe.get(), 0, SEEK_SET);
  windows::LiveStream stream = OrDie(windows::LiveStream::Open(pipe.get()));
  std::vector<std::string> made;
  const auto resolve = [&](int64_t /*last_sample_ns*/) {
    const perf::RecordingFiles files{.main = MemoryFileWith(made.back())};
    const UniqueFd output = OrDie(CreateMemoryFile());
    OrDie(pipeline::Resolve(
        files, {.convert = {.view = {.policy = cutting.policy}}, .window_boot = 7}, output.get()));
    made.back() = ReadFd(output.get());
  };
  windows::Cutter cutter(stream.metadata(), stream.header(), {1, kBoot, 0}, 10 * kSecond,
                         cutting.machine,
                         {.begin = [&](int64_t) { made.emplace_back(); },
                          .write = [&](Bytes bytes) { made.back() += AsText(bytes); },
                          .end = resolve});
  if (cutting.cut_ns) cutter.CutAt(*cutting.cut_ns, cutting.step_ns);
  for (perf::RecordBatch batch; OrDie(stream.Next(batch));) OrDie(cutter.Add(batch));
  cutter.Finish();
  return made;
}

Weights WeightsOf(const std::vector<std::string>& profiles, const std::string& event = "") {
  Weights weights;
  for (const std::string& bytes : profiles) {
    profile::Profile profile = OrDie(OpenProfile(bytes));
    const UniqueFd output = OrDie(CreateMemoryFile());
    OrDie(exports::Export(exports::FormatNamed("folded"), profile, event, output.get()));
    std::istringstream lines(ReadFd(output.get()));
    for (std::string line; std::getline(lines, line);) {
      const size_t space = line.rfind(' ');
      if (const uint64_t weight = std::stoull(line.substr(space))) {
        weights[line.substr(0, space)] += weight;
      }
    }
  }
  return weights;
}

Result<std::string> JoinOf(const std::vector<std::string>& windows) {
  const UniqueFd output = OrDie(CreateMemoryFile());
  profile::WindowJoiner joiner(output.get());
  for (const std::string& bytes : windows) {
    profile::Profile window = OrDie(OpenProfile(bytes));
    TRY(joiner.Add(profile::PlaceOfWindow(window).value(), window));
  }
  TRY(joiner.Finish());
  return ReadFd(output.get());
}

// In seconds since the boot.
std::vector<std::pair<double, double>> SpansOf(const std::vector<std::string>& windows) {
  std::vector<std::pair<double, double>> spans;
  for (const std::string& bytes : windows) {
    const profile::Report report = OrDie(OpenProfile(bytes)).report;
    const auto seconds = [](uint64_t time_ns) {
      const uint64_t time_ms = (time_ns - kBoot) / 1'000'000;
      return static_cast<double>(time_ms) / 1000;
    };
    spans.emplace_back(seconds(report.window_from_ns), seconds(report.window_to_ns));
  }
  return spans;
}

class Windows : public testing::Test, protected TempDir {
 protected:
  // As perf describes a process that it finds running.
  void Describe(RecordingBuilder& builder, uint32_t pid, const std::string& name) const {
    binary_.MapInto(builder.Task(pid).At(0).Comm(name).At(0));
  }
  RecordingBuilder Service() const {
    RecordingBuilder builder;
    builder.Event({.sample_type = kLayout}).TextFeature(perf::Feature::kHostname, "alpha");
    Describe(builder.At(0).KernelMmap(), 100, "service");
    return builder;
  }

  const KnownBinary binary_{*this / "known.so"};
  const std::string chain_ = ";root;outer;middle;leaf";
};

TEST_F(Windows, MeetAtMultiplesOfTheirLengthAndAnIdleOneIsWrittenToo) {
  RecordingBuilder builder = Service();
  for (const uint64_t time_ns : {3 * kSecond, 10 * kSecond - 1, 10 * kSecond, 35 * kSecond}) {
    builder.At(time_ns).Sample(KnownBinary::Sample());
  }
  const std::vector<std::string> windows = WindowsOf(builder);
  EXPECT_THAT(SpansOf(windows), ElementsAre(Pair(3, 10), Pair(10, 20), Pair(20, 30), Pair(30, 35)));
  EXPECT_THAT(WeightsOf({windows[0]}), ElementsAre(Pair("service" + chain_, 2)));
  EXPECT_THAT(WeightsOf({windows[2]}), IsEmpty());
  EXPECT_THAT(WeightsOf({windows[3]}), ElementsAre(Pair("service" + chain_, 1)));
}

TEST_F(Windows, HoldOnlyTheProcessesAndCgroupsThatTheyHaveSamplesOf) {
  RecordingBuilder builder = Service();
  Describe(builder, 200, "sleeper");
  builder.At(0).Cgroup(5, "/web.service").At(0).Cgroup(6, "/other.service");
  SampleSpec sample = KnownBinary::Sample();
  sample.cgroup = 5;
  builder.Task(100).At(kSecond).Sample(sample).At(11 * kSecond).Fork(300).Sample(sample);
  builder.Task(300).Comm("passer-by", true).Mmap("/bin/passer-by", 0x1000, 0x1000).Exit();
  for (const std::string& window : WindowsOf(builder)) {
    const std::string records = ExportOf(window, "perf-pipe");
    EXPECT_THAT(records, HasSubstr("/web.service"));
    for (const char* other : {"sleeper", "passer-by", "/other.service"}) {
      EXPECT_THAT(records, Not(HasSubstr(other)));
    }
  }
}

TEST_F(Windows, AStepOfTheClockEndsOneAndTheNextHasTheNewTime) {
  RecordingBuilder builder = Service();
  for (const uint64_t second : {1, 5, 9})
    builder.At(second * kSecond).Sample(KnownBinary::Sample());
  const std::vector<std::string> windows =
      WindowsOf(builder, {.cut_ns = 4 * kSecond, .step_ns = 3603 * kSecond});
  EXPECT_THAT(SpansOf(windows), ElementsAre(Pair(1, 4), Pair(3607, 3610), Pair(3610, 3612)));
  const std::string joined = OrDie(JoinOf(windows));
  EXPECT_THAT(WeightsOf({joined}), ElementsAre(Pair("service" + chain_, 3)));
  std::vector<uint64_t> seconds;
  const perf::ClockData clock = OrDie(OpenProfile(joined)).metadata.clock.value();
  for (const ViewSample& sample : ParseView(joined).samples) {
    seconds.push_back((sample.time_ns - clock.clock_ns + clock.wall_ns - kBoot) / kSecond);
  }
  EXPECT_THAT(seconds, ElementsAre(1, 3608, 3612));

  const Cutting back{.cut_ns = 4 * kSecond, .step_ns = -2 * static_cast<int64_t>(kSecond)};
  EXPECT_THAT(JoinOf(WindowsOf(builder, back)).error().message, HasSubstr("clock was set back"));
}

TEST_F(Windows, AModuleThatIsLoadedLaterIsMappedAsIsOneThatTakesItsPlace) {
  constexpr uint64_t kModule = 0xffff'ffff'c0a0'0000;
  RecordingBuilder builder = Service();
  builder.At(kSecond).Sample(KnownBinary::Sample());
  for (const uint64_t time_ms : {1100, 11'000, 21'000}) {
    builder.At(time_ms * 1'000'000);
    builder.Sample({.ip = kModule + 16,
                    .mode = perf::CpuMode::kKernel,
                    .callchain = {perf::kContextKernel, kModule + 16}});
  }
  const std::vector<std::string> lists = {"", "xfs 8192 2 - Live 0xffffffffc0a00000 (E)\n",
                                          "xfs 8192 2 - Live 0xffffffffc0a00000 (E)\n",
                                          "zram 4096 0 a,b, Live 0xffffffffc0a00000\n"};
  size_t calls = 0;
  const auto windows =
      WindowsOf(builder, {.machine = {.list_modules = [&] { return lists.at(calls++); }}});
  const auto in = [](const char* module) {
    return testing::Contains(testing::Key(HasSubstr(module)));
  };
  EXPECT_THAT(WeightsOf({windows.at(0)}), in("[xfs]+0x10"));
  EXPECT_THAT(WeightsOf({windows.at(1)}), in("[xfs]+0x10"));
  EXPECT_THAT(WeightsOf({windows.at(2)}), in("[zram]+0x10"));
  EXPECT_THAT(WeightsOf({OrDie(JoinOf(windows))}), WeightsOf(windows));
}

TEST_F(Windows, AProcessThatIsSlowToDieKeepsItsNameAndMappings) {
  RecordingBuilder builder = Service();
  builder.At(kSecond).Exit();
  for (uint64_t second = 2; second < 32; ++second) {
    builder.At(second * kSecond).Sample(KnownBinary::Sample());
  }
  EXPECT_THAT(WeightsOf(WindowsOf(builder)), ElementsAre(Pair("service" + chain_, 30)));
}

TEST_F(Windows, TheTimeThatTheMachineSleptIsNoWaitInAJoin) {
  RecordingBuilder builder;
  builder.Event({.flags = kRecordsSwitches}).Event({.name = "context-switches", .config = 3});
  Describe(builder, 100, "service");
  builder.At(kSecond).Sample(KnownBinary::Sample()).On(1).Sample(KnownBinary::Sample());
  builder.On(0).Switch(true).At(8 * kSecond).Switch(false).Sample(KnownBinary::Sample());
  const auto windows = WindowsOf(builder, {.cut_ns = 4 * kSecond, .step_ns = 3603 * kSecond});
  for (const char* metric : {"off-cpu", "wall"}) {
    EXPECT_EQ(WeightsOf({OrDie(JoinOf(windows))}, metric), WeightsOf(windows, metric)) << metric;
  }
}

TEST_F(Windows, AfterALossTheMachineGivesTheProcessWhoseRecordsWereLost) {
  RecordingBuilder builder = Service();
  builder.At(kSecond).Lost(9).Task(555).At(11 * kSecond).Sample({.ip = 0x5010});
  const auto list = [](uint32_t pid) {
    return windows::ListedProcess{
        {{pid, "latecomer"}},
        {{.start = 0x5000, .end = 0x6000, .is_executable = true, .file = {.path = "/bin/late"}}}};
  };
  const Weights weights = WeightsOf(WindowsOf(builder, {.machine = {.list = list}}));
  EXPECT_THAT(weights, ElementsAre(Pair(testing::MatchesRegex("latecomer;.*late.*"), 1)));
}

TEST_F(Windows, AnonymousOnesThatLookAlikeAreStillDifferentProfilesWithNoDate) {
  RecordingBuilder builder = Service();
  builder.At(kSecond).Sample(KnownBinary::Sample()).At(11 * kSecond).Sample(KnownBinary::Sample());
  const auto windows = WindowsOf(builder, {.policy = sanitize::Policy::kAnonymous});
  const profile::Profile first = OrDie(OpenProfile(windows.at(0)));
  EXPECT_FALSE(first.id.IsOfSameRecording(OrDie(OpenProfile(windows.at(1))).id));
  EXPECT_EQ(first.report.window_from_ns | first.report.window_to_ns | first.report.boot, 0);
}

TEST_F(Windows, TogetherHaveTheStacksOfTheWholeStreamWhateverItsProcessesDo) {
  CheckSeededProperty(15, [&] {
    RecordingBuilder builder = Service();
    std::map<uint32_t, uint64_t> bases = {{100, KnownBinary::kBase}};  // Of those that live.
    uint64_t time_ns = kSecond;
    for (int step = 0; step < 40; ++step) {
      auto& [pid, base] = *std::next(bases.begin(), static_cast<int>(PickBelow(bases.size())));
      builder.Task(pid).At(time_ns += 10'000 + PickBelow(2 * kSecond));
      const uint32_t other = 100 + PickBelow(5);
      switch (PickBelow(8)) {
        case 0:
          if (bases.emplace(other, base).second) builder.Fork(other);
          break;
        case 1:
          base = KnownBinary::kBase + PickBelow(4) * KnownBinary::kLength;
          binary_.MapInto(builder.Comm("exec" + std::to_string(step), true), base);
          break;
        case 2:
          builder.Comm("name" + std::to_string(step));
          break;
        case 3:
          if (pid != 100) builder.Exit(), bases.erase(uint32_t{pid});
          break;
        default:
          builder.Sample(KnownBinary::Sample(0, base)).Round();
      }
    }
    const Weights whole = WeightsOf({ProfileOf(builder.Build())});
    const std::vector<std::string> windows = WindowsOf(builder);
    RC_ASSERT(WeightsOf(windows) == whole);
    RC_ASSERT(WeightsOf({OrDie(JoinOf(windows))}) == whole);
  });
}

TEST_F(Windows, TogetherHaveEveryWaitWithItsStackAndAllOfTheTime) {
  CheckSeededProperty(10, [&] {
    RecordingBuilder builder;
    builder.Event({.flags = kRecordsSwitches}).Event({.name = "context-switches", .config = 3});
    std::vector<bool> runs(3, true);
    for (uint32_t pid = 0; pid < runs.size(); ++pid) {
      Describe(builder, 100 + pid, "thread" + std::to_string(pid));
    }
    uint64_t time_ns = kSecond;
    const auto sample = [&](size_t event, uint64_t period) {
      SampleSpec spec = KnownBinary::Sample();
      spec.period = period;
      builder.On(event).Sample(spec).On(0);
    };
    for (int step = 0; step < 30; ++step) {
      const uint32_t pid = step < 3 ? step : PickBelow(runs.size());
      builder.Task(100 + pid).At(time_ns += 10'000 + 1000 * PickBelow(3'000'000));
      if (runs[pid] && PickBelow(2) == 0) {
        sample(0, 100 * kSecond);
        continue;
      }
      if (runs[pid]) sample(1, 1);
      builder.Switch(runs[pid]);
      runs[pid] = !runs[pid];
    }
    // A thread's time after its last record is not counted.
    for (uint32_t pid = 0; pid < runs.size(); ++pid) {
      if (runs[pid]) builder.Task(100 + pid).At(time_ns + kSecond).Switch(true);
    }
    const std::vector<std::string> whole = {ProfileOf(builder.Build())};
    const std::vector<std::string> windows = WindowsOf(builder);
    const std::vector<std::string> joined = {OrDie(JoinOf(windows))};
    for (const char* event : {"cpu-clock", "context-switches"}) {
      RC_ASSERT(WeightsOf(windows, event) == WeightsOf(whole, event));
    }
    const auto wall_us_by_thread = [](const std::vector<std::string>& profiles) {
      Weights totals;
      for (const auto& [stack, ns] : WeightsOf(profiles, "wall")) totals[stack.substr(0, 7)] += ns;
      for (auto& [thread, total] : totals) total /= 1000;
      return totals;
    };
    RC_ASSERT(wall_us_by_thread(windows) == wall_us_by_thread(whole));
    RC_ASSERT(wall_us_by_thread(joined) == wall_us_by_thread(whole));
    RC_ASSERT(WeightsOf(joined, "off-cpu") == WeightsOf(windows, "off-cpu"));
    // The last window ends 1 ns after its last record.
    Weights waits = WeightsOf(windows, "off-cpu");
    std::erase_if(waits, [](const auto& entry) { return entry.second == 1; });
    const Weights whole_waits = WeightsOf(whole, "off-cpu");
    RC_ASSERT(waits.size() == whole_waits.size());
    for (const auto& [stack, weight] : whole_waits) RC_ASSERT(waits[stack] - weight <= 1U);
  });
}

TEST_F(Windows, OfAnotherHostOrRecorderAreNotJoinedAndTheReasonIsGiven) {
  RecordingBuilder builder = Service();
  builder.At(kSecond).Sample(KnownBinary::Sample());
  const std::string first = WindowsOf(builder).at(0);
  EXPECT_THAT(JoinOf({first, WindowsOf(builder).at(0)}).error().message, HasSubstr("overlap"));
  builder.TextFeature(perf::Feature::kHostname, "beta");
  EXPECT_THAT(JoinOf({first, WindowsOf(builder).at(0)}).error().message,
              HasSubstr("hosts alpha and beta"));
  RecordingBuilder faults;
  faults.Event({.name = "page-faults", .config = 2}).TextFeature(perf::Feature::kHostname, "alpha");
  EXPECT_THAT(JoinOf({first, WindowsOf(faults.At(20 * kSecond).Sample({})).at(0)}).error().message,
              HasSubstr("different events"));
}

}  // namespace
}  // namespace unwindfs
