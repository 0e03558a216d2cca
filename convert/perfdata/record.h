// One record, located and timed but not yet parsed.
#pragma once

#include <cstdint>

#include "convert/base/cursor.h"
#include "convert/perfdata/format.h"

namespace unwindfs::perf {

struct Record {
  const uint8_t* data = nullptr;  // The header, then the body.
  uint64_t time_ns = 0;           // 0 when it has none.
  uint64_t offset = 0;            // In its file; for a compressed record, that of its chunk.
  // Of a sample: how many precede it in its file. Those with and without a stack count apart.
  uint32_t ordinal = 0;
  RecordType type{};
  uint16_t misc = 0;
  uint16_t size = 0;
  uint16_t event = 0;  // Index into Metadata::events.
  uint16_t part = 0;   // 0 for the main file, 1 + N for data.N of a directory.

  Bytes bytes() const { return {data, size}; }
  Cursor Body() const {
    return Cursor(bytes().subspan(kRecordHeaderSize), offset + kRecordHeaderSize);
  }
};

}  // namespace unwindfs::perf
