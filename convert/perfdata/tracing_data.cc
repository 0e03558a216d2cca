// The section's layout, as trace-cmd defined it:
//
//   17 08 44 "tracing"  version\0  u8 big-endian  u8 sizeof(long)  u32 page size
//   "header_page\0" u64+text   "header_event\0" u64+text
//   u32 count, { u64+format }                          the events of the system "ftrace"
//   u32 count, { system\0  u32 count, { u64+format } }
//   u32+kallsyms   u32+printk formats   u64+process names (from version 0.6)
#include "convert/perfdata/tracing_data.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"

namespace unwindfs::perf {
namespace {

constexpr std::string_view kTracingMagic = "\x17\x08\x44tracing";
constexpr std::string_view kFtraceSystem = "ftrace";
constexpr std::string_view kPrintFormatLabel = "\nprint fmt: ";
constexpr std::string_view kVersionWithProcessNames = "0.6";

std::string_view TrimBlanks(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t");
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(" \t") - start + 1);
}

std::optional<uint32_t> DecimalOf(std::string_view text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The text between `label` and the next `end`. Empty if either is missing.
std::string_view LabelledText(std::string_view text, std::string_view label, char end) {
  const size_t start = text.find(label);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + label.size());
  const size_t size = text.find(end);
  return size == std::string_view::npos ? std::string_view() : TrimBlanks(text.substr(0, size));
}

// For an array whose length is an expression, as in "char comm[TASK_COMM_LEN]".
uint32_t TraceElementSize(std::string_view type, uint32_t long_size) {
  const auto says = [&](std::string_view word) {
    return type.find(word) != std::string_view::npos;
  };
  if (says("*")) return long_size;
  if (says("64") || says("long long")) return 8;
  if (says("long")) return long_size;
  if (says("16") || says("short")) return 2;
  if (says("32") || type.ends_with("int")) return 4;
  return 1;
}

// "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;". Old kernels have no "signed".
std::optional<TraceField> ParseTraceField(std::string_view line, uint32_t long_size) {
  std::string_view declaration = LabelledText(line, ":", ';');
  const std::optional<uint32_t> offset = DecimalOf(LabelledText(line, "offset:", ';'));
  const std::optional<uint32_t> size = DecimalOf(LabelledText(line, "size:", ';'));
  if (!offset || !size || *offset > UINT16_MAX || *size > UINT16_MAX) return std::nullopt;

  std::optional<std::string_view> length;
  if (const size_t open = declaration.rfind('[');
      declaration.ends_with(']') && open != std::string_view::npos) {
    length = declaration.substr(open + 1, declaration.size() - open - 2);
    declaration = TrimBlanks(declaration.substr(0, open));
  }
  const size_t type_end = declaration.find_last_of(" *]");
  if (type_end == std::string_view::npos || type_end + 1 == declaration.size()) return std::nullopt;

  TraceField field{.name = std::string(declaration.substr(type_end + 1)),
                   .type = std::string(TrimBlanks(declaration.substr(0, type_end + 1))),
                   .offset = *offset,
                   .size = *size,
                   .is_signed = LabelledText(line, "signed:", ';') == "1"};
  field.is_relative = field.type.starts_with("__rel_loc ");
  field.is_dynamic = field.is_relative || field.type.starts_with("__data_loc ");
  field.is_common = field.name.starts_with("common_");
  field.is_string = (length || field.is_dynamic) && field.type.find('*') == std::string::npos &&
                    (field.type.ends_with("char") || field.type.ends_with("char[]"));
  if (length && *size == 0) {
    field.type += "[]";  // A flexible array, which takes the rest of the payload.
  } else if (length) {
    const uint32_t fitting = std::max(1U, *size / TraceElementSize(field.type, long_size));
    field.array_length = std::clamp(DecimalOf(*length).value_or(fitting), 1U, *size);
  }
  return field;
}

Result<TraceFormat> ParseTraceFormat(Cursor& in, std::string_view system, uint32_t long_size) {
  const uint64_t offset = in.offset();
  std::string_view text = in.FixedString(in.U64());
  if (!in.ok()) return in.Fail("tracepoint format in TRACING_DATA");

  TraceFormat format{.system = std::string(system),
                     .name = std::string(LabelledText(text, "name:", '\n'))};
  const std::optional<uint32_t> id = DecimalOf(LabelledText(text, "\nID:", '\n'));
  if (!id || format.name.empty()) {
    return Fail("tracepoint format at {:#x} in TRACING_DATA has no name or ID", offset);
  }
  format.id = *id;
  if (const size_t label = text.find(kPrintFormatLabel); label != std::string_view::npos) {
    format.print_format = text.substr(label + kPrintFormatLabel.size());
    if (format.print_format.ends_with('\n')) format.print_format.pop_back();
    text = text.substr(0, label);
  }
  bool in_common_fields = true;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = TrimBlanks(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty() && !format.fields.empty()) in_common_fields = false;
    if (!line.starts_with("field")) continue;
    std::optional<TraceField> field = ParseTraceField(line, long_size);
    if (!field) {
      return Fail("tracepoint format at {:#x} in TRACING_DATA: field {} is malformed", offset,
                  format.fields.size() + 1);
    }
    // A probe may name an argument "common_x", and that must not be taken for a harmless field.
    in_common_fields = in_common_fields && field->is_common;
    field->is_common = in_common_fields;
    format.fields.push_back(*std::move(field));
  }
  return format;
}

