#include "convert/perfdata/pipe_header.h"

#include <algorithm>

#include "convert/perfdata/features.h"
#include "convert/perfdata/limits.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::perf {
namespace {

class PipeHeaderParser {
 public:
  explicit PipeHeaderParser(RecordStream& stream) : stream_(stream) {}

  enum Extent { kLeadingRecords, kWholeStream };

  Result<Metadata> Parse(Extent extent) && {
    Record record;
    while (TRY(stream_.Next(record))) {
      if (IsPipeHeaderRecord(record.type)) {
        TRY(Take(record));
      } else if (extent == kLeadingRecords) {
        stream_.PutBack(record);
        break;
      }
    }
    if (metadata_.events.empty()) return Metadata();
    // Features may name events, so they wait until all of those are known.
    for (const Pending& feature : features_) {
      TRY(ParseFeature(feature.feature, Cursor(feature.bytes, feature.offset), metadata_));
    }
    return std::move(metadata_);
  }

 private:
  struct Pending {
    Feature feature;
    Blob bytes;
    uint64_t offset;
  };

  Result<> Take(const Record& record) {
    Cursor in = record.Body();
    switch (record.type) {
      case RecordType::kAttr:
        AddToChecksum(record.bytes(), metadata_);
        TRY(AddEvent(in));
        return {};
      case RecordType::kFeature: {
        const auto feature = static_cast<Feature>(std::min<uint64_t>(in.U64(), UINT32_MAX));
        if (!in.ok()) return in.Fail("FEATURE record");
        const Bytes bytes = in.Rest();
        // An empty one that is past the writer's last feature only marks the end of them.
        if (bytes.empty() && !IsFeatureRead(feature)) return {};
        TRY(AddFeature({feature, {bytes.begin(), bytes.end()}, in.offset() - bytes.size()}));
        return {};
      }
      case RecordType::kTracingData: {
        const uint64_t offset = stream_.offset();
        TRY(AddFeature({Feature::kTracingData, TRY(stream_.TakeTrailer()), offset}));
        return {};
      }
      case RecordType::kEventUpdate:
        TRY(UpdateEvent(in));
        return {};
      default:
        return {};
    }
  }

  Result<> AddEvent(Cursor& in) {
    Event event{.attr = TRY(ParseAttr(in))};
    while (in.left() >= 8) event.ids.push_back(in.U64());
    TRY(kIdLimit.Check(id_count_ += event.ids.size()));
    metadata_.events.push_back(std::move(event));
    return kEventLimit.Check(metadata_.events.size());
  }

  Result<> AddFeature(Pending feature) {
    TRY(kFeatureSizeLimit.Check(feature_bytes_ += feature.bytes.size()));
    features_.push_back(std::move(feature));
    return kFeatureLimit.Check(features_.size());
  }

  Result<> UpdateEvent(Cursor& in) {
    if (in.U64() != kEventUpdateName) return {};
    const uint64_t id = in.U64();
    const std::string_view name = in.CString().substr(0, kMaxNameLength);
    if (!in.ok()) return in.Fail("EVENT_UPDATE record");
    AddToChecksum(AsBytes(name), metadata_);
    for (Event& event : metadata_.events) {
      if (!event.ids.empty() && event.ids.front() == id) event.name = name;
    }
    return {};
  }

  RecordStream& stream_;
  Metadata metadata_;
  std::vector<Pending> features_;
  uint64_t feature_bytes_ = 0;
  uint64_t id_count_ = 0;
};

}  // namespace

Result<Metadata> ReadPipeHeader(RecordStream& stream) {
  return PipeHeaderParser(stream).Parse(PipeHeaderParser::kLeadingRecords);
}

Result<Metadata> FindPipeHeader(RecordStream& stream) {
  return PipeHeaderParser(stream).Parse(PipeHeaderParser::kWholeStream);
}

bool IsPipeHeaderRecord(RecordType type) {
  return type == RecordType::kAttr || type == RecordType::kFeature ||
         type == RecordType::kTracingData || type == RecordType::kEventUpdate ||
         type == RecordType::kEventType;
}

}  // namespace unwindfs::perf
