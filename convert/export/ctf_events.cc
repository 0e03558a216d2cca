#include "convert/export/ctf_events.h"

#include <linux/perf_event.h>

#include <array>
#include <cctype>
#include <set>

#include "convert/base/text.h"
#include "convert/perfdata/sideband.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {
namespace {

struct CtfSampleField {
  uint64_t sample_bits;
  std::string_view type;
  std::string_view name;
  uint64_t (*value)(const perf::Sample&);
};

constexpr std::array<CtfSampleField, 9> kCtfSampleFields = {{
    {perf::kSampleIp, "x64", "perf_ip", [](const perf::Sample& s) { return s.ip; }},
    {perf::kSampleTid, "s32", "perf_tid", [](const perf::Sample& s) { return uint64_t{s.tid}; }},
    {perf::kSampleTid, "s32", "perf_pid", [](const perf::Sample& s) { return uint64_t{s.pid}; }},
    {perf::kSampleId | perf::kSampleIdentifier, "u64", "perf_id",
     [](const perf::Sample& s) { return s.id; }},
    {perf::kSampleStreamId, "u64", "perf_stream_id",
     [](const perf::Sample& s) { return s.stream_id; }},
    {perf::kSamplePeriod, "u64", "perf_period", [](const perf::Sample& s) { return s.period; }},
    {perf::kSampleWeight, "u64", "perf_weight", [](const perf::Sample& s) { return s.weight; }},
    {perf::kSampleDataSrc, "u64", "perf_data_src",
     [](const perf::Sample& s) { return s.data_src; }},
    {perf::kSampleTransaction, "u64", "perf_transaction",
     [](const perf::Sample& s) { return s.transaction; }},
}};

// Their ids follow those of the recording's events, in this order.
enum CtfOther : uint32_t { kCtfComm, kCtfExit, kCtfFork, kCtfMmap, kCtfMmap2 };
constexpr std::string_view kCtfTaskFields = "u32 pid; u32 ppid; u32 tid; u32 ptid; u64 time;";
constexpr std::string_view kCtfMmapFields = "u32 pid; u32 tid; x64 start; string filename;";
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kCtfOthers = {{
    {"perf_comm", "u32 pid; u32 tid; string comm;"},
    {"perf_exit", kCtfTaskFields},
    {"perf_fork", kCtfTaskFields},
    {"perf_mmap", kCtfMmapFields},
    {"perf_mmap2", kCtfMmapFields},
}};

bool IsBpfOutput(const perf::Attr& attr) {
  return attr.type == perf::kTypeSoftware && attr.config == PERF_COUNT_SW_BPF_OUTPUT;
}

std::string_view CtfNumberType(const profile::FieldLayout& layout) {
  if (layout.is_hex) return "x64";
  if (layout.field.is_signed) return layout.number_size == 8 ? "s64" : "s32";
  return layout.number_size == 8 ? "u64" : "u32";
}

void PutCtfNumber(std::string_view type, uint64_t value, ByteWriter& out) {
  if (type.ends_with("64")) return out.U64(value);
  out.U32(static_cast<uint32_t>(value));
}

// Like perf, it escapes every byte that is not printable ASCII.
void PutCtfString(std::string_view text, ByteWriter& out) {
  for (const char c : text) {
    if (c >= 0x20 && c < 0x7f) {
      out.U8(c);
    } else {
      out.Append(AsBytes(fmt::format("\\x{:02x}", static_cast<uint8_t>(c))));
    }
  }
  out.U8(0);
}

// A field's name may be a keyword, a type's name or another field's. Readers drop a leading
// underscore, which is there to tell it from the first two.
std::string CtfIdentifier(std::string name, std::set<std::string>& used) {
  for (char& c : name) {
    if (std::isalnum(static_cast<uint8_t>(c)) == 0) c = '_';
  }
  if (name.starts_with('_')) name.erase(0, 1);
  if (name.empty()) name = "field";
  std::string unique = name;
  for (int copy = 1; !used.insert(unique).second; ++copy) {
    unique = fmt::format("{}_dupl_{}", name, copy);
  }
  return "_" + unique;
}

}  // namespace

