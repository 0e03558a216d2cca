#include "convert/unwind/rule_table.h"

#include <utility>

namespace unwindfs {
namespace {

const Rule& RuleWithoutBinary(const MappedFile& file, BinaryStatus status, const Machine& machine) {
  if (file.kind == FileKind::kAnonymous || IsJitDumpFile(file.identity)) {
    return PlainRule<RuleKind::kFramePointer>();
  }
  if (file.kind == FileKind::kVdso && &machine == &kI386) return PlainRule<RuleKind::kCompatVdso>();
  return status == BinaryStatus::kNotNeeded ? PlainRule<RuleKind::kNoUnwindInfo>()
                                            : PlainRule<RuleKind::kNoBinary>();
}

}  // namespace

RuleTable::RuleTable(Binary& binary, const MappedFile& file, const Machine& machine)
    : slots_(8), mask_(slots_.size() - 1) {
  if (binary.elf() != nullptr && binary.elf()->machine() == machine.elf_machine) {
    elf_ = binary.elf();
    reader_ = &binary.NewReader();
  } else {
    only_rule_ = &RuleWithoutBinary(file, binary.verdict().status, machine);
  }
}

const Rule& RuleTable::Add(FileOffset offset) {
  if (reader_ == nullptr) return *only_rule_;
  if (++used_ * 2 > slots_.size()) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.rule != nullptr) Insert(slot);
    }
  }
  const Rule& rule = reader_->RuleAt(offset);
  Insert({offset, &rule});
  return rule;
}

void RuleTable::Insert(const Slot& slot) {
  size_t index = Home(slot.offset);
  while (slots_[index].rule != nullptr) index = (index + 1) & mask_;
  slots_[index] = slot;
}

}  // namespace unwindfs
