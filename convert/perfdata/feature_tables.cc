#include "convert/perfdata/feature_tables.h"

#include "convert/perfdata/feature_string.h"

namespace unwindfs::perf {
namespace {

// In a schema, 4 and 8 are integers of that size, s is a string, and [...] is a u32 count followed
// by that many of what the brackets hold.
std::optional<std::string_view> SchemaOf(Feature feature) {
  switch (feature) {
    case Feature::kBranchStack:
      return "";
    case Feature::kNrCpus:
      return "44";
    case Feature::kTotalMem:
    case Feature::kClockId:
      return "8";
    case Feature::kNumaTopology:
      return "[488s]";
    case Feature::kPmuMappings:
      return "[4s]";
    case Feature::kGroupDesc:
      return "[s44]";
    case Feature::kCache:
      return "4[4444sss]";
    case Feature::kCpuPmuCaps:
    case Feature::kHybridTopology:
      return "[ss]";
    case Feature::kPmuCaps:
      return "[[ss]s]";
    default:
      return std::nullopt;
  }
}

size_t ClosingBracket(std::string_view schema, size_t open) {
  for (int depth = 0;; ++open) {
    if (schema[open] == '[') ++depth;
    if (schema[open] == ']' && --depth == 0) return open;
  }
}

void CopyFields(std::string_view schema, uint64_t times, Cursor& in, ByteWriter& out) {
  for (; times > 0 && in.ok(); --times) {
    for (size_t i = 0; i < schema.size(); ++i) {
      if (schema[i] == '4') out.U32(in.U32());
      if (schema[i] == '8') out.U64(in.U64());
      if (schema[i] == 's') WriteFeatureString(ParseFeatureString(in), out);
      if (schema[i] != '[') continue;
      const uint32_t count = in.U32();
      const size_t close = ClosingBracket(schema, i);
      out.U32(count);
      CopyFields(schema.substr(i + 1, close - i - 1), count, in, out);
      i = close;
    }
  }
}

// It has grown twice. In a pipe, up to 7 bytes of padding may follow any of its forms.
void CopyCpuTopology(uint32_t cpus, Cursor& in, ByteWriter& out) {
  CopyFields("[s][s]", 1, in, out);
  if (in.left() < 8) return;
  CopyFields("44", cpus, in, out);
  if (in.left() < 8) return;
  CopyFields("[s]", 1, in, out);
  CopyFields("4", cpus, in, out);
}

void CopyMemTopology(Cursor& in, ByteWriter& out) {
  CopyFields("88", 1, in, out);
  uint64_t nodes = in.U64();
  out.U64(nodes);
  for (; nodes > 0 && in.ok(); --nodes) {
    CopyFields("88", 1, in, out);
    const uint64_t bits = in.U64();
    out.U64(bits);
    CopyFields("8", bits / 64 + (bits % 64 != 0 ? 1 : 0), in, out);
  }
}

}  // namespace

std::optional<Blob> ReencodeTable(Feature feature, Cursor& in, const Metadata& earlier) {
  ByteWriter out;
  const auto cpus = earlier.tables.find(Feature::kNrCpus);
  if (const auto schema = SchemaOf(feature)) {
    CopyFields(*schema, 1, in, out);
  } else if (feature == Feature::kCpuTopology && cpus != earlier.tables.end()) {
    CopyCpuTopology(Cursor(cpus->second).U32(), in, out);
  } else if (feature == Feature::kMemTopology) {
    CopyMemTopology(in, out);
  } else {
    return std::nullopt;
  }
  return out.ToBlob();
}

}  // namespace unwindfs::perf
