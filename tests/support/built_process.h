// A process made in code, for unwinding single samples: one binary, which is mapped so that its
// addresses are those of the ELF file, and some JIT code.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs {

struct BuiltSample {
  static constexpr uint64_t kSp = 0x7ffd'0000;

  uint64_t pc = 0;
  std::map<unsigned, uint64_t> registers;  // By DWARF number. The rest are 0, and sp is kSp.
  std::vector<uint64_t> stack;             // The machine's words.
  size_t max_frames = 1000;
};

struct BuiltChain {
  std::vector<uint64_t> frames;
  Stop stop = Stop::kReachedRoot;
  uint32_t jit_frames = 0;
  uint32_t analysed_frames = 0;
  uint32_t inferred_frames = 0;
  std::vector<uint16_t> reads;

  bool operator==(const BuiltChain&) const = default;
};

class BuiltProcess {
 public:
  static constexpr uint64_t kJit = 0x5'0000;   // Each of these is 0x1000 bytes long.
  static constexpr uint64_t kVdso = 0x6'0000;  // It has no image.

  // `elf` is from ElfBuilder, and has its default build id.
  BuiltProcess(const arch::Machine& machine, const std::string& elf);

  BuiltChain Unwind(const BuiltSample& sample);
  const process::AddressSpace& code() const { return code_; }

 private:
  arch::Machine machine_;
  std::vector<process::MappedFile> files_;
  process::AddressSpace code_;
  cfi::BinaryStore binaries_;
  unwind::Unwinder unwinder_;
};

}  // namespace unwindfs
