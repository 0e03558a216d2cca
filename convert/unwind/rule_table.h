// One thread's flat table of the rules of one mapped file, in front of the binary's shared ones.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/cfi/binary.h"
#include "convert/cfi/rule.h"

namespace unwindfs::unwind {

class RuleTable {
 public:
  RuleTable(cfi::Binary& binary, const process::MappedFile& file, const arch::Machine& machine);

  // Null when there is no binary for this machine.
  const binary::ElfFile* elf() const { return elf_; }

  const cfi::Rule& At(FileOffset offset) {
    for (size_t index = Home(offset);; index = (index + 1) & mask_) {
      const Slot& slot = slots_[index];
      if (slot.rule == nullptr) [[unlikely]] {
        return Add(offset);
      }
      if (slot.offset == offset) [[likely]] {
        return *slot.rule;
      }
    }
  }

 private:
  struct Slot {
    FileOffset offset{};
    const cfi::Rule* rule = nullptr;
  };

  size_t Home(FileOffset offset) const { return (Raw(offset) * 0x9e3779b97f4a7c15 >> 32) & mask_; }
  const cfi::Rule& Add(FileOffset offset);
  void Insert(const Slot& slot);

  std::vector<Slot> slots_;  // A power of two of them, at most half in use.
  size_t mask_;
  size_t used_ = 0;
  const binary::ElfFile* elf_ = nullptr;
  cfi::Binary::Reader* reader_ = nullptr;
  const cfi::Rule* only_rule_ = nullptr;  // For every address, when there is no reader.
};

}  // namespace unwindfs::unwind
