// The metrics off-cpu and wall, on recordings whose every switch is known.
#include <gmock/gmock.h>
#include <linux/perf_event.h>

#include <string>
#include <utility>
#include <vector>

#include "convert/export/export.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Frames are called f+0x1, f+0x2 and so on. Times are nanoseconds from the start.
class Metrics : public testing::Test {
 protected:
  static constexpr uint64_t kStart = 5'000'000'000;
  static constexpr uint64_t kCode = 0x10000;
  static constexpr uint64_t kLayout = kFramePointerLayout | perf::kSampleCpu;

  static EventSpec Clock() { return {.sample_type = kLayout}; }
  static EventSpec Switches() {
    return {.name = "context-switches",
            .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
            .sample_type = kLayout};
  }

  void Begin(const std::vector<EventSpec>& events = {Clock(), Switches()}) {
    builder_ = RecordingBuilder();
    for (const EventSpec& event : events) builder_.Event(event);
    last_event_ = events.size() - 1;
    At(0).Comm("app", true).At(kStart).Mmap("/gone/f", kCode, 0x1000);
  }
  RecordingBuilder& At(uint64_t time_ns) { return builder_.On(0).At(kStart + time_ns); }
  void SampleOf(size_t event, uint64_t time_ns, uint64_t frame, uint64_t period) {
    At(time_ns).On(event).Sample(
        {.ip = kCode + frame, .period = period, .callchain = {perf::kContextUser, kCode + frame}});
  }
  void Runs(uint64_t time_ns, uint64_t frame) { SampleOf(0, time_ns, frame, 10); }
  void Blocks(uint64_t time_ns, uint64_t frame, uint16_t misc = 0) {
    SampleOf(last_event_, time_ns, frame, 1);
    At(time_ns).Record(perf::RecordType::kSwitch, "", PERF_RECORD_MISC_SWITCH_OUT | misc);
  }
  void Wakes(uint64_t time_ns) { At(time_ns).Switch(false); }

  // The same under both policies.
  std::string Folded(const std::string& event) {
    std::vector<std::string> results;
    for (const pipeline::ConvertOptions& options :
         {pipeline::ConvertOptions(), AnonymousOptions()}) {
      profile::Profile opened = OrDie(OpenProfile(ProfileOf(builder_.Build(), options)));
      const UniqueFd output = MemoryFileWith("");
      const Result<std::string> result =
          exports::Export(exports::FormatNamed("folded"), opened, event, output.get());
      results.push_back(result ? ReadFd(output.get()) : result.error().message);
    }
    EXPECT_EQ(results[0], results[1]);
    return results[0];
  }

  RecordingBuilder builder_;
  size_t last_event_ = 0;
};

