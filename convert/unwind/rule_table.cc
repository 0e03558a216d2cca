#include "convert/unwind/rule_table.h"

#include <utility>

namespace unwindfs::unwind {
namespace {

const arch::Rule& RuleWithoutBinary(const process::MappedFile& file, BinaryStatus status,
                                    const arch::Machine& machine) {
  // A file that is not ELF holds a runtime's own code, as .NET's precompiled libraries do.
  const bool is_other_format =
      file.kind == process::FileKind::kFile && status == BinaryStatus::kNotNeeded;
  if (file.kind == process::FileKind::kAnonymous || is_other_format ||
      binary::IsJitDumpFile(file.identity)) {
    return arch::PlainRule<arch::RuleKind::kFramePointer>();
  }
  if (file.kind == process::FileKind::kVdso && machine.known_code.compat_vdso_rule != nullptr)
    return arch::PlainRule<arch::RuleKind::kCompatVdso>();
  return status == BinaryStatus::kNotNeeded ? arch::PlainRule<arch::RuleKind::kNoUnwindInfo>()
                                            : arch::PlainRule<arch::RuleKind::kNoBinary>();
}

}  // namespace

RuleTable::RuleTable(cfi::BinaryRules& binary, const process::MappedFile& file,
                     const arch::Machine& machine)
    : slots_(8), mask_(slots_.size() - 1) {
  if (binary.elf() != nullptr && binary.elf()->machine() == machine.elf_machine) {
    reader_ = &binary.NewReader();
  } else {
    only_rule_ = &RuleWithoutBinary(file, binary.verdict().status, machine);
  }
}

const arch::Rule& RuleTable::Add(FileOffset offset) {
  if (reader_ == nullptr) return *only_rule_;
  if (++used_ * 2 > slots_.size()) {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.rule != nullptr) Insert(slot);
    }
  }
  const arch::Rule& rule = reader_->RuleAt(offset);
  Insert({offset, &rule});
  return rule;
}

const arch::Rule& RuleTable::AnalysedAt(FileOffset offset, bool is_exact) {
  if (reader_ == nullptr) return *only_rule_;
  const arch::Rule*& rule = analysed_[{offset, is_exact}];
  if (rule == nullptr) rule = &reader_->AnalysedRuleAt(offset, is_exact);
  return *rule;
}

std::optional<int64_t> RuleTable::FramePointerHeight(FileOffset offset, bool is_exact) {
  if (reader_ == nullptr) return std::nullopt;
  const auto [entry, is_new] = heights_.try_emplace({offset, is_exact});
  if (is_new) entry->second = reader_->FramePointerHeight(offset, is_exact);
  return entry->second;
}

void RuleTable::Insert(const Slot& slot) {
  size_t index = Home(slot.offset);
  while (slots_[index].rule != nullptr) index = (index + 1) & mask_;
  slots_[index] = slot;
}

}  // namespace unwindfs::unwind
