#include "convert/sanitize/sanitizer.h"

#include "convert/perfdata/read_format.h"
#include "convert/perfdata/record_frame.h"
#include "convert/sanitize/callchain.h"
#include "convert/sanitize/view_metadata.h"

namespace unwindfs::sanitize {
namespace {

// The mode, and the four bits to which records give meanings.
constexpr uint16_t kKnownMiscBits = 0xf000 | perf::kMiscCpuModeMask;

// The fields of the records that need no code of their own: see CopyField.
std::string_view FieldsOf(perf::RecordType type) {
  switch (type) {
    case perf::RecordType::kLost:
      return "i8";
    case perf::RecordType::kLostSamples:
      return "8";
    case perf::RecordType::kThrottle:
    case perf::RecordType::kUnthrottle:
      return "tii";
    case perf::RecordType::kRead:
      return "ppr";
    case perf::RecordType::kSwitchCpuWide:
      return "pp";
    case perf::RecordType::kNamespaces:
      return "ppn";
    case perf::RecordType::kCgroup:
      return "8s";
    default:
      CHECK(type == perf::RecordType::kSwitch);
      return "";
  }
}

bool IsKnownRecord(perf::RecordType type) {
  return perf::IsKnownKernelRecord(type) ||
         (type >= perf::RecordType::kAttr && type <= perf::RecordType::kBpfMetadata);
}

}  // namespace

Sanitizer::Sanitizer(const perf::Metadata& recorded, const perf::TracingData& tracing,
                     const ViewOptions& options, Judge judge)
    : recorded_(recorded),
      options_(options),
      fates_(options.policy),
      zeroed_sample_bits_(fates_.SampleBits(Fate::kZero)),
      disguise_(options.policy, std::move(judge)),
      view_(MakeViewMetadata(recorded, tracing, options, disguise_, removed_)) {
  for (const perf::Event& event : recorded.events) {
    payload_filters_.emplace_back(
        event, event.attr.type == perf::kTypeTracepoint ? tracing.Find(event.attr.config) : nullptr,
        options);
  }
}

Result<uint64_t> Sanitizer::WriteSample(perf::Sample sample, uint16_t event,
                                        std::span<const RuntimeAddr> chain, CodeSpaces spaces,
                                        ByteWriter& out) {
  const perf::Attr& attr = view_.events[event].attr;
  removed_.stack_bytes += sample.stack_area.size();
  removed_.register_sets += (sample.user_regs.abi != perf::kAbiNone ? 1 : 0);
  removed_.register_sets += (sample.intr_regs.abi != perf::kAbiNone ? 1 : 0);
  removed_.trace_bytes += sample.aux.size();
  removed_.padding_bytes += sample.padding.size();

  if ((zeroed_sample_bits_ & perf::kSampleAddr) != 0) sample.addr = 0;
  if ((zeroed_sample_bits_ & perf::kSamplePhysAddr) != 0) sample.phys_addr = 0;
  // In this mode the branch records are the user's callchain.
  if ((attr.branch_sample_type & perf::kBranchCallStack) != 0 &&
      options_.callchains == CallchainFilter::kKernel) {
    sample.branches = sample.branch_counters = {};
  }
  if (disguise_.active()) DisguiseSample(sample, attr, spaces);
  if (attr.Samples(perf::kSampleRaw)) {
    removed_.payload_bytes += payload_filters_[event].Apply(sample.raw, disguise_, payload_);
    sample.raw = payload_;
  }
  sample.callchain = Words(BytesOf(ViewChain(chain, perf::CpuModeOf(sample.misc), spaces)));

  const size_t start =
      perf::BeginRecord(perf::RecordType::kSample, sample.misc & kKnownMiscBits, out);
  perf::WriteSampleBody(sample, attr, out);
  if (const size_t size = out.size() - start; size > perf::kMaxRecordSize) {
    // Deferred frames have had no limit yet. The outermost give way.
    const size_t excess = AlignUp(size - perf::kMaxRecordSize, 8);
    const Bytes frames = sample.callchain.bytes();
    if (excess > frames.size()) return Fail("a sample does not fit in a record of the view");
    sample.callchain = Words(frames.first(frames.size() - excess));
    out.Truncate(start + perf::kRecordHeaderSize);
    perf::WriteSampleBody(sample, attr, out);
  }
  perf::EndRecord(start, out);
  return sample.time_ns;
}

std::span<const RuntimeAddr> Sanitizer::ViewChain(std::span<const RuntimeAddr> chain,
                                                  perf::CpuMode mode, CodeSpaces spaces) {
  if (options_.callchains == CallchainFilter::kAll && !disguise_.active()) return chain;
  chain_.clear();
  FilterCallchain(chain, mode, options_.callchains, chain_);
  for (RuntimeAddr& entry : chain_) {
    if (!perf::IsContextMarker(Raw(entry)))
      entry = RuntimeAddr{disguise_.CodeAddress(Raw(entry), spaces)};
  }
  return chain_;
}

void Sanitizer::DisguiseSample(perf::Sample& sample, const perf::Attr& attr, CodeSpaces spaces) {
  disguise_.Apply(sample);
  sample.ip = disguise_.CodeAddress(sample.ip, spaces);
  read_values_.Clear();
  disguise_.AppendReadValues(sample.read, attr.read_format, read_values_);
  sample.read = Words(read_values_.bytes());
  branches_.Clear();
  for (size_t i = 0; i < sample.branches.size(); i += 3) {
    branches_.U64(disguise_.CodeAddress(sample.branches[i], spaces));
    branches_.U64(disguise_.CodeAddress(sample.branches[i + 1], spaces));
    branches_.U64(sample.branches[i + 2]);
  }
  sample.branches = Words(branches_.bytes());
}

void Sanitizer::WriteDataMapping(perf::Mmap mmap, const perf::Sample& sample, uint16_t event,
                                 ByteWriter& out) {
  if ((zeroed_sample_bits_ & perf::kSampleAddr) != 0) return;
  mmap.misc &= kKnownMiscBits;
  mmap.pid = sample.pid;
  mmap.tid = sample.tid;
  mmap.id = sample;
  perf::WriteRecord(mmap, view_.events[event].attr, out);
}

Result<> Sanitizer::WriteOther(const perf::Record& record,
                               const std::optional<process::Mapping>& mapping, ByteWriter& out) {
  if (fates_.Of(record.type) == Fate::kRemove) {
    ++(IsKnownRecord(record.type) ? removed_.records : removed_.unknown_records);
    return {};
  }
  perf::Record known = record;
  known.misc &= kKnownMiscBits;
  switch (record.type) {
    case perf::RecordType::kMmap:
    case perf::RecordType::kMmap2:
      return WriteMmap(known, mapping, out);
    case perf::RecordType::kComm:
      return WriteComm(known, out);
    case perf::RecordType::kFork:
    case perf::RecordType::kExit:
      return WriteTask(known, out);
    case perf::RecordType::kKsymbol:
      return WriteKsymbol(known, mapping, out);
    case perf::RecordType::kCallchainDeferred:
    case perf::RecordType::kBuildId:
      return {};
    default:
      return WritePlainRecord(known, out);
  }
}

Result<> Sanitizer::WriteMmap(const perf::Record& record,
                              const std::optional<process::Mapping>& mapping, ByteWriter& out) {
  if (!mapping && (record.misc & perf::kMiscMmapData) != 0) {
    ++removed_.data_mappings;
    return {};
  }
  perf::Mmap mmap = TRY(perf::ParseMmap(record, RecordedAttr(record)));
  if (mapping) {
    TRY(disguise_.Apply(mmap, *mapping));
  } else if (disguise_.active()) {
    ++removed_.records;  // A guest's.
    return {};
  }
  perf::WriteRecord(mmap, ViewAttr(record), out);
  return {};
}

Result<> Sanitizer::WriteComm(const perf::Record& record, ByteWriter& out) {
  perf::Comm comm = TRY(perf::ParseComm(record, RecordedAttr(record)));
  comm.pid = disguise_.Pid(comm.pid);
  comm.tid = disguise_.Pid(comm.tid);
  disguise_.Apply(comm.id);
  perf::WriteRecord(comm, ViewAttr(record), out);
  return {};
}

Result<> Sanitizer::WriteTask(const perf::Record& record, ByteWriter& out) {
  perf::Task task = TRY(perf::ParseTask(record, RecordedAttr(record)));
  for (uint32_t* pid : {&task.ppid, &task.ptid, &task.pid, &task.tid}) *pid = disguise_.Pid(*pid);
  disguise_.Apply(task.id);
  task.time_ns = disguise_.Time(task.time_ns);
  perf::WriteRecord(task, ViewAttr(record), out);
  return {};
}

Result<> Sanitizer::WriteKsymbol(const perf::Record& record,
                                 const std::optional<process::Mapping>& mapping, ByteWriter& out) {
  perf::Ksymbol symbol = TRY(perf::ParseKsymbol(record, RecordedAttr(record)));
  if (mapping && mapping->start < mapping->end) {
    TRY(disguise_.Apply(symbol, *mapping));
  } else if (disguise_.active()) {
    ++removed_.records;  // The end of a symbol, whose synthetic range is never used again.
    return {};
  }
  perf::WriteRecord(symbol, ViewAttr(record), out);
  return {};
}

Result<> Sanitizer::WritePlainRecord(const perf::Record& record, ByteWriter& out) {
  auto [in, id] = TRY(perf::SplitSampleId(record, RecordedAttr(record)));
  disguise_.Apply(id);
  const size_t start = perf::BeginRecord(record.type, record.misc, out);
  for (const char kind : FieldsOf(record.type)) CopyField(kind, RecordedAttr(record), in, out);
  if (!in.ok())
    return in.Fail(fmt::format("record of type {}", static_cast<uint32_t>(record.type)));
  removed_.padding_bytes += in.left();
  perf::WriteSampleId(id, ViewAttr(record), out);
  perf::EndRecord(start, out);
  return {};
}

void Sanitizer::CopyField(char kind, const perf::Attr& attr, Cursor& in, ByteWriter& out) {
  switch (kind) {
    case 'p':
      return out.U32(disguise_.Pid(in.U32()));
    case 'i':
      return out.U64(disguise_.EventId(in.U64()));
    case 't':
      return out.U64(disguise_.Time(in.U64()));
    case 's':
      return perf::WriteName(in.CString(), out);
    case 'r':
      return disguise_.AppendReadValues(perf::ReadFormat(attr.read_format).Take(in),
                                        attr.read_format, out);
    case 'n': {  // Namespaces: a count, then a device and an inode for each.
      const uint64_t count = in.Count(in.U64(), 16);
      out.U64(count);
      return out.Append(in.TakeWords(2 * count).bytes());
    }
    default:
      return out.U64(in.U64());
  }
}

}  // namespace unwindfs::sanitize
