// A selection that is saved has the waits and the running time of the selection itself.
#include <linux/perf_event.h>

#include <array>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/profile/selected_view.h"
#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

constexpr uint64_t kFirstRecordNs = 1'000'000;

// Three threads that run, sleep, are preempted and exit at random, with some records lost.
RecordingBuilder RandomSwitching() {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout});
  builder.Event({.name = "context-switches",
                 .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                 .sample_type = kFramePointerLayout});
  uint64_t now_ns = kFirstRecordNs;
  const auto sample = [&](size_t event, uint64_t period) {
    const uint64_t ip = kBuiltJitStart + PickBelow(3) * 256 + 8;
    builder.On(event).At(now_ns).Sample(
        {.ip = ip, .period = period, .callchain = {perf::kContextUser, ip}});
  };
  enum State : uint8_t { kRuns, kWaits, kHasExited };
  std::array<State, 3> states{};
  for (uint32_t task = 0; task < states.size(); ++task) {
    builder.Task(task + 1).At(now_ns).Comm(fmt::format("task{}", task));
    builder.At(now_ns).Mmap("//anon", kBuiltJitStart, 0x1000).At(now_ns).Switch(false);
  }
  sample(0, 500);
  for (uint64_t left = PickBelow(60); left > 0; --left) {
    const uint32_t task = PickBelow(states.size());
    now_ns += 1 + PickBelow(100);
    builder.Task(task + 1).At(now_ns);
    if (states[task] == kHasExited) continue;
    if (std::exchange(states[task], kRuns) == kWaits) {
      builder.Switch(false);
    } else if (const uint64_t what = PickBelow(20); what < 8) {
      sample(0, 500);
    } else if (what < 18) {
      if (what != 8) sample(1, 1);
      now_ns += PickBelow(3);
      builder.At(now_ns).Record(
          perf::RecordType::kSwitch, "",
          PERF_RECORD_MISC_SWITCH_OUT | (what > 15 ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0));
      states[task] = kWaits;
    } else if (what == 18) {
      builder.Lost(1);
    } else {
      builder.Exit();
      states[task] = kHasExited;
    }
  }
  return builder;
}

std::string FoldedMetric(profile::Profile& profile, std::string_view metric) {
  const UniqueFd output = OrDie(CreateMemoryFile());
  const exports::ExportInput input{.profile = profile,
                                   .event = OrDie(profile::ChooseEvent(profile, metric))};
  OrDie(exports::FormatNamed("folded").write_file(input, output.get()));
  return ReadFd(output.get());
}

TEST(SelectedTime, IsTheSameInASavedSelection) {
  CheckSeededProperty(300, [] {
    profile::Profile whole = OrDie(OpenProfile(BuiltProfile(RandomSwitching()).File()));
    profile::Selection selection;
    if (PickBelow(2) == 0) selection.focus = "f[01]";
    if (PickBelow(3) == 0) selection.comm = "task[12]";
    profile::TimeRange range;
    if (PickBelow(2) == 0) range.from_ns = kFirstRecordNs + PickBelow(1000);
    if (PickBelow(2) == 0) range.to_ns = kFirstRecordNs + 500 + PickBelow(2000);
    OrDie(profile::ReadSelection(whole, profile::ProfileDetail::kSamples, selection, range));

    const UniqueFd file = OrDie(CreateMemoryFile());
    RC_PRE(OrDie(profile::WriteSelection(whole, {selection, range, {true, true, false, false}},
                                         file.get())) > 0);
    profile::Profile saved = OrDie(OpenProfile(ReadFd(file.get())));
    OrDie(profile::ReadSamples(saved, profile::ProfileDetail::kStacks));
    for (const char* metric : {"off-cpu", "wall", "cpu-clock"}) {
      RC_ASSERT(FoldedMetric(saved, metric) == FoldedMetric(whole, metric));
    }
  });
}

}  // namespace
}  // namespace unwindfs