Result<> ParseTraceSystem(Cursor& in, std::string_view system, TracingData& data) {
  for (uint64_t left = in.Count(in.U32(), 8); left > 0; --left) {
    data.formats.push_back(TRY(ParseTraceFormat(in, system, data.long_size)));
  }
  return {};
}

std::string TraceFormatText(const TraceFormat& format) {
  std::string common;
  std::string own;
  for (const TraceField& field : format.fields) {
    std::string_view type = field.type;
    std::string suffix = field.array_length > 0 ? fmt::format("[{}]", field.array_length) : "";
    if (field.size == 0 && type.ends_with("[]")) {
      type.remove_suffix(2);
      suffix = "[]";
    }
    (field.is_common ? common : own) +=
        fmt::format("\tfield:{} {}{};\toffset:{};\tsize:{};\tsigned:{:d};\n", type, field.name,
                    suffix, field.offset, field.size, field.is_signed);
  }
  return fmt::format("name: {}\nID: {}\nformat:\n{}\n{}{}{}\n", format.name, format.id, common, own,
                     kPrintFormatLabel, format.print_format);
}

void WriteLongTraceText(std::string_view text, ByteWriter& out) {
  out.U64(text.size());
  out.Append(AsBytes(text));
}

void WriteTraceSystem(const std::vector<const TraceFormat*>& formats, ByteWriter& out) {
  out.U32(formats.size());
  for (const TraceFormat* format : formats) WriteLongTraceText(TraceFormatText(*format), out);
}

}  // namespace

const TraceFormat* TracingData::Find(uint64_t id) const {
  const auto found = std::find_if(formats.begin(), formats.end(),
                                  [&](const TraceFormat& format) { return format.id == id; });
  return found == formats.end() ? nullptr : &*found;
}

Result<TracingData> ParseTracingData(Bytes bytes) {
  Cursor in(bytes);
  if (AsText(in.Take(kTracingMagic.size())) != kTracingMagic) {
    return Fail("TRACING_DATA does not start with its magic");
  }
  TracingData data{.version = std::string(in.CString())};
  const bool big_endian = in.U8() != 0;
  data.long_size = in.U8();
  data.page_size = in.U32();
  bool labelled = in.CString() == "header_page";
  data.header_page = in.FixedString(in.U64());
  labelled = in.CString() == "header_event" && labelled;
  data.header_event = in.FixedString(in.U64());
  if (big_endian) return Fail("TRACING_DATA has another byte order (big-endian)");
  if (!in.ok()) return in.Fail("TRACING_DATA");
  if (data.version.size() != 3 || !data.version.starts_with("0.") || !labelled ||
      (data.long_size != 4 && data.long_size != 8)) {
    return Fail("TRACING_DATA has an unknown version or a damaged header");
  }

  TRY(ParseTraceSystem(in, kFtraceSystem, data));
  for (uint64_t left = in.Count(in.U32(), 5); left > 0; --left) {
    TRY(ParseTraceSystem(in, in.CString(), data));
  }
  data.kallsyms = in.FixedString(in.U32());
  data.printk_formats = in.FixedString(in.U32());
  if (data.version >= kVersionWithProcessNames) data.process_names = in.FixedString(in.U64());
  if (!in.ok()) return in.Fail("TRACING_DATA");
  return data;
}

Blob WriteTracingData(const TracingData& data) {
  ByteWriter out;
  out.Append(AsBytes(kTracingMagic));
  out.CString(data.version);
  out.U8(0);
  out.U8(data.long_size);
  out.U32(data.page_size);
  out.CString("header_page");
  WriteLongTraceText(data.header_page, out);
  out.CString("header_event");
  WriteLongTraceText(data.header_event, out);

  std::map<std::string_view, std::vector<const TraceFormat*>> systems;
  for (const TraceFormat& format : data.formats) systems[format.system].push_back(&format);
  WriteTraceSystem(systems[kFtraceSystem], out);
  systems.erase(kFtraceSystem);
  out.U32(systems.size());
  for (const auto& [system, formats] : systems) {
    out.CString(system);
    WriteTraceSystem(formats, out);
  }

  for (const std::string* text : {&data.kallsyms, &data.printk_formats}) {
    out.U32(text->size());
    out.Append(AsBytes(*text));
  }
  if (data.version >= kVersionWithProcessNames) WriteLongTraceText(data.process_names, out);
  return out.ToBlob();
}

}  // namespace unwindfs::perf
