// Which events are one on a CPU with several kinds of core.
#include <gmock/gmock.h>

#include "convert/profile/profile.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

constexpr uint64_t kOnAtom = uint64_t{7} << 32;
constexpr uint64_t kOnCore = uint64_t{4} << 32;

// Event N has one sample, whose weight is bit N, so a weight tells which events it is the sum of.
class HybridRecording {
 public:
  explicit HybridRecording(std::vector<EventSpec> events, const ContainerSpec& container = {}) {
    RecordingBuilder builder;
    for (EventSpec& event : events) {
      event.sample_type = kPlainLayout;
      builder.Event(event);
    }
    for (size_t event = 0; event < events.size(); ++event) {
      builder.On(event).Sample({.ip = 1, .period = uint64_t{1} << event});
    }
    profile_ = OrDie(OpenProfile(ProfileOf(builder.Build(container), AnonymousOptions())));
    OrDie(profile::ReadSamples(profile_, profile::ProfileDetail::kStacks));
  }

  uint64_t WeightOf(std::string_view name) const {
    const size_t event = OrDie(profile::ChooseEvent(profile_, name));
    uint64_t weight = 0;
    for (const profile::StackTotals& stack : profile_.stacks) {
      if (stack.event == event) weight += stack.weight;
    }
    EXPECT_EQ(weight, profile_.events[event].weight);
    return weight;
  }

 private:
  profile::Profile profile_;
};

EventSpec HardwareEvent(std::string name, uint64_t config) {
  return {.name = std::move(name), .type = perf::kTypeHardware, .config = config};
}

TEST(Hybrid, EventsThatDifferOnlyInTheirCorePmuAreOneHoweverPerfSpellsThem) {
  for (const std::string rest : {"/cycles/", "/cycles/P", "/cycles:ppp/", "/cycles,period=9/u"}) {
    const HybridRecording recording({HardwareEvent("cpu_atom" + rest, kOnAtom),
                                     HardwareEvent("cpu_atom/instructions/", kOnAtom | 1),
                                     HardwareEvent("cpu_core" + rest, kOnCore),
                                     HardwareEvent("cpu_core/instructions/", kOnCore | 1),
                                     {.name = "page-faults", .config = 2}});
    EXPECT_EQ(recording.WeightOf(""), 0b101) << rest;
    EXPECT_EQ(recording.WeightOf("cycles"), 0b101) << rest;
    EXPECT_EQ(recording.WeightOf("instructions"), 0b1010);
    EXPECT_EQ(recording.WeightOf("cpu_core" + rest), 0b100);
    if (rest.find(',') == std::string::npos) {
      EXPECT_EQ(recording.WeightOf("cpu_core/cycles/"), 0b100) << rest;
    }
  }
}

TEST(Hybrid, TheAttrsTellWhenTheNamesDoNot) {
  const std::vector<EventSpec> events = {HardwareEvent("cycles:P", kOnAtom),
                                         HardwareEvent("cycles:P", kOnCore)};
  EXPECT_EQ(HybridRecording(events).WeightOf("cycles:P"), 0b11);
  EXPECT_EQ(HybridRecording(events, {.unfinished = true}).WeightOf("cycles"), 0b11);
}

TEST(Hybrid, TheNamesTellForEventsOfAPmusOwn) {
  const HybridRecording recording(
      {{.name = "armv8_cortex_a55/cpu_cycles/", .type = 8, .config = 17},
       {.name = "armv8_cortex_a76/cpu_cycles/", .type = 9, .config = 17},
       {.name = "armv9_cortex_x2/cpu_cycles/", .type = 10, .config = 17}});
  EXPECT_EQ(recording.WeightOf(""), 0b111);
  EXPECT_EQ(recording.WeightOf("cpu_cycles"), 0b111);
}

TEST(Hybrid, OtherEventsStayApart) {
  EXPECT_EQ(HybridRecording({HardwareEvent("cpu_atom/cycles/u", kOnAtom),
                             HardwareEvent("cpu_core/cycles/k", kOnCore)})
                .WeightOf(""),
            1);
  EXPECT_EQ(HybridRecording({HardwareEvent("cpu_core/cycles/", kOnCore),
                             HardwareEvent("cpu_core/cycles/", kOnCore)})
                .WeightOf("cycles"),
            1);
  EXPECT_EQ(HybridRecording({{.name = "uncore_imc_0/reads/", .type = 18},
                             {.name = "uncore_imc_1/reads/", .type = 19}})
                .WeightOf(""),
            1);
}

}  // namespace
}  // namespace unwindfs