std::string CtfLiteral(std::string_view text) {
  std::string literal = "\"";
  for (const char c : EscapedText(text)) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

std::string CtfEvents::SampleDeclarations(size_t event) const {
  const perf::Attr& attr = metadata_->events[event].attr;
  std::string text;
  std::set<std::string> used = {"perf_callchain_size", "perf_callchain"};
  for (const CtfSampleField& field : kCtfSampleFields) {
    if (!attr.Samples(field.sample_bits)) continue;
    text += fmt::format("{} {}; ", field.type, field.name);
    used.emplace(field.name);
  }
  if (attr.Samples(perf::kSampleCallchain)) {
    text += "u32 perf_callchain_size; x64 perf_callchain[perf_callchain_size]; ";
  }
  for (const profile::FieldLayout& layout : fields_[event]) {
    const std::string name = CtfIdentifier(layout.field.name, used);
    if (layout.shape == profile::FieldShape::kString) {
      text += fmt::format("string {}; ", name);
    } else if (layout.shape == profile::FieldShape::kBytes) {
      const std::string length = CtfIdentifier(layout.field.name + "_len", used);
      text += fmt::format("u32 {0}; x8 {1}[{0}]; ", length, name);
    } else if (layout.shape == profile::FieldShape::kArray) {
      text += fmt::format("{} {}[{}]; ", CtfNumberType(layout), name, layout.count);
    } else {
      text += fmt::format("{} {}; ", CtfNumberType(layout), name);
    }
  }
  if (IsBpfOutput(attr)) text += "u32 raw_len; x32 raw_data[raw_len]; ";
  if (!text.empty()) text.pop_back();
  return text;
}

std::string CtfEvents::Declarations() const {
  std::string text;
  size_t id = 0;
  const auto declare = [&](std::string_view name, std::string_view fields) {
    text += fmt::format(
        "\nevent {{\n\tid = {};\n\tname = {};\n\tstream_id = 0;\n\tfields := struct {{ {} "
        "}};\n}};\n",
        id++, CtfLiteral(name), fields);
  };
  for (size_t event = 0; event < fields_.size(); ++event) {
    declare(profile::EventName(metadata_->events[event]), SampleDeclarations(event));
  }
  for (const auto& [name, fields] : kCtfOthers) declare(name, fields);
  return text;
}

void CtfEvents::EncodeSample(size_t event, const perf::Sample& sample, ByteWriter& out) const {
  const perf::Attr& attr = metadata_->events[event].attr;
  for (const CtfSampleField& field : kCtfSampleFields) {
    if (attr.Samples(field.sample_bits)) PutCtfNumber(field.type, field.value(sample), out);
  }
  if (attr.Samples(perf::kSampleCallchain)) {
    out.U32(sample.callchain.size());
    out.Append(sample.callchain.bytes());
  }
  for (const profile::FieldLayout& layout : fields_[event]) {
    if (layout.shape == profile::FieldShape::kString) {
      // perf reads up to a NUL, whatever the field's length.
      const std::string_view text = AsText(layout.FromStartIn(sample.raw));
      PutCtfString(text.substr(0, text.find('\0')), out);
    } else if (layout.shape == profile::FieldShape::kBytes) {
      out.U32(layout.BytesIn(sample.raw).size());
      out.Append(layout.BytesIn(sample.raw));
    } else {
      for (uint32_t index = 0; index < layout.count; ++index) {
        PutCtfNumber(CtfNumberType(layout), layout.NumberIn(sample.raw, index), out);
      }
    }
  }
  if (IsBpfOutput(attr)) {
    out.U32(sample.raw.size() / 4);
    out.Append(sample.raw.first(sample.raw.size() / 4 * 4));
  }
}

Result<std::optional<uint32_t>> CtfEvents::EncodeOther(const perf::Record& record,
                                                       const perf::Attr& attr,
                                                       ByteWriter& out) const {
  const auto first_id = static_cast<uint32_t>(fields_.size());
  switch (record.type) {
    case perf::RecordType::kComm: {
      const perf::Comm comm = TRY(perf::ParseComm(record, attr));
      out.U32(comm.pid);
      out.U32(comm.tid);
      PutCtfString(comm.name, out);
      return first_id + kCtfComm;
    }
    case perf::RecordType::kExit:
    case perf::RecordType::kFork: {
      const perf::Task task = TRY(perf::ParseTask(record, attr));
      for (const uint32_t id : {task.pid, task.ppid, task.tid, task.ptid}) out.U32(id);
      out.U64(task.time_ns);
      return first_id + (record.type == perf::RecordType::kExit ? kCtfExit : kCtfFork);
    }
    case perf::RecordType::kMmap:
    case perf::RecordType::kMmap2: {
      const perf::Mmap mmap = TRY(perf::ParseMmap(record, attr));
      out.U32(mmap.pid);
      out.U32(mmap.tid);
      out.U64(mmap.start);
      PutCtfString(mmap.path, out);
      return first_id + (record.type == perf::RecordType::kMmap ? kCtfMmap : kCtfMmap2);
    }
    default:
      return std::nullopt;
  }
}

}  // namespace unwindfs::exports
