// The string of the header features: a u32 size, then the text, padded with NULs to that size.
#pragma once

#include <string_view>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"

namespace unwindfs::perf {

inline std::string_view ParseFeatureString(Cursor& in) { return in.FixedString(in.U32()); }

// perf's process_cpu_topology counts on this very padding to tell where its section ends.
inline void WriteFeatureString(std::string_view text, ByteWriter& out) {
  const size_t size = AlignUp(text.size() + 1, 64);
  out.U32(static_cast<uint32_t>(size));
  out.FixedString(text, size);
}

}  // namespace unwindfs::perf
