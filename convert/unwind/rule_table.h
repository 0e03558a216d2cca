// One thread's flat table of the rules of one mapped file, in front of the binary's shared ones.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/binary/binary.h"
#include "convert/binary/rule.h"

namespace unwindfs {

class RuleTable {
 public:
  RuleTable(Binary& binary, const MappedFile& file, const Machine& machine);

  // Null when there is no binary for this machine.
  const ElfFile* elf() const { return elf_; }

  const Rule& At(FileOffset offset) {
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
    const Rule* rule = nullptr;
  };

  size_t Home(FileOffset offset) const { return (Raw(offset) * 0x9e3779b97f4a7c15 >> 32) & mask_; }
  const Rule& Add(FileOffset offset);
  void Insert(const Slot& slot);

  std::vector<Slot> slots_;  // A power of two of them, at most half in use.
  size_t mask_;
  size_t used_ = 0;
  const ElfFile* elf_ = nullptr;
  Binary::Reader* reader_ = nullptr;
  const Rule* only_rule_ = nullptr;  // For every address, when there is no reader.
};

}  // namespace unwindfs