TEST_F(Metrics, WeighWaitsByTheirLengthAndTellPreemptedFromBlocked) {
  Begin();
  Runs(10, 1);
  Blocks(14, 2);
  Wakes(1014);
  Runs(1020, 1);
  Blocks(1022, 1, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
  Wakes(1072);
  for (uint64_t time_ns = 1072; time_ns < 1078; time_ns += 2) {
    Blocks(time_ns + 1, 3);
    Wakes(time_ns + 2);
  }
  At(1080).Exit();
  EXPECT_EQ(Folded("context-switches"), "app;f+0x1 1\napp;f+0x2 1\napp;f+0x3 3\n");
  const std::string waits =
      "app;f+0x1;[preempted] 50\napp;f+0x2;[blocked] 1000\napp;f+0x3;[blocked] 3\n";
  EXPECT_EQ(Folded("off-cpu"), waits);
  EXPECT_EQ(Folded("wall"), "app;[running] 7\napp;f+0x1 20\n" + waits);
}

TEST_F(Metrics, CountAWaitUpToTheEndButNothingOutsideAThreadsLife) {
  Begin();
  builder_.At(kStart + 1).Fork(kTestPid, 7).At(kStart + 2).Fork(kTestPid, 8).Task(kTestPid, 7);
  Wakes(500);
  Blocks(510, 1);  // For good.
  builder_.Task(kTestPid, 8);
  Wakes(600);
  At(605).Exit();
  Blocks(606, 2);  // The last switch of a dead thread.
  builder_.Task(kTestPid).At(kStart + 9000).Fork(kTestPid, 8).Task(kTestPid, 8);
  Wakes(9100);
  builder_.Task(0);
  Blocks(9200, 3);  // The idle task.
  Wakes(9900);
  // Each new thread first waits for a CPU: 499, 598 and 100.
  EXPECT_EQ(Folded("off-cpu"), "app;[preempted] 1197\napp;f+0x1;[blocked] 9390\n");
  EXPECT_EQ(Folded("wall"), "app;[preempted] 1197\napp;[running] 15\napp;f+0x1;[blocked] 9390\n");
}

// As perf describes what it attaches to, and its own workload.
class AttachedMetrics : public Metrics {
 protected:
  void Attach(const std::vector<std::pair<uint32_t, const char*>>& threads) {
    builder_.Event(Clock()).Event(Switches());
    last_event_ = 1;
    for (const auto& [tid, name] : threads) builder_.Task(kTestPid, tid).At(0).Comm(name);
    builder_.At(0).Mmap("/gone/f", kCode, 0x1000).Task(99).At(0).Comm("perf-exec");
  }
  void As(uint32_t tid) { builder_.Task(kTestPid, tid); }
  void IsFoundBlocked(uint64_t time_ns, uint64_t frame) {
    const uint64_t ip = kCode + frame;
    Pack sample;
    sample.Words({RecordingBuilder::IdOf(1), ip}).U32(kTestPid).U32(kTestPid);
    sample.Words({kStart + time_ns, 0, 1, 2, perf::kContextUser, ip});
    At(time_ns).On(1).Record(perf::RecordType::kSample, sample.str(),
                             static_cast<uint16_t>(perf::CpuMode::kUser) | perf::kMiscSwitchOut);
    At(time_ns).Switch(true);
  }
  void Ends(uint64_t time_ns) {
    At(time_ns).Record(perf::RecordType::kLostSamples, Pack().U64(0).str());
  }
};

TEST_F(AttachedMetrics, CountAWaitThatBeganBeforeTheRecording) {
  Attach({{kTestPid, "busy"}, {7, "late"}, {8, "stuck"}});
  As(kTestPid);
  Blocks(0, 1);
  As(7);
  Wakes(300);
  Ends(1000);
  EXPECT_EQ(Folded("off-cpu"),
            "busy;f+0x1;[blocked] 1000\nlate;[blocked] 300\nstuck;[blocked] 1000\n");
}

TEST_F(AttachedMetrics, LeaveOutTheFirstThreadWhenOnlyAnotherIsFollowed) {
  Attach({{7, "chosen"}, {kTestPid, "first"}});
  As(7);
  Blocks(0, 1);
  Wakes(50);
  EXPECT_EQ(Folded("off-cpu"), "chosen;f+0x1;[blocked] 50\n");
}

TEST_F(AttachedMetrics, LeaveOutThreadsThatAreOutsideTheCgroup) {
  Attach({{kTestPid, "inside"}, {7, "outside"}, {8, "unknown"}});
  As(kTestPid);
  SampleOf(1, 0, 1, 1);
  At(0).Switch(true, 7);
  As(7);
  At(0).Switch(false, kTestPid).At(kStart + 40).Switch(true, 0);
  Ends(100);
  EXPECT_EQ(Folded("off-cpu"), "inside;f+0x1;[blocked] 100\n");
}

TEST_F(AttachedMetrics, GiveAWaitTheStackAtWhichItWasFound) {
  Attach({{kTestPid, "app"}});
  Ends(0);
  As(kTestPid);
  IsFoundBlocked(20, 1);
  Wakes(100);
  Blocks(110, 2);
  IsFoundBlocked(150, 3);  // perf saw this one begin.
  Ends(500);
  EXPECT_EQ(Folded("off-cpu"), "app;f+0x1;[blocked] 100\napp;f+0x2;[blocked] 390\n");
}

TEST_F(Metrics, CountNoTimeInWhichARecordMayHaveBeenLost) {
  Begin();
  Blocks(10, 1);
  // It wakes on CPU 1 and blocks elsewhere, which that CPU's buffer has no room for.
  builder_.Cpu(1).Task(9);
  Wakes(100);
  builder_.Cpu(0).Task(kTestPid);
  Wakes(5000);
  builder_.Cpu(1).Task(9).At(kStart + 6000).Lost(3).Cpu(0).Task(kTestPid);
  Runs(6010, 2);
  Blocks(6011, 3);
  Wakes(6031);
  EXPECT_EQ(Folded("off-cpu"), "app;f+0x1;[blocked] 90\napp;f+0x3;[blocked] 20\n");
  EXPECT_THAT(Folded("wall"), HasSubstr("app;f+0x2 10\n"));
}

TEST_F(Metrics, GiveAWaitWithoutASampleNoOtherWaitsStack) {
  Begin();
  Blocks(10, 1);
  Wakes(20);
  At(30).Switch(true);
  Wakes(130);
  Blocks(140, 2);
  Blocks(900, 3);  // With no switch in between.
  Wakes(905);
  EXPECT_EQ(Folded("off-cpu"),
            "app;[blocked] 100\napp;f+0x1;[blocked] 10\napp;f+0x3;[blocked] 5\n");
}

TEST_F(Metrics, TakeRunningTimeFromTheSwitchesWhateverTheCpuEventCounts) {
  Begin({{.name = "cycles", .type = perf::kTypeHardware, .sample_type = kLayout}, Switches()});
  SampleOf(0, 40, 1, 999'999);
  Blocks(50, 2);
  Wakes(60);
  SampleOf(0, 75, 3, 999'999);
  EXPECT_EQ(Folded("wall"), "app;f+0x1 40\napp;f+0x2;[blocked] 10\napp;f+0x3 25\n");
}

TEST_F(Metrics, DoNotBlameUserCodeForKernelTimeThatTheClockSkipped) {
  EventSpec user_clock = Clock();
  user_clock.flags |= profile::kAttrExcludeKernel;
  Begin({user_clock, Switches()});
  Runs(500, 1);
  Blocks(500, 2);
  EXPECT_EQ(Folded("wall"), "app;[running] 490\napp;f+0x1 10\n");
}

TEST_F(Metrics, DoNotBlameTheFirstSampleForTimeInWhichSamplingWasPaused) {
  Begin();
  Runs(900, 1);
  Blocks(900, 2);
  EXPECT_EQ(Folded("wall"), "app;[running] 890\napp;f+0x1 10\n");
}

TEST_F(Metrics, MakeAProfileLastUntilItsLastWaitEnds) {
  Begin();
  Blocks(10, 2);
  Wakes(1010);
  profile::Profile opened = OrDie(OpenProfile(ProfileOf(builder_.Build())));
  OrDie(profile::ReadSamples(opened, profile::ProfileDetail::kStacks));
  EXPECT_EQ(opened.duration_ns(), 1000);
}

TEST_F(Metrics, ComeFromPerfsOwnOffCpuTime) {
  Begin({Clock(),
         {.name = "offcpu-time", .config = PERF_COUNT_SW_BPF_OUTPUT, .sample_type = kLayout}});
  Runs(10, 1);
  builder_.On(1)
      .At(~0ULL << 32)
      .Sample({.ip = kCode + 2, .period = 700, .callchain = {perf::kContextUser, kCode + 2}});
  EXPECT_EQ(Folded("off-cpu"), "app;f+0x2;[blocked] 700\n");
  EXPECT_EQ(Folded("wall"), "app;f+0x1 10\napp;f+0x2;[blocked] 700\n");
}

TEST_F(Metrics, SayWhatARecordingLacksAndHowToRecordIt) {
  const auto lacks = [](const char* what) {
    return AllOf(HasSubstr(what), HasSubstr("unwindfs record --wall"));
  };
  Begin({Clock()});
  EXPECT_THAT(Folded("wall"), lacks("no stacks taken at context switches"));
  Begin();
  EXPECT_THAT(Folded("off-cpu"), lacks("no switch records"));
  At(5).Switch(true, 9).RawFeature(perf::Feature::kNrCpus, Pack().U32(4).U32(4).str());
  EXPECT_THAT(Folded("off-cpu"), lacks("only some of the CPUs"));
  EventSpec unprivileged = Switches();
  unprivileged.flags |= profile::kAttrExcludeKernel;
  Begin({Clock(), unprivileged});
  EXPECT_THAT(Folded("off-cpu"), lacks("perf_event_paranoid"));
  Begin({Switches()});
  Blocks(1, 1);
  Wakes(3);
  EXPECT_THAT(Folded("wall"), lacks("where running threads were"));
  EXPECT_EQ(Folded("off-cpu"), "app;f+0x1;[blocked] 2\n");
}

}  // namespace
}  // namespace unwindfs
