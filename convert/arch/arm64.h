// What the files that describe aarch64 share.
#pragma once

#include <cstdint>
#include <memory>

#include "convert/arch/instruction.h"
#include "convert/arch/machine.h"

namespace unwindfs::arch::arm64 {

inline constexpr uint8_t kFp = 29;
inline constexpr uint8_t kLr = 30;
inline constexpr uint8_t kSp = 31;

// An instruction as it is encoded, for the questions that need no disassembler.
class Word {
 public:
  // Outside the code, this is a branch, which ends any search.
  Word(const Code& code, uint64_t address) {
    const Bytes bytes = code.At(address);
    bits_ = bytes.size() >= 4 ? Load<uint32_t>(bytes.data()) : 0x14000000;
  }

  bool is(uint32_t bits, uint32_t mask = UINT32_MAX) const { return (bits_ & mask) == bits; }
  uint32_t Field(int low, int size) const { return bits_ >> low & ((1U << size) - 1); }
  int32_t SignedField(int low, int size) const {
    return static_cast<int32_t>(bits_ << (32 - low - size)) >> (32 - size);
  }

  // Also true of system instructions other than hints, and of the zeros that pad a function.
  bool may_branch() const {
    return (is(0x14000000, 0x1c000000) && !is(0xd503201f, 0xfffff01f)) || bits_ >> 16 == 0;
  }
  // Each of these three is true with or without authentication.
  bool is_indirect_jump() const { return is(0xd61f0000, 0xfefff000); }
  bool is_indirect_call() const { return is(0xd63f0000, 0xfefff000); }
  bool is_return() const { return is(0xd65f03c0) || is(0xd65f0bff, ~0x400U); }
  bool is_call() const { return is(0x94000000, 0xfc000000) || is_indirect_call(); }
  bool is_jump() const { return is(0x14000000, 0xfc000000) || is_indirect_jump(); }
  bool is_addvl() const { return is(0x04205000, 0xffe0f800); }
  // add or sub with sp as its result, a load or store that writes its address back to sp, or addvl.
  bool moves_sp() const {
    return is(0x9100001f, 0xbf80001f) || is(0x288003e0, 0x3a8003e0) || is(0x380007e0, 0x3b2007e0) ||
           (is_addvl() && Field(0, 5) == kSp);
  }

 private:
  uint32_t bits_;
};

std::unique_ptr<Decoder> NewDecoder(const Machine& machine);

}  // namespace unwindfs::arch::arm64
