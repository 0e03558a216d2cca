// Properties over random events, sample layouts and containers.
#include <algorithm>

#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/seeded_property.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

constexpr uint64_t kRemovedSampleBits =
    kSampleRegsUser | kSampleStackUser | kSampleRegsIntr | kSampleAux;

struct RandomRecording {
  std::vector<EventSpec> events;
  std::vector<ViewSample> expected;  // By event, and then in order.
  std::string bytes;
};

std::vector<EventSpec> PickEvents() {
  std::vector<EventSpec> events(1 + PickBelow(3));
  // Several events must agree on where the id is: first, or after the same fields.
  const bool by_identifier = PickBelow(2) == 0;
  const uint64_t agreed = by_identifier
                              ? kSampleIdentifier | kSampleTid
                              : kSampleIdentifier | kSampleIp | kSampleTid | kSampleTime |
                                    kSampleAddr | kSampleId | kSampleStreamId | kSampleCpu;
  uint64_t shared = PickWord() & agreed;
  if (events.size() > 1) shared |= by_identifier ? kSampleIdentifier : kSampleId;
  for (EventSpec& event : events) {
    event.sample_type = (PickWord() & kSampleKnownBits & ~agreed) | shared;
    if ((event.sample_type & kSampleWeight) != 0) event.sample_type &= ~kSampleWeightStruct;
    if ((event.sample_type & kSampleStackUser) != 0) event.sample_type |= kSampleRegsUser;
    event.read_format = PickWord() & kReadKnownBits;
    if ((event.sample_type & kSampleBranchStack) != 0) {
      event.branch_sample_type = 8 | (PickWord() & (kBranchHwIndex | kBranchCounters));
    }
  }
  return events;
}

SampleSpec PickSample(const EventSpec& event) {
  SampleSpec sample = KnownBinary::Sample(PickWord());
  for (uint64_t* field :
       {&sample.period, &sample.addr, &sample.branch_hw_index, &sample.branch_counter,
        &sample.weight, &sample.data_src, &sample.transaction, &sample.phys_addr, &sample.cgroup,
        &sample.data_page_size, &sample.code_page_size, &sample.intr_reg, sample.counts.data()}) {
    *field = PickWord();
  }
  sample.callchain = {kContextKernel, kTestKernelBase + PickBelow(0x1000)};
  if ((event.sample_type & kSampleStackUser) == 0) {
    sample.callchain.insert(sample.callchain.end(), {kContextUser, sample.ip, sample.ip + 0x100});
  }
  sample.branches.resize(3 * PickBelow(3), sample.ip);
  sample.simd.resize(PickBelow(3), 0x51);
  sample.raw.resize(PickBelow(30), 'r');
  sample.aux.resize(PickBelow(30), 'a');
  return sample;
}

// The sample as the standard policy must leave it.
ViewSample SurvivorOf(const SampleSpec& sample, const EventSpec& event, size_t index,
                      uint64_t time_ns, uint32_t cpu) {
  const auto has = [&](uint64_t bits) { return (event.sample_type & bits) != 0; };
  const auto field = [&](uint64_t bits, uint64_t value) { return has(bits) ? value : 0; };
  const uint64_t id = RecordingBuilder::IdOf(index);
  ViewSample view{.event = index,
                  .misc = static_cast<uint16_t>(CpuMode::kUser),
                  .ip = field(kSampleIp, sample.ip),
                  .pid = static_cast<uint32_t>(field(kSampleTid, kTestPid)),
                  .tid = static_cast<uint32_t>(field(kSampleTid, kTestPid + 1)),
                  .time_ns = field(kSampleTime, time_ns),
                  .addr = field(kSampleAddr, sample.addr),
                  .id = field(kSampleId | kSampleIdentifier, id),
                  .stream_id = field(kSampleStreamId, id),
                  .cpu = static_cast<uint32_t>(field(kSampleCpu, cpu)),
                  .period = field(kSamplePeriod, sample.period),
                  .weight = field(kSampleWeight | kSampleWeightStruct, sample.weight),
                  .data_src = field(kSampleDataSrc, sample.data_src),
                  .transaction = field(kSampleTransaction, sample.transaction),
                  .phys_addr = field(kSamplePhysAddr, sample.phys_addr),
                  .cgroup = field(kSampleCgroup, sample.cgroup),
                  .data_page_size = field(kSampleDataPageSize, sample.data_page_size),
                  .code_page_size = field(kSampleCodePageSize, sample.code_page_size)};
  if (has(kSampleRead)) {
    const auto add = [&](uint64_t bit, uint64_t value) {
      if ((event.read_format & bit) != 0) view.read.push_back(value);
    };
    view.read = {(event.read_format & kReadGroup) != 0 ? 1 : sample.counts[0]};
    add(kReadTimeEnabled, 7001);
    add(kReadTimeRunning, 7000);
    add(kReadGroup, sample.counts[0]);
    add(kReadId, id);
    add(kReadLost, 3);
  }
  if (has(kSampleCallchain)) view.callchain = sample.callchain;
  if (has(kSampleStackUser)) {
    view.callchain.push_back(kContextUser);
    for (const uint64_t frame : KnownBinary::Chain()) view.callchain.push_back(frame);
  }
  // With no pid there are no mappings, so nothing shows that a caller is code.
  const auto marker = std::find(view.callchain.begin(), view.callchain.end(), kContextUser);
  if (!has(kSampleTid) && marker != view.callchain.end()) {
    view.callchain.erase(marker + 2, view.callchain.end());
  }
  if (has(kSampleRaw)) view.raw.resize(AlignUp(sample.raw.size() + 4, 8) - 4);
  if (has(kSampleBranchStack)) view.branches = sample.branches;
  if ((event.branch_sample_type & kBranchHwIndex) != 0) {
    view.branch_hw_index = sample.branch_hw_index;
  }
  if ((event.branch_sample_type & kBranchCounters) != 0) {
    view.branch_counters.resize(sample.branches.size() / 3, sample.branch_counter);
  }
  return view;
}

