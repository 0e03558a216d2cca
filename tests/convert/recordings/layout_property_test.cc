// Properties over random events, sample layouts and containers.
#include <algorithm>

#include "convert/export/formats.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/profile_files.h"
#include "tests/support/seeded_property.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

constexpr uint64_t kRemovedSampleBits =
    perf::kSampleRegsUser | perf::kSampleStackUser | perf::kSampleRegsIntr | perf::kSampleAux;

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
                              ? perf::kSampleIdentifier | perf::kSampleTid
                              : perf::kSampleIdentifier | perf::kSampleIp | perf::kSampleTid |
                                    perf::kSampleTime | perf::kSampleAddr | perf::kSampleId |
                                    perf::kSampleStreamId | perf::kSampleCpu;
  uint64_t shared = PickWord() & agreed;
  if (events.size() > 1) shared |= by_identifier ? perf::kSampleIdentifier : perf::kSampleId;
  for (EventSpec& event : events) {
    event.sample_type = (PickWord() & perf::kSampleKnownBits & ~agreed) | shared;
    if ((event.sample_type & perf::kSampleWeight) != 0)
      event.sample_type &= ~perf::kSampleWeightStruct;
    if ((event.sample_type & perf::kSampleStackUser) != 0)
      event.sample_type |= perf::kSampleRegsUser;
    event.read_format = PickWord() & perf::kReadKnownBits;
    if ((event.sample_type & perf::kSampleBranchStack) != 0) {
      event.branch_sample_type = 8 | (PickWord() & (perf::kBranchHwIndex | perf::kBranchCounters));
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
  sample.callchain = {perf::kContextKernel, kTestKernelBase + PickBelow(0x1000)};
  if ((event.sample_type & perf::kSampleStackUser) == 0) {
    sample.callchain.insert(sample.callchain.end(),
                            {perf::kContextUser, sample.ip, sample.ip + 0x100});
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
                  .misc = static_cast<uint16_t>(perf::CpuMode::kUser),
                  .ip = field(perf::kSampleIp, sample.ip),
                  .pid = static_cast<uint32_t>(field(perf::kSampleTid, kTestPid)),
                  .tid = static_cast<uint32_t>(field(perf::kSampleTid, kTestPid + 1)),
                  .time_ns = field(perf::kSampleTime, time_ns),
                  .addr = field(perf::kSampleAddr, sample.addr),
                  .id = field(perf::kSampleId | perf::kSampleIdentifier, id),
                  .stream_id = field(perf::kSampleStreamId, id),
                  .cpu = static_cast<uint32_t>(field(perf::kSampleCpu, cpu)),
                  .period = field(perf::kSamplePeriod, sample.period),
                  .weight = field(perf::kSampleWeight | perf::kSampleWeightStruct, sample.weight),
                  .data_src = field(perf::kSampleDataSrc, sample.data_src),
                  .transaction = field(perf::kSampleTransaction, sample.transaction),
                  .phys_addr = field(perf::kSamplePhysAddr, sample.phys_addr),
                  .cgroup = field(perf::kSampleCgroup, sample.cgroup),
                  .data_page_size = field(perf::kSampleDataPageSize, sample.data_page_size),
                  .code_page_size = field(perf::kSampleCodePageSize, sample.code_page_size)};
  if (has(perf::kSampleRead)) {
    const auto add = [&](uint64_t bit, uint64_t value) {
      if ((event.read_format & bit) != 0) view.read.push_back(value);
    };
    view.read = {(event.read_format & perf::kReadGroup) != 0 ? 1 : sample.counts[0]};
    add(perf::kReadTimeEnabled, 7001);
    add(perf::kReadTimeRunning, 7000);
    add(perf::kReadGroup, sample.counts[0]);
    add(perf::kReadId, id);
    add(perf::kReadLost, 3);
  }
  if (has(perf::kSampleCallchain)) view.callchain = sample.callchain;
  if (has(perf::kSampleStackUser)) {
    view.callchain.push_back(perf::kContextUser);
    for (const uint64_t frame : KnownBinary::Chain()) view.callchain.push_back(frame);
  }
  // With no pid there are no mappings, so nothing shows that a caller is code.
  const auto marker = std::find(view.callchain.begin(), view.callchain.end(), perf::kContextUser);
  if (!has(perf::kSampleTid) && marker != view.callchain.end()) {
    view.callchain.erase(marker + 2, view.callchain.end());
  }
  if (has(perf::kSampleRaw)) view.raw.resize(AlignUp(sample.raw.size() + 4, 8) - 4);
  if (has(perf::kSampleBranchStack)) view.branches = sample.branches;
  if ((event.branch_sample_type & perf::kBranchHwIndex) != 0) {
    view.branch_hw_index = sample.branch_hw_index;
  }
  if ((event.branch_sample_type & perf::kBranchCounters) != 0) {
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
      const uint64_t gained =
          (recorded & perf::kSampleStackUser) != 0 ? uint64_t{perf::kSampleCallchain} : 0;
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
    const pipeline::ConvertOptions options{
        .view = {.policy = static_cast<sanitize::Policy>(PickBelow(2)),
                 .callchains = static_cast<sanitize::CallchainFilter>(PickBelow(3))}};
    const std::string once = ExportOf(ProfileOf(recording.bytes, options),
                                      PickBelow(2) == 0 ? exports::kView : exports::kPipeView);
    const std::vector<ViewSample> samples = ParseView(once).samples;
    RC_ASSERT(samples.size() == recording.expected.size());
    RC_ASSERT(ConvertOrDie(once, options).samples == samples);
    RC_ASSERT(ParseView(ProfileOf(once)).samples == samples);
  });
}

}  // namespace
}  // namespace unwindfs
