#include "convert/perfdata/attr.h"

#include <algorithm>
#include <array>
#include <bit>

#include "convert/perfdata/limits.h"

namespace unwindfs::perf {
namespace {

constexpr std::array<uint32_t, 9> kAttrSizes = {64, 72, 80, 96, 104, 112, 120, 128, 136};
constexpr uint32_t kFullAttrSize = kAttrSizes.back();

Result<> RefuseUnknownBits(std::string_view field, uint64_t bits, uint64_t known, uint64_t offset) {
  if ((bits & ~known) == 0) return {};
  return Fail(
      "attr at {:#x}: unknown bit {} of {} changes how samples are laid out; "
      "record without it, or use a newer unwindfs",
      offset, std::countr_zero(bits & ~known), field);
}

Attr ParseFullAttr(Cursor in) {
  Attr attr;
  attr.type = in.U32();
  in.Skip(4);
  attr.config = in.U64();
  attr.sample_period = in.U64();
  attr.sample_type = in.U64();
  attr.read_format = in.U64();
  attr.flags = in.U64();
  attr.wakeup = in.U32();
  attr.bp_type = in.U32();
  attr.config1 = in.U64();
  attr.config2 = in.U64();
  attr.branch_sample_type = in.U64();
  attr.sample_regs_user = in.U64();
  attr.sample_stack_user = in.U32();
  attr.clockid = in.U32();
  attr.sample_regs_intr = in.U64();
  attr.aux_watermark = in.U32();
  attr.sample_max_stack = in.U16();
  in.Skip(2);
  attr.aux_sample_size = in.U32();
  in.Skip(4);
  attr.sig_data = in.U64();
  attr.config3 = in.U64();
  return attr;
}

void WriteFullAttr(const Attr& attr, uint32_t size, ByteWriter& out) {
  out.U32(attr.type);
  out.U32(size);
  out.U64(attr.config);
  out.U64(attr.sample_period);
  out.U64(attr.sample_type);
  out.U64(attr.read_format);
  out.U64(attr.flags);
  out.U32(attr.wakeup);
  out.U32(attr.bp_type);
  out.U64(attr.config1);
  out.U64(attr.config2);
  out.U64(attr.branch_sample_type);
  out.U64(attr.sample_regs_user);
  out.U32(attr.sample_stack_user);
  out.U32(attr.clockid);
  out.U64(attr.sample_regs_intr);
  out.U32(attr.aux_watermark);
  out.U16(attr.sample_max_stack);
  out.Zeros(2);
  out.U32(attr.aux_sample_size);
  out.Zeros(4);
  out.U64(attr.sig_data);
  out.U64(attr.config3);
}

}  // namespace

Result<Attr> ParseAttr(Cursor& in) {
  const uint64_t offset = in.offset();
  Cursor ahead = in;
  ahead.Skip(4);
  uint32_t size = ahead.U32();
  if (size == 0) size = kAttrSizes.front();  // The first perf did not set it.
  if (size < kAttrSizes.front()) return Fail("attr at {:#x}: only {} bytes long", offset, size);
  TRY(kAttrSizeLimit.Check(size));
  const Bytes bytes = in.Take(size);
  if (!in.ok()) return in.Fail("attr");

  std::array<uint8_t, kFullAttrSize> full{};
  std::ranges::copy(bytes.first(std::min(size, kFullAttrSize)), full.begin());
  const Attr attr = ParseFullAttr(Cursor(full));
  TRY(RefuseUnknownBits("sample_type", attr.sample_type, kSampleKnownBits, offset));
  TRY(RefuseUnknownBits("read_format", attr.read_format, kReadKnownBits, offset));
  if (attr.Samples(kSampleBranchStack)) {
    TRY(RefuseUnknownBits("branch_sample_type", attr.branch_sample_type, kBranchKnownBits, offset));
  }
  return attr;
}

uint32_t ShortestAttrSize(const Attr& attr) {
  ByteWriter full;
  WriteFullAttr(attr, 0, full);
  const size_t used = AsText(full.bytes()).find_last_not_of('\0') + 1;
  return *std::ranges::lower_bound(kAttrSizes, used);
}

void WriteAttr(const Attr& attr, uint32_t size, ByteWriter& out) {
  const size_t start = out.size();
  WriteFullAttr(attr, size, out);
  out.Truncate(start + size);
}

}  // namespace unwindfs::perf
