// Builds a small ELF file in code, with hand-written CFI, for any machine that can be unwound.
// File offsets equal addresses, and the code is at kTextStart.
//
//   std::string elf = ElfBuilder(kAmd64).Function(0x1000, 0x100, Cfi().CfaOffset(16)).Build();
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/arch/machine.h"

namespace unwindfs {

namespace arch {
extern const Machine kAmd64, kI386, kArm64;
}

// Call frame instructions. Offsets are in bytes. They start from the state at a function's entry.
class Cfi {
 public:
  Cfi& Advance(uint16_t bytes);
  Cfi& Cfa(unsigned reg, uint64_t offset);
  Cfi& CfaOffset(uint64_t offset);
  Cfi& CfaExpression(std::string_view expression);
  Cfi& SavedAt(unsigned reg, int64_t offset);
  Cfi& ValueIs(unsigned reg, int64_t offset);
  Cfi& InRegister(unsigned reg, unsigned other);
  Cfi& SavedAtExpression(unsigned reg, std::string_view expression);
  Cfi& ValueIsExpression(unsigned reg, std::string_view expression);
  Cfi& Undefined(unsigned reg);
  Cfi& Opcode(uint8_t code);  // One without operands.

  const std::string& bytes() const { return bytes_; }

 private:
  Cfi& Unsigned(uint64_t value);
  Cfi& Signed(int64_t value);
  Cfi& Block(std::string_view bytes);

  std::string bytes_;
};

struct FunctionOptions {
  bool is_signal_frame = false;
  bool in_debug_frame = false;
};

class ElfBuilder {
 public:
  static constexpr uint64_t kTextStart = 0x1000;
  static constexpr uint64_t kTextSize = 0x1000;
  static constexpr std::string_view kDefaultId = "00112233445566778899aabbccddeeff01234567";

  explicit ElfBuilder(const arch::Machine& machine = arch::kAmd64);

  ElfBuilder& Function(uint64_t start, uint64_t size, const Cfi& cfi = {},
                       const FunctionOptions& options = {});
  ElfBuilder& Code(uint64_t address, std::string_view bytes);  // The rest is zeros.
  ElfBuilder& Id(std::string_view hex);                        // Empty for none.
  ElfBuilder& Entry(uint64_t address);
  ElfBuilder& Link(std::string_view debug_file, uint32_t crc);
  ElfBuilder& AsDebugFile();  // As `objcopy --only-keep-debug` makes it.

  std::string Build() const;

 private:
  struct Section;
  std::vector<Section> Sections() const;
  template <typename FileHeader, typename ProgramHeader, typename SectionHeader>
  std::string BuildWith() const;

  arch::Machine machine_;
  std::string text_;
  std::string eh_frame_;
  std::string debug_frame_;
  std::string id_{kDefaultId};
  std::string link_;
  uint64_t entry_ = 0;
  bool is_debug_file_ = false;
};

}  // namespace unwindfs
