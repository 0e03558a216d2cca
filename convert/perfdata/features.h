// Header features, between their bytes and Metadata.
#pragma once

#include <map>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

// Whether ParseFeature looks at the feature's bytes. Those that it does not can be large.
bool IsFeatureRead(Feature feature);
// Whether CopyFeature can carry the feature from one Metadata to another.
constexpr bool IsFeatureCopied(Feature feature) {
  switch (feature) {
    case Feature::kBuildId:
    case Feature::kSampleTime:
    case Feature::kAuxtrace:
    case Feature::kStat:
    case Feature::kBpfProgInfo:
    case Feature::kBpfBtf:
    case Feature::kCompressed:
    case Feature::kDirFormat:
      return false;
    default:
      return feature >= Feature::kTracingData && feature <= Feature::kPmuCaps;
  }
}
// Does nothing when `from` lacks the feature. Both must have the same number of events.
void CopyFeature(Feature feature, const Metadata& from, Metadata& to);
// The events must already be in `metadata`.
Result<> ParseFeature(Feature feature, Cursor in, Metadata& metadata);
std::map<Feature, Blob> EncodeFeatures(const Metadata& metadata);

// One BUILD_ID record, with its header. The feature of that name is a series of them.
Result<BuildIdEntry> ParseBuildIdRecord(Cursor& in);
void WriteBuildIdRecord(const BuildIdEntry& entry, ByteWriter& out);

// The one size that all of a file's attrs are written with.
uint32_t CommonAttrSize(const Metadata& metadata);
void AddToChecksum(Bytes bytes, Metadata& metadata);

}  // namespace unwindfs::perf
