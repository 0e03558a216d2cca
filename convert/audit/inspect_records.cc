// What the records other than samples reveal.
#include <sys/stat.h>

#include <bit>

#include "convert/audit/inspector.h"
#include "convert/base/text.h"

namespace unwindfs::audit {
namespace {

constexpr size_t kAuditedBuildIdSize = 20;

// False if the encoding is unknown.
bool SkipAuditedCpuMap(Cursor& in, Tally& tally) {
  enum : uint16_t { kList, kMask, kRange };
  switch (in.U16()) {
    case kList:
      in.Skip(2ULL * in.U16());
      return true;
    case kMask: {
      const uint64_t count = in.U16();
      const uint64_t word_size = in.U16();
      if (word_size == 8) tally.AddNonzero(Leak::kPadding, in.Take(4));
      in.Skip(count * word_size);
      return word_size == 4 || word_size == 8;
    }
    case kRange:
      in.Skip(6);
      return true;
    default:
      return false;
  }
}

}  // namespace

void Inspector::InspectRecord(perf::RecordType type, uint16_t misc, Bytes body) {
  if (type == perf::RecordType::kSample) ++samples_;
  Cursor in(body);
  const AuditedEvent* event = perf::IsKernelRecord(type) ? EventOf(type, body) : nullptr;
  bool known = false;
  if (event == nullptr) {
    known = InspectToolRecord(type, in);
  } else if (type == perf::RecordType::kSample) {
    InspectSample(*event, misc, in);
    known = true;
  } else {
    constexpr uint64_t kIdBits = perf::kSampleTid | perf::kSampleTime | perf::kSampleId |
                                 perf::kSampleStreamId | perf::kSampleCpu | perf::kSampleIdentifier;
    const perf::Attr& attr = event->attr;
    const size_t id_size =
        attr.Has(perf::kAttrSampleIdAll) ? 8 * std::popcount(attr.sample_type & kIdBits) : 0;
    if (id_size <= body.size()) {
      in = Cursor(body.first(body.size() - id_size));
      const uint32_t pid =
          id_size > 0 ? InspectSampleId(attr, Cursor(body.last(id_size))) : perf::kNoPid;
      known = InspectKernelRecord(type, misc, attr, pid, in);
    }
  }
  if (known && in.ok()) {
    tally_.AddNonzero(Leak::kPadding, in.Rest());
  } else {
    tally_.Add(Leak::kUnknownRecords);
  }
}

bool Inspector::InspectKernelRecord(perf::RecordType type, uint16_t misc, const perf::Attr& attr,
                                    uint32_t pid, Cursor& in) {
  switch (type) {
    case perf::RecordType::kMmap:
    case perf::RecordType::kMmap2:
      InspectMmap(type, misc, in);
      return true;
    case perf::RecordType::kComm:
      InspectTasks(in);
      names_.emplace(tally_.Text(in.Rest()));
      return true;
    case perf::RecordType::kFork:
    case perf::RecordType::kExit: {
      Cursor pids = in;
      const uint32_t child = pids.U32();
      if (type == perf::RecordType::kFork) addresses_.Fork(child, pids.U32());
      InspectTasks(in);
      InspectTasks(in);
      InspectTime(in.U64());
      return true;
    }
    case perf::RecordType::kThrottle:
    case perf::RecordType::kUnthrottle:
      InspectTime(in.U64());
      [[fallthrough]];
    case perf::RecordType::kLost:
      in.Skip(16);
      return true;
    case perf::RecordType::kRead:
      InspectTasks(in);
      SkipCounters(attr.read_format, in);
      return true;
    case perf::RecordType::kAux:
      in.Skip(24);
      return true;
    case perf::RecordType::kItraceStart:
    case perf::RecordType::kSwitchCpuWide:
      InspectTasks(in);
      return true;
    case perf::RecordType::kLostSamples:
    case perf::RecordType::kAuxOutputHwId:
      in.U64();
      return true;
    case perf::RecordType::kSwitch:
      return true;
    case perf::RecordType::kNamespaces:
      InspectTasks(in);
      in.Skip(in.Count(in.U64(), 16) * 16);
      tally_.Add(Leak::kContainers);
      return true;
    case perf::RecordType::kCgroup:
      in.U64();
      tally_.Text(in.Rest());
      tally_.Add(Leak::kContainers);
      return true;
    case perf::RecordType::kKsymbol: {
      const uint64_t start = in.U64();
      addresses_.CodeMapping(perf::kNoPid, start, in.U32());
      in.U32();
      InspectPath(tally_.Text(in.Rest()));
      return true;
    }
    case perf::RecordType::kBpfEvent:  // A program's number and hash, but none of its code.
      in.Skip(16);
      return true;
    case perf::RecordType::kTextPoke:
      in.Rest();
      tally_.Add(Leak::kKernelCode);
      return true;
    case perf::RecordType::kCallchainDeferred:
      in.U64();
      InspectCallchain(pid, perf::CpuMode::kUser, in.TakeWords(in.U64()));
      return true;
    default:
      return false;
  }
}

void Inspector::InspectMmap(perf::RecordType type, uint16_t misc, Cursor& in) {
  const uint32_t pid = InspectTasks(in);
  const uint64_t start = in.U64();
  const uint64_t length = in.U64();
  const uint64_t pgoff = in.U64();
  if (type == perf::RecordType::kMmap2) {
    if ((misc & perf::kMiscMmapBuildId) != 0) {
      const size_t size = std::min<size_t>(in.U8(), kAuditedBuildIdSize);
      tally_.AddNonzero(Leak::kPadding, in.Take(3));
      if (size > 0) build_ids_.emplace(AsText(in.Take(size)));
      tally_.AddNonzero(Leak::kPadding, in.Take(kAuditedBuildIdSize - size));
    } else {
      const Words numbers = in.TakeWords(3);
      if (in.ok()) tally_.AddIfSet(Leak::kInodes, numbers[0] | numbers[1] | numbers[2]);
    }
    // prot and flags, which old kernels leave out. `perf inject --jit` gives a file's mode as prot.
    if (Cursor(in).U8() < ' ' || (Cursor(in).U32() & ~ALLPERMS) == S_IFREG) in.Skip(8);
  }
  const std::string_view path = tally_.Text(in.Rest());
  InspectPath(path);
  if ((misc & perf::kMiscMmapData) != 0) {
    addresses_.DataMapping(start, length);
    return;
  }
  addresses_.CodeMapping(pid, start, length);
  const std::string_view library =
      path.starts_with("[kernel.kallsyms]") ? "[kernel.kallsyms]" : BaseName(path);
  if (!path.starts_with("//") && !libraries_.contains(library)) libraries_.emplace(library);
  // Where there is no file, the offset is an address.
  if (path.starts_with("[kernel.kallsyms]") || path.starts_with("//anon")) addresses_.Code(pgoff);
}

void Inspector::InspectBuildId(Cursor& in) {
  addresses_.Task(in.U32());
  build_ids_.emplace(AsText(in.Take(kAuditedBuildIdSize)));
  in.U8();
  tally_.AddNonzero(Leak::kPadding, in.Take(3));
  InspectPath(tally_.Text(in.Rest()));
}

bool Inspector::InspectEventUpdate(Cursor& in) {
  enum : uint64_t { kUnit, kScale, kName, kCpus };
  const uint64_t kind = in.U64();
  const auto event = event_by_id_.find(in.U64());
  if (kind == kCpus) return SkipAuditedCpuMap(in, tally_);
  if (kind == kScale) {
    in.U64();
    return true;
  }
  const std::string_view text = tally_.Text(in.Rest());
  if (kind == kName) InspectEventName(text);
  if (kind == kName && event != event_by_id_.end()) events_[event->second].name = text;
  return kind == kUnit || kind == kName;
}

bool Inspector::InspectToolRecord(perf::RecordType type, Cursor& in) {
  switch (type) {
    case perf::RecordType::kFinishedRound:
    case perf::RecordType::kFinishedInit:
      return true;
    case perf::RecordType::kBuildId:
      InspectBuildId(in);
      return true;
    case perf::RecordType::kEventType:
      in.U64();
      InspectEventName(tally_.Text(in.Rest()));
      return true;
    case perf::RecordType::kEventUpdate:
      return InspectEventUpdate(in);
    case perf::RecordType::kIdIndex: {
      const uint64_t count = in.Count(in.U64(), 32);
      for (uint64_t i = 0; i < count; ++i) {
        in.Skip(24);
        addresses_.Task(in.U64());
      }
      // For each entry, the pid of its virtual machine and its virtual CPU.
      const bool has_guests = in.left() >= count * 16;
      for (uint64_t i = 0; has_guests && i < count; ++i) {
        addresses_.Task(in.U64());
        in.U64();
      }
      return true;
    }
    case perf::RecordType::kThreadMap:
      for (uint64_t left = in.Count(in.U64(), 24); left > 0; --left) {
        addresses_.Task(in.U64());
        tally_.Text(in.Take(16));
      }
      return true;
    case perf::RecordType::kCpuMap:
      return SkipAuditedCpuMap(in, tally_);
    case perf::RecordType::kStatConfig:
      in.Skip(in.Count(in.U64(), 16) * 16);
      return true;
    case perf::RecordType::kStat:
      in.Skip(40);
      return true;
    case perf::RecordType::kStatRound:
      in.Skip(16);
      return true;
    case perf::RecordType::kTimeConv:  // Relates the records' times to the cycles since boot.
      in.Skip(std::min<size_t>(in.left(), 42));
      tally_.Add(Leak::kClock);
      return true;
    case perf::RecordType::kAuxtraceInfo:
    case perf::RecordType::kAuxtrace:
    case perf::RecordType::kAuxtraceError:
      tally_.Add(Leak::kTraceData, in.Rest().size());
      return true;
    case perf::RecordType::kBpfMetadata:
      in.Rest();
      tally_.Add(Leak::kKernelCode);
      return true;
    default:
      return false;
  }
}

}  // namespace unwindfs::audit
