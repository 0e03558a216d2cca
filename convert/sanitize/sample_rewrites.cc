#include "convert/sanitize/sample_rewrites.h"

#include "convert/sanitize/callchain.h"

namespace unwindfs::sanitize {
namespace {

std::span<RuntimeAddr> FilteredChain(const perf::Sample& sample, SampleContext& context) {
  std::vector<RuntimeAddr>& chain = context.buffers.chain;
  chain.clear();
  FilterCallchain(context.chain, perf::CpuModeOf(sample.misc), context.callchains, chain);
  return chain;
}

}  // namespace

void RenumberTask(perf::SampleId& id, Anonymizer& anonymizer) {
  id.pid = anonymizer.Pid(id.pid);
  id.tid = anonymizer.Pid(id.tid);
}

void ShiftTime(perf::SampleId& id, Anonymizer& anonymizer) {
  id.time_ns = anonymizer.Time(id.time_ns);
}

void RenumberEventId(perf::SampleId& id, Anonymizer& anonymizer) {
  id.id = anonymizer.EventId(id.id);
}

void RenumberStreamId(perf::SampleId& id, Anonymizer& anonymizer) {
  id.stream_id = anonymizer.EventId(id.stream_id);
}

void MoveIp(perf::Sample& sample, SampleContext& context) {
  sample.ip = context.anonymizer.CodeAddress(sample.ip, context.spaces);
}

void RenumberCounters(perf::Sample& sample, SampleContext& context) {
  if (sample.read.empty()) return;
  ByteWriter& counters = context.buffers.counters;
  counters.Clear();
  context.anonymizer.AppendReadValues(sample.read, context.attr.read_format, counters);
  sample.read = Words(counters.bytes());
}

void FilterPayload(perf::Sample& sample, SampleContext& context) {
  if (!context.attr.Samples(perf::kSampleRaw)) return;
  Blob& payload = context.buffers.payload;
  context.removed.payload_bytes +=
      context.payload_filter.Apply(sample.raw, context.anonymizer, payload);
  sample.raw = payload;
}

void FilterFrames(perf::Sample& sample, SampleContext& context) {
  if (context.callchains == CallchainFilter::kAll) return;
  sample.callchain = Words(BytesOf<RuntimeAddr>(FilteredChain(sample, context)));
}

void FilterAndMoveFrames(perf::Sample& sample, SampleContext& context) {
  const std::span<RuntimeAddr> chain = FilteredChain(sample, context);
  for (RuntimeAddr& entry : chain) {
    if (perf::IsContextMarker(Raw(entry))) continue;
    entry = RuntimeAddr{context.anonymizer.CodeAddress(Raw(entry), context.spaces)};
  }
  sample.callchain = Words(BytesOf<RuntimeAddr>(chain));
}

void FilterBranches(perf::Sample& sample, SampleContext& context) {
  // With kBranchCallStack, the branch records are the user's callchain.
  if ((context.attr.branch_sample_type & perf::kBranchCallStack) != 0 &&
      context.callchains == CallchainFilter::kKernel) {
    sample.branches = sample.branch_counters = {};
  }
}

void FilterAndMoveBranches(perf::Sample& sample, SampleContext& context) {
  FilterBranches(sample, context);
  ByteWriter& branches = context.buffers.branches;
  branches.Clear();
  for (size_t i = 0; i < sample.branches.size(); i += 3) {
    branches.U64(context.anonymizer.CodeAddress(sample.branches[i], context.spaces));
    branches.U64(context.anonymizer.CodeAddress(sample.branches[i + 1], context.spaces));
    branches.U64(sample.branches[i + 2]);
  }
  sample.branches = Words(branches.bytes());
}

}  // namespace unwindfs::sanitize
