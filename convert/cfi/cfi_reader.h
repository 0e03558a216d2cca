// Has libdw run a binary's CFI up to an address, and flattens the result. libdw caches inside its
// handles without locks, so each thread has a reader of its own over the same bytes.
#pragma once

#include <memory>
#include <optional>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/elf_file.h"

struct Dwarf;
struct Dwarf_CFI_s;

namespace unwindfs::cfi {

// A rule, which holds from the address that was asked about for this many bytes. libdw also says
// where a row starts, but says so wrongly after DW_CFA_restore_state.
struct Row {
  arch::Rule rule;
  uint64_t size = 1;
};

class CfiReader {
 public:
  enum class Section { kEhFrame, kDebugFrame };

  // Borrows `file`, whose machine must be supported. For kDebugFrame it is one that
  // ExtractDebugFrame made.
  CfiReader(const binary::ElfFile& file, Section section);
  CfiReader(const CfiReader&) = delete;
  CfiReader& operator=(const CfiReader&) = delete;
  ~CfiReader();

  // Nothing when no entry covers the address.
  std::optional<Row> RowAt(ElfAddr address);

 private:
  const arch::Machine& machine_;
  binary::ElfHandle elf_;
  Dwarf* dwarf_ = nullptr;
  Dwarf_CFI_s* cfi_ = nullptr;
};

}  // namespace unwindfs::cfi
