#include "convert/cfi/aarch64_frames.h"

#include <dwarf.h>

#include "convert/cfi/known_code.h"

namespace unwindfs::cfi {
namespace {

constexpr int kLongestFrameSetup = 24;  // Instructions.

class Instruction {
 public:
  // Outside the file it is a branch, which ends any search.
  Instruction(const binary::ElfFile& file, uint64_t address) {
    const Bytes code = file.BytesAt(ElfAddr{address});
    bits_ = code.size() >= 4 ? Load<uint32_t>(code.data()) : 0x14000000;
  }

  // Also true of system instructions, and of the zeros that pad a function.
  bool may_branch() const { return (bits_ & 0x1c000000) == 0x14000000 || bits_ >> 16 == 0; }
  bool is_return() const { return bits_ == 0xd65f03c0 || (bits_ & ~0x400U) == 0xd65f0bff; }
  bool is_authentication() const { return (bits_ & ~0x40U) == 0xd50323bf; }
  bool sets_frame_pointer() const { return (bits_ & 0xff8003ff) == 0x910003fd; }  // add x29, sp, #N

  // ldp or ldr of 64-bit registers, from the stack pointer.
  bool loads_pair() const { return (bits_ & 0xfe4003e0) == 0xa84003e0; }
  bool pops_one() const { return (bits_ & 0xffe00fe0) == 0xf84007e0; }
  bool loads_vector_pair() const { return (bits_ & 0xfe4003e0) == 0x6c4003e0; }
  bool adjusts_sp() const { return (bits_ & 0xbf8003ff) == 0x910003ff; }  // add or sub sp, sp, #N
  uint8_t first_register() const { return Field(0, 5); }
  uint8_t second_register() const { return Field(10, 5); }
  // From the stack pointer as it was, for the pair.
  int64_t load_offset() const { return Field(23, 2) == 1 ? 0 : SignedField(15, 7) * 8; }

  int64_t sp_change() const {
    if (adjusts_sp()) {
      const int64_t size = int64_t{Field(10, 12)} << (12 * Field(22, 1));
      return Field(30, 1) != 0 ? -size : size;
    }
    if (Field(5, 5) != arch::kArm64.sp) return 0;
    const uint32_t pair = bits_ & 0xfe800000;  // The forms that write the address back.
    if (pair == 0xa8800000 || pair == 0x6c800000) return SignedField(15, 7) * 8;
    const uint32_t single = bits_ & 0xffa00400;
    return single == 0xf8000400 || single == 0xfc000400 ? SignedField(12, 9) : 0;
  }

 private:
  uint32_t Field(int low, int size) const { return bits_ >> low & ((1U << size) - 1); }
  int64_t SignedField(int low, int size) const {
    return int64_t{Field(low, size)} - (int64_t{Field(low + size - 1, 1)} << size);
  }

  uint32_t bits_;
};

void LoadFromStack(Rule& rule, uint8_t number, int64_t offset) {
  if (number == arch::kArm64.sp) return;  // Here it names the zero register.
  const Expression slot = {{DW_OP_bregx, arch::kArm64.sp, static_cast<uint64_t>(offset)}};
  if (number == arch::kArm64.return_column) {
    rule.recoveries.front() = {.target = Recovery::kReturnAddress, .expression = slot};
  } else {
    rule.recoveries.push_back({.target = number, .expression = slot});
  }
}

}  // namespace

std::optional<Rule> Aarch64EpilogueRule(const binary::ElfFile& file, ElfAddr address) {
  Rule rule = EntryRule(arch::kArm64);
  int64_t popped = 0;
  for (int count = 0; count < kLongestFrameSetup; ++count) {
    const Instruction next(file, Raw(address) + 4 * count);
    if (next.is_return()) {
      rule.cfa.front().offset = popped;
      return rule;
    }
    if (next.pops_one()) {
      LoadFromStack(rule, next.first_register(), popped);
    } else if (next.loads_pair()) {
      LoadFromStack(rule, next.first_register(), popped + next.load_offset());
      LoadFromStack(rule, next.second_register(), popped + next.load_offset() + 8);
    } else if (!next.loads_vector_pair() && !next.adjusts_sp() && !next.is_authentication()) {
      break;
    }
    popped += next.sp_change();
  }
  return std::nullopt;
}

std::optional<Rule> Aarch64PrologueRule(const binary::ElfFile& file, ElfAddr address,
                                        const Rule& stated) {
  Rule rule = EntryRule(arch::kArm64);
  if (stated != rule) return std::nullopt;
  int64_t pushed = 0;
  for (int count = 1; count <= kLongestFrameSetup; ++count) {
    const Instruction earlier(file, Raw(address) - 4 * count);
    if (earlier.may_branch()) break;
    if (earlier.sp_change() > 0) return std::nullopt;  // An epilogue, which the CFI does describe.
    pushed -= earlier.sp_change();
    if (earlier.sets_frame_pointer()) {
      rule.recoveries.push_back(
          {.target = arch::kArm64.fp, .expression = {{DW_OP_bregx, arch::kArm64.fp}}});
    }
  }
  rule.cfa.front().offset = pushed;
  return pushed > 0 ? std::optional(rule) : std::nullopt;
}

}  // namespace unwindfs::cfi
