#include "convert/profile/trace_fields.h"

#include <algorithm>
#include <bit>

namespace unwindfs::profile {
namespace {

Bytes SliceOf(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset >= bytes.size()) return {};
  return bytes.subspan(offset, std::min(size, bytes.size() - offset));
}

uint64_t LittleEndian(Bytes bytes) {
  uint64_t value = 0;
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

FieldLayout LayoutOf(const perf::TraceField& field) {
  const auto type_has = [&](std::string_view word) {
    return field.type.find(word) != std::string::npos;
  };
  FieldLayout layout{.field = field, .number_size = field.size};
  layout.is_hex = !field.is_signed && (type_has("long") || type_has("*"));
  // libtraceevent takes an array of bytes for a string, and so perf's CTF has one.
  if (field.is_string || (field.array_length > 0 && (type_has("u8") || type_has("s8")))) {
    layout.shape = FieldShape::kString;
    return layout;
  }
  if (field.array_length > 0) {
    layout.shape = FieldShape::kArray;
    layout.count = field.array_length;
    layout.number_size = field.size / field.array_length;
  }
  if (field.is_dynamic || field.size > perf::kMaxRecordSize || layout.number_size > 8 ||
      !std::has_single_bit(layout.number_size)) {
    layout.shape = FieldShape::kBytes;
  }
  return layout;
}

}  // namespace

Bytes FieldLayout::BytesIn(Bytes payload) const {
  // A size of 0 is that of an array that runs to the end.
  const Bytes own = SliceOf(payload, field.offset, field.size != 0 ? field.size : payload.size());
  if (!field.is_dynamic) return own;
  return SliceOf(FromStartIn(payload), 0, (LittleEndian(own) >> 16) & 0xffff);
}

Bytes FieldLayout::FromStartIn(Bytes payload) const {
  const Bytes own = SliceOf(payload, field.offset, payload.size());
  if (!field.is_dynamic) return own;
  const uint64_t base = field.is_relative ? uint64_t{field.offset} + field.size : 0;
  return SliceOf(payload, base + (LittleEndian(own) & 0xffff), payload.size());
}

std::string_view FieldLayout::StringIn(Bytes payload) const {
  const std::string_view text = AsText(BytesIn(payload));
  return text.substr(0, text.find('\0'));
}

uint64_t FieldLayout::NumberIn(Bytes payload, uint32_t index) const {
  const uint64_t value =
      LittleEndian(SliceOf(payload, field.offset + uint64_t{index} * number_size, number_size));
  const unsigned unused_bits = 64 - 8 * number_size;
  return field.is_signed ? static_cast<int64_t>(value << unused_bits) >> unused_bits : value;
}

Result<std::vector<std::vector<FieldLayout>>> TraceFieldsOf(const perf::Metadata& metadata) {
  std::vector<std::vector<FieldLayout>> layouts(metadata.events.size());
  if (metadata.tracing_data.empty()) return layouts;
  const perf::TracingData data = TRY(perf::ParseTracingData(metadata.tracing_data));
  for (size_t event = 0; event < layouts.size(); ++event) {
    const perf::Attr& attr = metadata.events[event].attr;
    if (attr.type != perf::kTypeTracepoint || !attr.Samples(perf::kSampleRaw)) continue;
    if (const perf::TraceFormat* format = data.Find(attr.config)) {
      for (const perf::TraceField& field : format->fields)
        layouts[event].push_back(LayoutOf(field));
    }
  }
  return layouts;
}

}  // namespace unwindfs::profile
