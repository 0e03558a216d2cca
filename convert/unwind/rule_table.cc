#include "convert/unwind/rule_table.h"

#include <utility>

namespace unwindfs::unwind {
namespace {

const cfi::Rule& RuleWithoutBinary(const process::MappedFile& file, BinaryStatus status,
                                   const arch::Machine& machine) {
  if (file.kind == process::FileKind::kAnonymous || binary::IsJitDumpFile(file.identity)) {
    return cfi::PlainRule<cfi::RuleKind::kFramePointer>();
  }
  if (file.kind == process::FileKind::kVdso && &machine == &arch::kI386)
    return cfi::PlainRule<cfi::RuleKind::kCompatVdso>();
  return status == BinaryStatus::kNotNeeded ? cfi::PlainRule<cfi::RuleKind::kNoUnwindInfo>()
                                            : cfi::PlainRule<cfi::RuleKind::kNoBinary>();
}

}  // namespace

RuleTable::RuleTable(cfi::Binary& binary, const process::MappedFile& file,
                     const arch::Machine& machine)
    : slots_(8), mask_(slots_.size() - 1) {
  if (binary.elf() != nullptr && binary.elf()->machine() == machine.elf_machine) {
    elf_ = binary.elf();
    reader_ = &binary.NewReader();
  } else {
    only_rule_ = &RuleWithoutBinary(file, binary.verdict().status, machine);
  }
}

const cfi::Rule& RuleTable::Add(FileOffset offset) {
  if (reader_ == nullptr) return *only_rule_;
  if (++used_ * 2 > slots_.size()) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.rule != nullptr) Insert(slot);
    }
  }
  const cfi::Rule& rule = reader_->RuleAt(offset);
  Insert({offset, &rule});
  return rule;
}

void RuleTable::Insert(const Slot& slot) {
  size_t index = Home(slot.offset);
  while (slots_[index].rule != nullptr) index = (index + 1) & mask_;
  slots_[index] = slot;
}

}  // namespace unwindfs::unwind
