#include "convert/perfdata/features.h"

#include <xxhash.h>

#include <algorithm>

#include "convert/perfdata/feature_string.h"
#include "convert/perfdata/feature_tables.h"
#include "convert/perfdata/limits.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::perf {
namespace {

constexpr uint32_t kClockDataVersion = 1;

bool IsText(Feature feature) {
  return feature == Feature::kHostname || feature == Feature::kOsRelease ||
         feature == Feature::kVersion || feature == Feature::kArch ||
         feature == Feature::kCpuDesc || feature == Feature::kCpuId;
}

// Stored digests depend on this set, so it does not grow when more features come to be read.
bool IsInChecksum(Feature feature) {
  return feature <= Feature::kPmuCaps && feature != Feature::kAuxtrace &&
         feature != Feature::kBpfProgInfo && feature != Feature::kBpfBtf;
}

// The attrs in EVENT_DESC are copies, and only the names are taken.
void ParseEventNames(Cursor& in, std::vector<Event>& events) {
  std::map<uint64_t, Event*> by_first_id;
  for (Event& event : events) {
    if (!event.ids.empty()) by_first_id.emplace(event.ids.front(), &event);
  }
  const uint32_t count = in.U32();
  const uint32_t attr_size = in.U32();
  for (uint32_t i = 0; i < count && in.ok(); ++i) {
    in.Skip(attr_size);
    const uint32_t id_count = in.U32();
    const std::string_view name = ParseFeatureString(in).substr(0, kMaxNameLength);
    const Words ids = in.TakeWords(id_count);
    const auto found = ids.empty() ? by_first_id.end() : by_first_id.find(ids[0]);
    if (found != by_first_id.end()) {
      found->second->name = name;
    } else if (count == events.size()) {
      events[i].name = name;
    }
  }
}

void WriteEventNames(const Metadata& metadata, ByteWriter& out) {
  const uint32_t attr_size = CommonAttrSize(metadata);
  out.U32(static_cast<uint32_t>(metadata.events.size()));
  out.U32(attr_size);
  for (const Event& event : metadata.events) {
    WriteAttr(event.attr, attr_size, out);
    out.U32(static_cast<uint32_t>(event.ids.size()));
    WriteFeatureString(event.name, out);
    out.Append(BytesOf<uint64_t>(event.ids));
  }
}

Result<> ParseBuildIds(Cursor& in, std::vector<BuildIdEntry>& entries) {
  while (in.left() > 0) {
    entries.push_back(TRY(ParseBuildIdRecord(in)));
    TRY(kBuildIdLimit.Check(entries.size()));
  }
  return {};
}

template <typename Write>
Blob Encoded(Write write) {
  ByteWriter out;
  write(out);
  return out.ToBlob();
}

}  // namespace

bool IsFeatureRead(Feature feature) {
  switch (feature) {
    case Feature::kAuxtrace:
    case Feature::kBpfProgInfo:
    case Feature::kBpfBtf:
      return false;
    default:
      return feature >= Feature::kTracingData && feature <= Feature::kPmuCaps;
  }
}

Result<> ParseFeature(Feature feature, Cursor in, Metadata& metadata) {
  if (feature == Feature::kStat) {
    return Fail("it holds counts from `perf stat record`, not samples from `perf record`");
  }
  // perf leaves a section empty when it has nothing to say.
  if (!IsFeatureRead(feature) || (in.left() == 0 && feature != Feature::kBranchStack)) {
    metadata.unread.push_back(feature);
    return {};
  }
  if (IsInChecksum(feature)) AddToChecksum(Cursor(in).Rest(), metadata);
  if (IsText(feature)) {
    metadata.texts[feature] = ParseFeatureString(in);
  } else if (feature == Feature::kTracingData) {
    const Bytes bytes = in.Rest();
    metadata.tracing_data.assign(bytes.begin(), bytes.end());
  } else if (feature == Feature::kBuildId) {
    TRY(ParseBuildIds(in, metadata.build_ids));
  } else if (feature == Feature::kEventDesc) {
    ParseEventNames(in, metadata.events);
  } else if (feature == Feature::kCmdline) {
    for (uint32_t count = in.U32(); count > 0 && in.ok(); --count) {
      metadata.cmdline.emplace_back(ParseFeatureString(in));
    }
  } else if (feature == Feature::kSampleTime) {
    metadata.first_sample_ns = in.U64();
    // Zero when perf did not read its samples back.
    const uint64_t last_ns = in.U64();
    if (last_ns != 0 && !IsDummyTime(last_ns)) metadata.last_sample_ns = last_ns;
  } else if (feature == Feature::kClockData && in.U32() == kClockDataVersion) {
    metadata.clock = {.clockid = in.U32(), .wall_ns = in.U64(), .clock_ns = in.U64()};
  } else if (std::optional<Blob> table = ReencodeTable(feature, in, metadata)) {
    metadata.tables[feature] = *std::move(table);
  } else {
    metadata.unread.push_back(feature);
  }
  if (!in.ok()) return in.Fail(fmt::format("header feature {}", static_cast<uint32_t>(feature)));
  return {};
}