void SortByEvent(std::vector<ViewSample>& samples) {
  std::stable_sort(samples.begin(), samples.end(),
                   [](const ViewSample& a, const ViewSample& b) { return a.event < b.event; });
}

RandomRecording PickRecording(const KnownBinary& binary) {
  RandomRecording recording{.events = PickEvents()};
  RecordingBuilder builder;
  for (const EventSpec& event : recording.events) builder.Event(event);
  binary.MapInto(builder.At(0).KernelMmap().At(0));
  builder.Padding("pad").Task(kTestPid, kTestPid + 1);
  for (uint64_t i = 1, count = 1 + PickBelow(5); i <= count; ++i) {
    const size_t index = PickBelow(recording.events.size());
    const SampleSpec sample = PickSample(recording.events[index]);
    builder.On(index).At(i * 1000).Cpu(i).Sample(sample);
    recording.expected.push_back(SurvivorOf(sample, recording.events[index], index, i * 1000, i));
  }
  SortByEvent(recording.expected);
  recording.bytes = builder.Build({.pipe = PickBelow(2) == 1,
                                   .compression = static_cast<Compression>(PickBelow(3)),
                                   .attr_size = static_cast<uint32_t>(120 + 8 * PickBelow(4))});
  return recording;
}

TEST(LayoutProperty, EveryAllowedFieldSurvives) {
  const TempDir dir;
  const KnownBinary binary(dir / "libknown.so");
  CheckSeededProperty(300, [&] {
    const RandomRecording recording = PickRecording(binary);
    ConvertedView view = ConvertOrDie(recording.bytes);
    RC_ASSERT(view.events.size() == recording.events.size());
    for (size_t i = 0; i < view.events.size(); ++i) {
      const uint64_t recorded = recording.events[i].sample_type;
      const uint64_t gained = (recorded & kSampleStackUser) != 0 ? uint64_t{kSampleCallchain} : 0;
      RC_ASSERT(view.events[i].attr.sample_type == ((recorded & ~kRemovedSampleBits) | gained));
    }
    SortByEvent(view.samples);
    RC_ASSERT(view.samples.size() == recording.expected.size());
    for (size_t i = 0; i < view.samples.size(); ++i) {
      RC_ASSERT(view.samples[i].callchain == recording.expected[i].callchain);
      RC_ASSERT(view.samples[i] == recording.expected[i]);
    }
  });
}

TEST(LayoutProperty, ConvertingAViewAgainChangesNoSample) {
  const TempDir dir;
  const KnownBinary binary(dir / "libknown.so");
  CheckSeededProperty(200, [&] {
    const RandomRecording recording = PickRecording(binary);
    const ConvertOptions options{.view = {.policy = static_cast<Policy>(PickBelow(2)),
                                          .callchains = static_cast<CallchainFilter>(PickBelow(3))},
                                 .output_mode = static_cast<OutputMode>(PickBelow(2))};
    const ConvertedView once = ConvertOrDie(recording.bytes, options);
    RC_ASSERT(once.samples.size() == recording.expected.size());
    RC_ASSERT(ConvertOrDie(once.bytes, options).samples == once.samples);
    RC_ASSERT(ConvertOrDie(once.bytes).samples == once.samples);
  });
}

}  // namespace
}  // namespace unwindfs
