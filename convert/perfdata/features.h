// Header features, between their bytes and Metadata.
#pragma once

#include <map>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

// Whether ParseFeature looks at the feature's bytes. Those that it does not can be large.
bool IsFeatureRead(Feature feature);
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