void CopyFeature(Feature feature, const Metadata& from, Metadata& to) {
  if (from.texts.contains(feature)) to.texts[feature] = from.texts.at(feature);
  if (from.tables.contains(feature)) to.tables[feature] = from.tables.at(feature);
  if (feature == Feature::kTracingData) to.tracing_data = from.tracing_data;
  if (feature == Feature::kCmdline) to.cmdline = from.cmdline;
  if (feature == Feature::kClockData) to.clock = from.clock;
  if (feature != Feature::kEventDesc) return;
  for (size_t i = 0; i < from.events.size(); ++i) to.events[i].name = from.events[i].name;
}

std::map<Feature, Blob> EncodeFeatures(const Metadata& metadata) {
  std::map<Feature, Blob> features = metadata.tables;
  for (const auto& text : metadata.texts) {
    features[text.first] = Encoded([&](ByteWriter& out) { WriteFeatureString(text.second, out); });
  }
  if (!metadata.tracing_data.empty()) features[Feature::kTracingData] = metadata.tracing_data;
  if (!metadata.build_ids.empty()) {
    features[Feature::kBuildId] = Encoded([&](ByteWriter& out) {
      for (const BuildIdEntry& entry : metadata.build_ids) WriteBuildIdRecord(entry, out);
    });
  }
  // perf makes names up from the attrs when this is absent, but takes an empty one at its word.
  if (std::ranges::any_of(metadata.events, [](const Event& e) { return !e.name.empty(); })) {
    features[Feature::kEventDesc] =
        Encoded([&](ByteWriter& out) { WriteEventNames(metadata, out); });
  }
  if (!metadata.cmdline.empty()) {
    features[Feature::kCmdline] = Encoded([&](ByteWriter& out) {
      out.U32(static_cast<uint32_t>(metadata.cmdline.size()));
      for (const std::string& word : metadata.cmdline) WriteFeatureString(word, out);
    });
  }
  if (const std::optional<ClockData>& clock = metadata.clock) {
    features[Feature::kClockData] = Encoded([&](ByteWriter& out) {
      out.U32(kClockDataVersion);
      out.U32(clock->clockid);
      out.U64(clock->wall_ns);
      out.U64(clock->clock_ns);
    });
  }
  return features;
}

//   header | u32 pid | 20 bytes of id | u8 size of id | 3 reserved | path
Result<BuildIdEntry> ParseBuildIdRecord(Cursor& in) {
  in.Skip(4);
  const uint16_t misc = in.U16();
  const uint64_t size = std::max<uint64_t>(in.U16(), kRecordHeaderSize);
  const uint64_t offset = in.offset();
  Cursor body(in.Take(size - kRecordHeaderSize), offset);
  if (!in.ok()) return in.Fail("build id");

  BuildIdEntry entry{.mode = CpuModeOf(misc), .pid = body.U32()};
  const Bytes id = body.Take(BuildId::kMaxSize);
  const size_t id_size = body.U8();
  body.Skip(3);
  entry.id = BuildId((misc & kMiscBuildIdSize) != 0 ? id.first(std::min(id_size, id.size())) : id);
  entry.path = body.CString().substr(0, kMaxNameLength);
  if (!body.ok()) return body.Fail("build id");
  return entry;
}

void WriteBuildIdRecord(const BuildIdEntry& entry, ByteWriter& out) {
  const size_t start =
      BeginRecord(RecordType::kBuildId, static_cast<uint16_t>(entry.mode) | kMiscBuildIdSize, out);
  out.U32(entry.pid);
  out.FixedString(AsText(entry.id.bytes()), BuildId::kMaxSize);
  out.U32(static_cast<uint32_t>(entry.id.bytes().size()));
  WriteName(entry.path, out);
  EndRecord(start, out);
}

uint32_t CommonAttrSize(const Metadata& metadata) {
  uint32_t size = 0;
  for (const Event& event : metadata.events) size = std::max(size, ShortestAttrSize(event.attr));
  return size;
}

void AddToChecksum(Bytes bytes, Metadata& metadata) {
  metadata.checksum = XXH3_64bits_withSeed(bytes.data(), bytes.size(), metadata.checksum);
}

}  // namespace unwindfs::perf
