// What the header features reveal.
#include <algorithm>
#include <span>

#include "convert/audit/inspector.h"

namespace unwindfs::audit {

void Inspector::InspectFeature(uint64_t feature, Bytes body) {
  // A pipe's features end with an empty one, whose number is one past the last that perf knows.
  if (body.empty()) return;
  Cursor in(body);
  if (feature <= UINT32_MAX && InspectKnownFeature(static_cast<perf::Feature>(feature), in) &&
      in.ok()) {
    tally_.AddNonzero(Leak::kPadding, in.Rest());
  } else {
    tally_.Add(Leak::kUnknownFeatures);
  }
}

std::string_view Inspector::FeatureString(Cursor& in) { return tally_.Text(in.Take(in.U32())); }

// A u32 count, then that many items.
void Inspector::SkipFeatureList(std::initializer_list<FieldType> item, Cursor& in) {
  for (uint64_t left = in.Count(in.U32(), 4); left > 0 && in.ok(); --left) {
    for (const FieldType field : item) {
      if (field == kString) {
        FeatureString(in);
      } else {
        in.Skip(field == kU32 ? 4 : 8);
      }
    }
  }
}

bool Inspector::InspectKnownFeature(perf::Feature feature, Cursor& in) {
  switch (feature) {
    case perf::Feature::kTracingData:
      return InspectTracingData(in.Rest());
    case perf::Feature::kBuildId:
      while (in.left() > 0 && in.ok()) {
        in.Skip(6);
        Cursor entry(in.Take(in.U16() - perf::kRecordHeaderSize));
        InspectBuildId(entry);
        if (!entry.ok()) return false;
      }
      return true;
    case perf::Feature::kHostname: {
      const std::string_view name = FeatureString(in);
      if (!name.empty() && name != "localhost" && name != "anonymous") tally_.Add(Leak::kHost);
      return true;
    }
    case perf::Feature::kOsRelease:
    case perf::Feature::kVersion:  // A build's suffix can name its machine or its maker.
      if (FeatureString(in).find_first_not_of("0123456789.") != std::string_view::npos) {
        tally_.Add(Leak::kHost);
      }
      return true;
    case perf::Feature::kArch:
    case perf::Feature::kCpuDesc:
    case perf::Feature::kCpuId:
      FeatureString(in);
      return true;
    case perf::Feature::kCmdline:
      for (uint64_t i = 0, count = in.Count(in.U32(), 4); i < count; ++i) {
        const std::string_view word = FeatureString(in);
        if (i > 1 || word != (i == 0 ? "perf" : "record")) tally_.Add(Leak::kArguments);
      }
      return true;
    case perf::Feature::kEventDesc:
      InspectEventDescriptions(in);
      return true;
    case perf::Feature::kGroupDesc:
      InspectGroups(in);
      return true;
    case perf::Feature::kSampleTime:
      InspectTime(in.U64());
      InspectTime(in.U64());
      return true;
    case perf::Feature::kClockData:
      in.U64();
      tally_.AddIfSet(Leak::kClock, in.U64());
      InspectTime(in.U64());
      return true;
    case perf::Feature::kClockId:
    case perf::Feature::kDirFormat:
      in.U64();
      return true;
    case perf::Feature::kCompressed:
      in.Skip(20);
      return true;
    case perf::Feature::kAuxtrace:  // Where the trace data is, but none of it.
      in.Skip(in.Count(in.U64(), 16) * 16);
      return true;
    case perf::Feature::kBpfProgInfo:
    case perf::Feature::kBpfBtf: {
      const uint32_t count = in.U32();
      tally_.Add(Leak::kKernelCode, count);
      if (count > 0) in.Rest();
      return true;
    }
    default:
      return InspectHardwareFeature(feature, in);
  }
}

bool Inspector::InspectHardwareFeature(perf::Feature feature, Cursor& in) {
  switch (feature) {
    case perf::Feature::kNrCpus:
      cpus_ = in.U32();
      in.U32();
      return true;
    case perf::Feature::kTotalMem:
      tally_.AddIfSet(Leak::kHost, in.U64());
      return true;
    case perf::Feature::kCpuTopology:
      SkipFeatureList({kString}, in);
      SkipFeatureList({kString}, in);
      // Later versions of perf added each CPU's core and socket, and then the dies.
      if (in.left() >= 8) in.Skip(8ULL * cpus_);
      if (in.left() >= 8) {
        SkipFeatureList({kString}, in);
        in.Skip(4ULL * cpus_);
      }
      return true;
    case perf::Feature::kNumaTopology:
      SkipFeatureList({kU32, kU64, kU64, kString}, in);
      tally_.Add(Leak::kHost);
      return true;
    case perf::Feature::kPmuMappings:
      SkipFeatureList({kU32, kString}, in);
      return true;
    case perf::Feature::kCache:
      in.U32();
      SkipFeatureList({kU32, kU32, kU32, kU32, kString, kString, kString}, in);
      return true;
    case perf::Feature::kMemTopology:
      in.Skip(16);
      for (uint64_t left = in.Count(in.U64(), 24); left > 0; --left) {
        in.Skip(16);
        const uint64_t bits = in.U64();
        in.TakeWords(bits / 64 + (bits % 64 != 0 ? 1 : 0));
      }
      tally_.Add(Leak::kHost);
      return true;
    case perf::Feature::kCpuPmuCaps:
    case perf::Feature::kHybridTopology:
      SkipFeatureList({kString, kString}, in);
      return true;
    case perf::Feature::kPmuCaps:
      for (uint64_t left = in.Count(in.U32(), 8); left > 0; --left) {
        SkipFeatureList({kString, kString}, in);
        FeatureString(in);
      }
      return true;
    case perf::Feature::kBranchStack:
    case perf::Feature::kStat:
      return true;
    default:
      return false;
  }
}

// Branch counters that one member of a group asks for are in the samples of all.
void Inspector::InspectGroups(Cursor& in) {
  const uint32_t count = in.U32();
  for (uint32_t i = 0; i < count && in.ok(); ++i) {
    FeatureString(in);
    const auto rest = std::span(events_).subspan(std::min<size_t>(in.U32(), events_.size()));
    const auto group = rest.first(std::min<size_t>(in.U32(), rest.size()));
    const auto counts = [](const AuditedEvent& event) { return event.attr.HasBranchCounters(); };
    if (i >= events_.size() || std::ranges::none_of(group, counts)) continue;
    for (AuditedEvent& event : group) event.attr.group_counts_branches = true;
  }
}

void Inspector::InspectEventDescriptions(Cursor& in) {
  const uint32_t count = in.U32();
  const uint32_t attr_size = in.U32();
  for (uint64_t i = 0, end = in.Count(count, attr_size + 8ULL); i < end && in.ok(); ++i) {
    InspectAttr(in.Take(attr_size));
    const uint32_t ids = in.U32();
    const std::string_view name = FeatureString(in);
    in.TakeWords(ids);
    InspectEventName(name);
    if (i < events_.size()) events_[i].name = name;
  }
}

bool Inspector::InspectTracingData(Bytes bytes) {
  Result<perf::TracingData> parsed = perf::ParseTracingData(bytes);
  if (!parsed) return false;
  tracing_ = *std::move(parsed);
  tally_.Add(Leak::kKernelTables, tracing_.kallsyms.size() + tracing_.printk_formats.size() +
                                      tracing_.process_names.size());
  // Whatever the section holds beyond its parsed fields makes it longer than they are.
  const auto nonzero = [](Bytes text) {
    return text.size() - std::count(text.begin(), text.end(), 0);
  };
  const size_t explained = nonzero(perf::WriteTracingData(tracing_));
  tally_.Add(Leak::kPadding, std::max<size_t>(nonzero(bytes), explained) - explained);
  return true;
}

}  // namespace unwindfs::audit
