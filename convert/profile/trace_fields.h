// Reads the fields of a tracepoint's payload. Whatever lies beyond the payload reads as zero.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/tracing_data.h"

namespace unwindfs::profile {

enum class FieldShape {
  kNumber,
  kString,
  kArray,  // Of FieldLayout::count numbers.
  kBytes,  // Of a length that each sample gives.
};

struct FieldLayout {
  perf::TraceField field;
  FieldShape shape = FieldShape::kNumber;
  uint32_t count = 1;
  uint32_t number_size = 0;
  bool is_hex = false;  // A pointer, or an unsigned long, which often is one.

  Bytes BytesIn(Bytes payload) const;
  Bytes FromStartIn(Bytes payload) const;  // From its first byte to the payload's end.
  std::string_view StringIn(Bytes payload) const;
  // Sign-extended if the field is signed.
  uint64_t NumberIn(Bytes payload, uint32_t index = 0) const;
};

// For each event, the fields of its payload; none unless it is a tracepoint that records one.
Result<std::vector<std::vector<FieldLayout>>> TraceFieldsOf(const perf::Metadata& metadata);

}  // namespace unwindfs::profile
