#include "convert/cfi/go_functions.h"

#include <dwarf.h>
#include <gelf.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "convert/base/cursor.h"

namespace unwindfs::cfi {
namespace {

constexpr uint32_t kGo118Magic = 0xfffffff0;
constexpr uint32_t kGo120Magic = 0xfffffff1;
constexpr uint8_t kGoTopFrameFlag = 1;
constexpr uint8_t kGoWritesSpFlag = 2;

Bytes TailOf(Bytes bytes, uint64_t offset) {
  return bytes.subspan(std::min<uint64_t>(offset, bytes.size()));
}

std::optional<uint64_t> ValueOfSymbol(const binary::ElfFile& file, std::string_view name) {
  Elf_Scn* section = file.FindSection(".symtab");
  GElf_Shdr header;
  if (section == nullptr || gelf_getshdr(section, &header) == nullptr) return std::nullopt;
  Elf_Data* data = elf_getdata(section, nullptr);
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
    const char* its_name = elf_strptr(file.elf(), header.sh_link, symbol.st_name);
    if (its_name != nullptr && its_name == name) return symbol.st_value;
  }
  return std::nullopt;
}

}  // namespace

// A C linker merges the table into another section, and leaves the address in its header to be
// relocated. So symbols come first.
GoFunctions::GoFunctions(const binary::ElfFile& binary, const binary::ElfFile& symbols)
    : machine_(arch::MachineOf(binary.machine())) {
  if (machine_ == nullptr || binary.FindSection(".go.buildinfo") == nullptr) return;
  const std::optional<uint64_t> table = ValueOfSymbol(symbols, "runtime.pclntab");
  ReadTable(table ? binary.BytesAt(ElfAddr{*table}) : binary.SectionBytes(".gopclntab"),
            ValueOfSymbol(symbols, "runtime.text").value_or(0));
}

// The header is a magic number, 4 bytes, and then words: the number of functions, that of files,
// the start of the code, and the offsets of five tables. The last of those has, for each function,
// the offsets of its code and of its record, and then the offset at which the code ends.
void GoFunctions::ReadTable(Bytes table, uint64_t text_start) {
  const size_t word_size = machine_->word_size;
  if (table.size() < 8 + 8 * word_size) return;
  const auto magic = Load<uint32_t>(table.data());
  if (magic != kGo118Magic && magic != kGo120Magic) return;
  const auto word = [&](size_t index) -> uint64_t {
    const uint8_t* at = table.data() + 8 + index * word_size;
    return word_size == 8 ? Load<uint64_t>(at) : Load<uint32_t>(at);
  };
  if (text_start == 0) text_start = word(2);
  const Bytes names = TailOf(table, word(3));
  const Bytes records = TailOf(table, word(7));
  const size_t flags_offset = magic == kGo118Magic ? 37 : 41;

  Cursor entries(records);
  uint32_t end = entries.U32();
  for (uint64_t left = word(0); left > 0; --left) {
    const uint32_t start = end;
    const Bytes record = TailOf(records, entries.U32());
    end = entries.U32();
    if (!entries.ok() || end < start || record.size() <= flags_offset) return;
    std::string_view name = AsText(TailOf(names, Load<uint32_t>(record.data() + 4))).substr(0, 32);
    name = name.substr(0, name.find('\0'));
    const auto add = [&](Kind kind) {
      functions_.push_back({text_start + start, end - start, kind});
    };
    if (name == "runtime.asyncPreempt" || name == "runtime.sigpanic") {
      add(Kind::kInjected);
    } else if ((record[flags_offset] & kGoTopFrameFlag) != 0 && name != "runtime.sigtramp") {
      add(Kind::kOutermost);  // Above sigtramp is the kernel's signal frame, which is sound.
    } else if ((record[flags_offset] & kGoWritesSpFlag) != 0) {
      add(Kind::kSwitchesStack);
    }
  }
}

arch::Rule GoFunctions::Correct(ElfAddr address, arch::Rule stated) const {
  const auto function =
      std::find_if(functions_.begin(), functions_.end(), [address](const Function& candidate) {
        return Raw(address) - candidate.start < candidate.size;
      });
  if (function == functions_.end()) return stated;
  if (function->kind == Kind::kOutermost) return {.kind = arch::RuleKind::kRoot};
  // With a link register, the handler also moves the stack pointer, and the CFI does not say so.
  if (function->kind == Kind::kSwitchesStack || machine_->has_link_register() ||
      stated.kind != arch::RuleKind::kOffsets) {
    return {.kind = arch::RuleKind::kBadUnwindInfo};
  }
  // The address is that of the interrupted instruction, which may be the first of its function.
  const auto from_base = [&stated](int64_t offset) {
    return arch::Expression{{DW_OP_bregx, stated.cfa_register, static_cast<uint64_t>(offset)}};
  };
  return {
      .kind = arch::RuleKind::kExpressions,
      .is_signal_frame = true,
      .cfa = from_base(stated.cfa_offset),
      .recoveries = {{.target = arch::Recovery::kReturnAddress,
                      .expression = from_base(int64_t{stated.cfa_offset} + stated.return_offset)}}};
}

}  // namespace unwindfs::cfi
