// The header features that describe the hardware. Nothing here needs their meaning, so each is
// read field by field and written out again, which leaves padding and unknown tails behind.
#pragma once

#include <optional>

#include "convert/base/cursor.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

// Nothing when the feature is not such a table. The caller checks `in`.
std::optional<Blob> ReencodeTable(Feature feature, Cursor& in, const Metadata& earlier);

}  // namespace unwindfs::perf
