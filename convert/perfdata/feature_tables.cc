#include "convert/perfdata/feature_tables.h"

#include "convert/perfdata/feature_string.h"

namespace unwindfs::perf {
namespace {

// A table's layout is spelled with these functions, each of which copies one field.
using CopyField = void(Cursor& in, ByteWriter& out);

void U32(Cursor& in, ByteWriter& out) { out.U32(in.U32()); }
void U64(Cursor& in, ByteWriter& out) { out.U64(in.U64()); }
void String(Cursor& in, ByteWriter& out) { WriteFeatureString(ParseFeatureString(in), out); }

template <CopyField*... kFields>
void Repeat(uint64_t times, Cursor& in, [[maybe_unused]] ByteWriter& out) {
  for (; times > 0 && in.ok(); --times) (kFields(in, out), ...);
}

template <CopyField*... kFields>
void Fields(Cursor& in, ByteWriter& out) {
  Repeat<kFields...>(1, in, out);
}

// A u32 count, then the fields that many times.
template <CopyField*... kFields>
void List(Cursor& in, ByteWriter& out) {
  const uint32_t count = in.U32();
  out.U32(count);
  Repeat<kFields...>(count, in, out);
}

void CopyMemTopology(Cursor& in, ByteWriter& out) {
  Fields<U64, U64>(in, out);
  uint64_t nodes = in.U64();
  out.U64(nodes);
  for (; nodes > 0 && in.ok(); --nodes) {
    Fields<U64, U64>(in, out);
    const uint64_t bits = in.U64();
    out.U64(bits);
    Repeat<U64>(bits / 64 + (bits % 64 != 0 ? 1 : 0), in, out);
  }
}

// CPU_TOPOLOGY has grown twice. In a pipe, up to 7 bytes of padding may follow any of its forms.
void CopyCpuTopology(uint32_t cpus, Cursor& in, ByteWriter& out) {
  Fields<List<String>, List<String>>(in, out);
  if (in.left() < 8) return;
  Repeat<U32, U32>(cpus, in, out);
  if (in.left() < 8) return;
  List<String>(in, out);
  Repeat<U32>(cpus, in, out);
}

CopyField* TableLayout(Feature feature) {
  switch (feature) {
    case Feature::kBranchStack:
      return Fields<>;
    case Feature::kNrCpus:
      return Fields<U32, U32>;
    case Feature::kTotalMem:
    case Feature::kClockId:
      return U64;
    case Feature::kNumaTopology:
      return List<U32, U64, U64, String>;
    case Feature::kMemTopology:
      return CopyMemTopology;
    case Feature::kPmuMappings:
      return List<U32, String>;
    case Feature::kGroupDesc:
      return List<String, U32, U32>;
    case Feature::kCache:
      return Fields<U32, List<U32, U32, U32, U32, String, String, String>>;
    case Feature::kCpuPmuCaps:
    case Feature::kHybridTopology:
      return List<String, String>;
    case Feature::kPmuCaps:
      return List<List<String, String>, String>;
    default:
      return nullptr;
  }
}

}  // namespace

std::optional<Blob> ReencodeTable(Feature feature, Cursor& in, const Metadata& earlier) {
  ByteWriter out;
  const auto cpus = earlier.tables.find(Feature::kNrCpus);
  if (CopyField* const copy = TableLayout(feature)) {
    copy(in, out);
  } else if (feature == Feature::kCpuTopology && cpus != earlier.tables.end()) {
    CopyCpuTopology(Cursor(cpus->second).U32(), in, out);
  } else {
    return std::nullopt;
  }
  return out.ToBlob();
}

}  // namespace unwindfs::perf
