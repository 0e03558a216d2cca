// What an instruction does to the flow of control, the general registers and whole words of memory,
// in the same terms for every machine. Registers go by their DWARF numbers.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "convert/arch/code.h"

namespace unwindfs::arch {

inline constexpr uint8_t kNoRegister = 0xff;

enum class Flow : uint8_t {
  kStop,  // A trap, or bytes that are no instruction.
  kNext,
  kPadding,  // It does nothing, and may as well lie between functions.
  kSystemCall,
  kBranch,        // To the target, or to the next instruction.
  kJump,          // To the target.
  kTailJump,      // To another function, such as one whose address is in a slot of the GOT.
  kIndirectJump,  // To another function, or by a table to a part of this one.
  kCall,          // Of the target.
  kIndirectCall,
  kReturn,
};

struct Effect {
  enum class Kind : uint8_t {
    kSet,       // reg = base + offset + vectors. Without a base, that is a constant.
    kAdd,       // reg += base
    kSubtract,  // reg -= base
    kLoad,      // reg = *(base + offset)
    kStore,     // *(base + offset) = reg. Without a register, the word is some other value.
  };

  Kind kind = Kind::kSet;
  uint8_t reg = kNoRegister;
  uint8_t base = kNoRegister;
  int8_t vectors = 0;  // Of a size that only the sample tells: see ConstantRegister.
  int32_t offset = 0;
};

struct Instruction {
  Flow flow = Flow::kStop;
  uint8_t size = 0;
  uint8_t effect_count = 0;
  bool is_into_kernel = false;  // Of a call. Such a one returns, and needs no aligned stack.
  uint16_t popped_bytes = 0;    // Of the caller's arguments, by a return.
  uint32_t clobbered = 0;       // The registers that it changes in ways that no effect states.
  uint32_t addressing = 0;      // The registers through which it reads or writes memory.
  uint64_t target = 0;
  // They happen in order. Those of a call or a return leave out the return address.
  std::array<Effect, 3> all_effects{};

  std::span<const Effect> effects() const { return std::span(all_effects).first(effect_count); }
  void Add(const Effect& effect) { all_effects[effect_count++] = effect; }
  bool is_call() const { return flow == Flow::kCall || flow == Flow::kIndirectCall; }
  bool is_plain() const { return flow == Flow::kNext || flow == Flow::kPadding; }
};

// For one thread at a time.
class Decoder {
 public:
  virtual ~Decoder() = default;
  virtual Instruction Decode(const Code& code, uint64_t address) = 0;
};

}  // namespace unwindfs::arch
