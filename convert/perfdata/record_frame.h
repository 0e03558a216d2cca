// Writes the header and the padding around a record's fields.
#pragma once

#include <cstdint>
#include <string_view>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/format.h"

namespace unwindfs::perf {

// Returns where the record starts, for EndRecord.
inline size_t BeginRecord(RecordType type, uint16_t misc, ByteWriter& out) {
  const size_t start = out.size();
  out.U64(static_cast<uint64_t>(type) | uint64_t{misc} << 32);
  return start;
}

// The caller has made sure that the record fits.
inline void EndRecord(size_t start, ByteWriter& out) {
  const size_t size = AlignUp(out.size() - start, 8);
  CHECK(size <= kMaxRecordSize);
  out.Zeros(start + size - out.size());
  out.Patch(start + 6, static_cast<uint16_t>(size));
}

// The kernel writes no longer path than PATH_MAX, and perf copies them into buffers of that size.
inline constexpr size_t kMaxNameLength = 4095;

// A name inside a record: ended by NUL, and padded with more to a multiple of 8.
inline void WriteName(std::string_view name, ByteWriter& out) {
  name = name.substr(0, kMaxNameLength);
  out.FixedString(name, AlignUp(name.size() + 1, 8));
}

}  // namespace unwindfs::perf
