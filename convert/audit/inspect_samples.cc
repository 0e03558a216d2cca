// What samples reveal.
#include <algorithm>
#include <bit>

#include "convert/audit/inspector.h"
#include "convert/sanitize/payload.h"

namespace unwindfs::audit {
namespace {

// Type, flags, preempt count and pid. The formats in the file are not trusted to say so.
constexpr size_t kCommonFieldsSize = 8;
constexpr size_t kCommonPidOffset = 4;

// Clears the bytes of `payload` that `field` gives a meaning to.
void ClearTraceField(const perf::TraceField& field, Bytes original, std::span<uint8_t> payload) {
  const auto clear = [&](size_t offset, size_t size, bool is_text) {
    for (size_t i = offset; i < std::min(offset + size, payload.size()); ++i) {
      if (is_text && original[i] == 0) break;
      payload[i] = 0;
    }
  };
  clear(field.offset, field.size, field.is_string && !field.is_dynamic);
  if (!field.is_dynamic || field.offset + 4 > original.size()) return;
  const auto location = Load<uint32_t>(original.data() + field.offset);
  const size_t base = field.is_relative ? field.offset + 4 : 0;
  clear(base + (location & 0xffff), location >> 16, field.is_string);
}

}  // namespace

void Inspector::SkipCounters(uint64_t read_format, Cursor& in) {
  const uint64_t times =
      std::popcount(read_format & (perf::kReadTimeEnabled | perf::kReadTimeRunning));
  const uint64_t each = 1 + std::popcount(read_format & (perf::kReadId | perf::kReadLost));
  const uint64_t members = (read_format & perf::kReadGroup) != 0 ? in.Count(in.U64(), each * 8) : 1;
  in.TakeWords(times + members * each);
}

uint32_t Inspector::InspectSampleId(const perf::Attr& attr, Cursor in) {
  const uint32_t pid = attr.Samples(perf::kSampleTid) ? InspectTasks(in) : perf::kNoPid;
  if (attr.Samples(perf::kSampleTime)) InspectTime(in.U64());
  in.TakeWords(std::popcount(attr.sample_type & (perf::kSampleId | perf::kSampleStreamId)));
  if (attr.Samples(perf::kSampleCpu)) {
    in.U32();
    tally_.AddNonzero(Leak::kPadding, in.Take(4));
  }
  return pid;
}

void Inspector::InspectSample(const AuditedEvent& event, uint16_t misc, Cursor& in) {
  const perf::Attr& attr = event.attr;
  if (attr.Samples(perf::kSampleIdentifier)) in.U64();
  if (attr.Samples(perf::kSampleIp)) addresses_.Code(in.U64());
  const uint32_t pid = attr.Samples(perf::kSampleTid) ? InspectTasks(in) : perf::kNoPid;
  if (attr.Samples(perf::kSampleTime)) InspectTime(in.U64());
  if (attr.Samples(perf::kSampleAddr)) addresses_.Data(in.U64());
  in.TakeWords(std::popcount(attr.sample_type & (perf::kSampleId | perf::kSampleStreamId)));
  if (attr.Samples(perf::kSampleCpu)) {
    in.U32();
    tally_.AddNonzero(Leak::kPadding, in.Take(4));
  }
  if (attr.Samples(perf::kSamplePeriod)) in.U64();
  if (attr.Samples(perf::kSampleRead)) SkipCounters(attr.read_format, in);
  if (attr.Samples(perf::kSampleCallchain)) {
    InspectCallchain(pid, perf::CpuModeOf(misc), in.TakeWords(in.U64()));
  }
  if (attr.Samples(perf::kSampleRaw)) InspectPayload(event, in.Take(in.U32()));
  if (attr.Samples(perf::kSampleBranchStack)) {
    const uint64_t count = in.Count(in.U64(), 24);
    if ((attr.branch_sample_type & perf::kBranchHwIndex) != 0) in.U64();
    for (uint64_t i = 0; i < count; ++i) {
      addresses_.Code(in.U64());
      addresses_.Code(in.U64());
      in.U64();
    }
    if (attr.HasBranchCounters()) in.TakeWords(count);
  }
  InspectSampleTail(attr, in);
}

void Inspector::InspectSampleTail(const perf::Attr& attr, Cursor& in) {
  if (attr.Samples(perf::kSampleRegsUser)) InspectRegisters(attr.sample_regs_user, in);
  if (attr.Samples(perf::kSampleStackUser)) {
    // The stale bytes past dyn_size are earlier samples' stacks, and count as well.
    const Bytes stack = in.Take(in.U64());
    const uint64_t live_size = stack.empty() ? 0 : std::min<uint64_t>(in.U64(), stack.size());
    tally_.Add(Leak::kStack, stack.size());
    // But they are partly overwritten, so a string there may start in the middle of a value.
    FindEnvironmentNames(stack.first(live_size), environment_);
  }
  if (attr.Samples(perf::kSampleWeight | perf::kSampleWeightStruct)) in.U64();
  in.TakeWords(std::popcount(attr.sample_type & (perf::kSampleDataSrc | perf::kSampleTransaction)));
  if (attr.Samples(perf::kSampleRegsIntr)) InspectRegisters(attr.sample_regs_intr, in);
  if (attr.Samples(perf::kSamplePhysAddr)) tally_.AddIfSet(Leak::kDataAddresses, in.U64());
  if (attr.Samples(perf::kSampleCgroup)) tally_.AddIfSet(Leak::kContainers, in.U64());
  in.TakeWords(
      std::popcount(attr.sample_type & (perf::kSampleDataPageSize | perf::kSampleCodePageSize)));
  if (attr.Samples(perf::kSampleAux)) tally_.Add(Leak::kTraceData, in.Take(in.U64()).size());
}

void Inspector::InspectRegisters(uint64_t mask, Cursor& in) {
  const uint64_t abi = in.U64();
  if (abi == perf::kAbiNone) return;
  tally_.Add(Leak::kRegisters, in.TakeWords(std::popcount(mask)).size());
  if ((abi & perf::kAbiSimd) == 0) return;
  const Words shape = in.TakeWords(4);
  for (size_t i = 0; i < shape.size(); i += 2) {
    const uint64_t bytes_each = in.Count(shape[i] == 0 ? 0 : shape[i + 1], 8) * 8;
    tally_.Add(Leak::kRegisters, in.Take(in.Count(shape[i], bytes_each) * bytes_each).size() / 8);
  }
}

void Inspector::InspectCallchain(uint32_t pid, perf::CpuMode mode, Words entries) {
  // Frames before any marker are in the sample's own mode.
  bool user = mode != perf::CpuMode::kKernel && mode != perf::CpuMode::kHypervisor &&
              mode != perf::CpuMode::kGuestKernel;
  size_t i = 0;
  for (; i < entries.size() && (!user || (i == 0 && perf::IsContextMarker(entries[0]))); ++i) {
    user = entries[i] == perf::kContextUser || entries[i] == perf::kContextGuestUser;
    if (entries[i] == perf::kContextUserDeferred) {
      user = true;  // Its cookie stands where the leaf would.
    } else if (!perf::IsContextMarker(entries[i])) {
      addresses_.Code(entries[i]);
    }
  }
  // The user part comes last. Its leaf is from a register, and the rest from the stack: there, what
  // looks like a marker is one more stack word, but for the one that precedes inferred frames.
  bool has_inferred = false;
  for (const size_t leaf = i; i < entries.size(); ++i) {
    if (entries[i] == perf::kContextUser && i + 1 < entries.size() && !has_inferred) {
      has_inferred = true;
      continue;
    }
    if (!perf::IsContextMarker(entries[i])) addresses_.Code(entries[i]);
    if (i > leaf) addresses_.Caller(pid, entries[i]);
  }
}

void Inspector::InspectPayload(const AuditedEvent& event, Bytes payload) {
  const bool is_tracepoint = event.attr.type == perf::kTypeTracepoint;
  const perf::TraceFormat* format = is_tracepoint ? tracing_.Find(event.attr.config) : nullptr;
  const std::string name = format != nullptr ? format->system + ":" + format->name : event.name;
  const size_t common =
      is_tracepoint && payload.size() >= kCommonFieldsSize ? kCommonFieldsSize : 0;
  if (common > 0) addresses_.Task(Load<uint32_t>(payload.data() + kCommonPidOffset));

  if (KeepsPayload(name) || KeepsPayload(event.name)) {
    tally_.AddNonzero(Leak::kEventFields, payload.subspan(common));
  } else if (format != nullptr && sanitize::IsHarmlessTracepoint(format->system, format->name)) {
    tally_.AddNonzero(Leak::kEventFields, payload.subspan(common));
    Blob rest(payload.begin(), payload.end());
    for (const perf::TraceField& field : format->fields) ClearTraceField(field, payload, rest);
    tally_.AddNonzero(Leak::kPadding, Bytes(rest).subspan(common));
  } else {
    tally_.AddNonzero(Leak::kPayloads, payload.subspan(common));
  }
}

}  // namespace unwindfs::audit
