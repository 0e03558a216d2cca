#include "convert/cfi/jit_frame.h"

#include <utility>

#include "convert/cfi/cfi_reader.h"
#include "convert/cfi/table_image.h"

namespace unwindfs::cfi {

std::optional<arch::Rule> JitFrameRule(const binary::JitDump::Code& code, uint64_t address,
                                       const arch::Machine& machine) {
  constexpr uint64_t kCodeAddress = 0x1000;  // Any will do: the table is relative.
  if (code.eh_frame.empty()) return std::nullopt;
  const auto file =
      binary::ElfFile::FromImage(TableImage({.machine = machine.elf_machine,
                                             .is_64_bit = machine.word_size == 8,
                                             .name = ".eh_frame",
                                             .address = kCodeAddress + AlignUp(code.size, 8),
                                             .bytes = code.eh_frame}),
                                 "jitdump");
  if (!file) return std::nullopt;
  std::optional<Row> row = CfiReader(*file, CfiReader::Section::kEhFrame)
                               .RowAt(ElfAddr{kCodeAddress + (address - code.start)});
  const bool is_usable = row && !row->rule.is_signal_frame &&
                         (row->rule.kind == arch::RuleKind::kOffsets ||
                          row->rule.kind == arch::RuleKind::kExpressions);
  return is_usable ? std::optional(std::move(row->rule)) : std::nullopt;
}

}  // namespace unwindfs::cfi
