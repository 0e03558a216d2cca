#include "convert/perfdata/sample.h"

#include <bit>

#include "convert/perfdata/read_format.h"

namespace unwindfs::perf {
namespace {

constexpr uint64_t kSampleIdBits =
    kSampleTid | kSampleTime | kSampleId | kSampleStreamId | kSampleCpu | kSampleIdentifier;

// False when the ABI is unknown, and so is the size of the block.
bool ParseRegisters(Cursor& in, uint64_t mask, Registers& registers) {
  const uint64_t abi = in.U64();
  if (abi == kAbiNone) return true;
  registers = {.abi = abi & ~kAbiSimd, .mask = mask, .values = in.TakeWords(std::popcount(mask))};
  if ((abi & kAbiSimd) != 0) {
    const uint64_t vectors = in.U64();
    const uint64_t vector_words = in.U64();
    const uint64_t predicates = in.U64();
    const uint64_t predicate_words = in.U64();
    if ((vectors | vector_words | predicates | predicate_words) > UINT16_MAX) return false;
    in.TakeWords(vectors * vector_words + predicates * predicate_words);
  }
  return registers.abi == kAbi32 || registers.abi == kAbi64;
}

void ParseBranches(Cursor& in, const Attr& attr, Sample& sample) {
  const uint64_t count = in.U64();
  if ((attr.branch_sample_type & kBranchHwIndex) != 0) sample.branch_hw_index = in.U64();
  sample.branches = in.TakeWords(in.Count(count, 24) * 3);
  if (attr.HasBranchCounters()) sample.branch_counters = in.TakeWords(count);
}

// False when more of the copy is said to be in use than there is.
bool ParseStack(Cursor& in, Sample& sample) {
  sample.stack_area = in.Take(in.U64());
  const uint64_t used = sample.stack_area.empty() ? 0 : in.U64();
  if (used > sample.stack_area.size()) return false;
  sample.stack = sample.stack_area.first(used);
  return true;
}

void WriteBranches(const Sample& sample, const Attr& attr, ByteWriter& out) {
  out.U64(sample.branches.size() / 3);
  if ((attr.branch_sample_type & kBranchHwIndex) != 0) out.U64(sample.branch_hw_index);
  out.Append(sample.branches.bytes());
  if (attr.HasBranchCounters()) out.Append(sample.branch_counters.bytes());
}

void ParsePidAndTid(Cursor& in, SampleId& id) {
  id.pid = in.U32();
  id.tid = in.U32();
}

void WritePidAndTid(const SampleId& id, ByteWriter& out) {
  out.U32(id.pid);
  out.U32(id.tid);
}

// ID, STREAM_ID and CPU, which are side by side in samples and in sample ids alike.
void ParseSource(Cursor& in, const Attr& attr, SampleId& id) {
  if (attr.Samples(kSampleId)) {
    // IDENTIFIER says whose record it is, should the two differ.
    const uint64_t value = in.U64();
    if (!attr.Samples(kSampleIdentifier)) id.id = value;
  }
  if (attr.Samples(kSampleStreamId)) id.stream_id = in.U64();
  if (attr.Samples(kSampleCpu)) id.cpu = static_cast<uint32_t>(in.U64());
}

void WriteSource(const SampleId& id, const Attr& attr, ByteWriter& out) {
  if (attr.Samples(kSampleId)) out.U64(id.id);
  if (attr.Samples(kSampleStreamId)) out.U64(id.stream_id);
  if (attr.Samples(kSampleCpu)) out.U64(id.cpu);
}

}  // namespace

// The order is that of the kernel's perf_output_sample, which is not the order of the bits.
Result<> ParseSample(const Record& record, const Attr& attr, Sample& sample) {
  Cursor in = record.Body();
  bool sound = true;
  sample = Sample{};
  sample.ordinal = record.ordinal;
  sample.misc = record.misc;
  if (attr.Samples(kSampleIdentifier)) sample.id = in.U64();
  if (attr.Samples(kSampleIp)) sample.ip = in.U64();
  if (attr.Samples(kSampleTid)) ParsePidAndTid(in, sample);
  if (attr.Samples(kSampleTime)) sample.time_ns = in.U64();
  if (attr.Samples(kSampleAddr)) sample.addr = in.U64();
  ParseSource(in, attr, sample);
  if (attr.Samples(kSamplePeriod)) sample.period = in.U64();
  if (attr.Samples(kSampleRead)) sample.read = ReadFormat(attr.read_format).Take(in);
  if (attr.Samples(kSampleCallchain)) sample.callchain = in.TakeWords(in.U64());
  if (attr.Samples(kSampleRaw)) sample.raw = in.Take(in.U32());
  if (attr.Samples(kSampleBranchStack)) ParseBranches(in, attr, sample);
  if (attr.Samples(kSampleRegsUser)) {
    sound &= ParseRegisters(in, attr.sample_regs_user, sample.user_regs);
  }
  if (attr.Samples(kSampleStackUser) && !ParseStack(in, sample)) {
    return Fail("SAMPLE record at {:#x}: more of its stack is in use than was copied",
                record.offset);
  }
  if (attr.Samples(kSampleWeight | kSampleWeightStruct)) sample.weight = in.U64();
  if (attr.Samples(kSampleDataSrc)) sample.data_src = in.U64();
  if (attr.Samples(kSampleTransaction)) sample.transaction = in.U64();
  if (attr.Samples(kSampleRegsIntr)) {
    sound &= ParseRegisters(in, attr.sample_regs_intr, sample.intr_regs);
  }
  if (attr.Samples(kSamplePhysAddr)) sample.phys_addr = in.U64();
  if (attr.Samples(kSampleCgroup)) sample.cgroup = in.U64();
  if (attr.Samples(kSampleDataPageSize)) sample.data_page_size = in.U64();
  if (attr.Samples(kSampleCodePageSize)) sample.code_page_size = in.U64();
  if (attr.Samples(kSampleAux)) sample.aux = in.Take(in.U64());
  if (!in.ok()) return in.Fail("SAMPLE record");
  if (!sound) return Fail("SAMPLE record at {:#x}: unknown layout of registers", record.offset);
  sample.padding = in.Rest();
  return {};
}

void WriteSampleBody(const Sample& sample, const Attr& attr, ByteWriter& out) {
  CHECK(!attr.Samples(kSampleRegsUser | kSampleStackUser | kSampleRegsIntr | kSampleAux));
  if (attr.Samples(kSampleIdentifier)) out.U64(sample.id);
  if (attr.Samples(kSampleIp)) out.U64(sample.ip);
  if (attr.Samples(kSampleTid)) WritePidAndTid(sample, out);
  if (attr.Samples(kSampleTime)) out.U64(sample.time_ns);
  if (attr.Samples(kSampleAddr)) out.U64(sample.addr);
  WriteSource(sample, attr, out);
  if (attr.Samples(kSamplePeriod)) out.U64(sample.period);
  if (attr.Samples(kSampleRead)) out.Append(sample.read.bytes());
  if (attr.Samples(kSampleCallchain)) {
    out.U64(sample.callchain.size());
    out.Append(sample.callchain.bytes());
  }
  if (attr.Samples(kSampleRaw)) {
    const size_t padded_size = AlignUp(4 + sample.raw.size(), 8) - 4;
    out.U32(static_cast<uint32_t>(padded_size));
    out.FixedString(AsText(sample.raw), padded_size);
  }
  if (attr.Samples(kSampleBranchStack)) WriteBranches(sample, attr, out);
  if (attr.Samples(kSampleWeight | kSampleWeightStruct)) out.U64(sample.weight);
  if (attr.Samples(kSampleDataSrc)) out.U64(sample.data_src);
  if (attr.Samples(kSampleTransaction)) out.U64(sample.transaction);
  if (attr.Samples(kSamplePhysAddr)) out.U64(sample.phys_addr);
  if (attr.Samples(kSampleCgroup)) out.U64(sample.cgroup);
  if (attr.Samples(kSampleDataPageSize)) out.U64(sample.data_page_size);
  if (attr.Samples(kSampleCodePageSize)) out.U64(sample.code_page_size);
}

size_t SampleIdSize(const Attr& attr) {
  return attr.Has(kAttrSampleIdAll) ? 8 * std::popcount(attr.sample_type & kSampleIdBits) : 0;
}

SampleId ParseSampleId(Cursor& in, const Attr& attr) {
  SampleId id;
  if (!attr.Has(kAttrSampleIdAll)) return id;
  if (attr.Samples(kSampleTid)) ParsePidAndTid(in, id);
  if (attr.Samples(kSampleTime)) id.time_ns = in.U64();
  ParseSource(in, attr, id);
  if (attr.Samples(kSampleIdentifier)) id.id = in.U64();
  return id;
}

void WriteSampleId(const SampleId& id, const Attr& attr, ByteWriter& out) {
  if (!attr.Has(kAttrSampleIdAll)) return;
  if (attr.Samples(kSampleTid)) WritePidAndTid(id, out);
  if (attr.Samples(kSampleTime)) out.U64(id.time_ns);
  WriteSource(id, attr, out);
  if (attr.Samples(kSampleIdentifier)) out.U64(id.id);
}

}  // namespace unwindfs::perf
