#include "convert/symbols/plt_table.h"

#include <gelf.h>

#include <algorithm>
#include <utility>

#include "convert/base/demangle.h"

namespace unwindfs::symbols {
namespace {

// [endbr] [mov $index, %r11d | %ecx] [bnd] jmp *slot
std::optional<uint64_t> X86Slot(Bytes code, uint64_t address, bool is_64_bit, uint64_t got) {
  const std::string_view text = AsText(code);
  size_t at = text.starts_with("\xf3\x0f\x1e") ? 4 : 0;
  if (at < text.size() && text.substr(at).starts_with("\x41\xbb")) at += 6;
  if (at < code.size() && code[at] == 0xb9) at += 5;
  if (at < code.size() && code[at] == 0xf2) at += 1;
  if (at + 6 > code.size() || code[at] != 0xff) return std::nullopt;
  const int64_t operand = Load<int32_t>(&code[at + 2]);
  if (code[at + 1] == 0x25) {
    return is_64_bit ? address + at + 6 + operand : static_cast<uint32_t>(operand);
  }
  if (code[at + 1] == 0xa3 && !is_64_bit) return got + operand;  // Relative to %ebx.
  return std::nullopt;
}

// [bti c] adrp x16, page; ldr x17, [x16, offset]
std::optional<uint64_t> Aarch64Slot(Bytes code, uint64_t address) {
  for (size_t at = 0; at <= 4 && at + 8 <= code.size(); at += 4) {
    const auto adrp = Load<uint32_t>(&code[at]);
    const auto ldr = Load<uint32_t>(&code[at + 4]);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t pages = ((adrp >> 3) & 0x1ffffc) | ((adrp >> 29) & 3);
    const int64_t distance = int64_t{static_cast<int32_t>(pages << 11)} * 2;
    return ((address + at) & ~uint64_t{0xfff}) + distance + ((ldr >> 10) & 0xfff) * 8;
  }
  return std::nullopt;
}

}  // namespace

PltTable::PltTable(const binary::ElfFile& binary, const SymbolTable& symbols)
    : binary_(binary), symbols_(symbols) {
  GElf_Shdr header;
  for (const std::string_view name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    if (gelf_getshdr(binary.FindSection(name), &header) == nullptr) continue;
    const bool says_size = header.sh_entsize >= 8 && header.sh_entsize <= 32;
    sections_.push_back({header.sh_addr, header.sh_size, says_size ? header.sh_entsize : 16});
  }
  for (const std::string_view name : {".got", ".got.plt"}) {
    if (gelf_getshdr(binary.FindSection(name), &header) != nullptr) got_ = header.sh_addr;
  }
}

std::optional<uint64_t> PltTable::SlotOf(uint64_t stub, uint64_t size) const {
  Bytes code = binary_.BytesAt(ElfAddr{stub});
  code = code.first(std::min<size_t>(code.size(), size));
  if (binary_.machine() == EM_AARCH64) return Aarch64Slot(code, stub);
  if (binary_.machine() != EM_X86_64 && binary_.machine() != EM_386) return std::nullopt;
  return X86Slot(code, stub, binary_.machine() == EM_X86_64, got_);
}

void PltTable::ReadRelocations(Elf_Scn* section) {
  GElf_Shdr header;
  GElf_Shdr symbols_header{};
  if (gelf_getshdr(section, &header) == nullptr) return;
  if (header.sh_type != SHT_RELA && header.sh_type != SHT_REL) return;
  Elf_Data* data = elf_getdata(section, nullptr);
  Elf_Scn* symbols_section = elf_getscn(binary_.elf(), header.sh_link);
  gelf_getshdr(symbols_section, &symbols_header);
  Elf_Data* symbols = elf_getdata(symbols_section, nullptr);

  for (int index = 0;; ++index) {
    GElf_Rela relocation{};
    if (header.sh_type == SHT_RELA) {
      if (gelf_getrela(data, index, &relocation) == nullptr) break;
    } else {
      GElf_Rel plain;
      if (gelf_getrel(data, index, &plain) == nullptr) break;
      relocation = {plain.r_offset, plain.r_info, 0};
    }
    const uint32_t type = GELF_R_TYPE(relocation.r_info);
    GElf_Sym symbol;
    if (GELF_R_SYM(relocation.r_info) != 0) {
      if (gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol) == nullptr) continue;
      const char* name = elf_strptr(binary_.elf(), symbols_header.sh_link, symbol.st_name);
      if (name != nullptr) slots_[relocation.r_offset] = name;
    } else if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) {
      // The addend is the resolver, which bears the function's name.
      const ElfAddr resolver{static_cast<uint64_t>(relocation.r_addend)};
      if (const auto* entry = symbols_.Find(resolver)) slots_[relocation.r_offset] = entry->name;
    }
  }
}

std::optional<PltStub> PltTable::Find(ElfAddr address) {
  for (const Section& section : sections_) {
    const uint64_t offset = Raw(address) - section.start;
    if (offset >= section.size) continue;
    const uint64_t start = Raw(address) - offset % section.stub_size;
    const std::optional<uint64_t> slot = SlotOf(start, section.stub_size);
    if (!slot) return std::nullopt;
    if (!std::exchange(has_read_relocations_, true)) {
      for (Elf_Scn* next = nullptr; (next = elf_nextscn(binary_.elf(), next)) != nullptr;) {
        ReadRelocations(next);
      }
    }
    const auto found = slots_.find(*slot);
    if (found == slots_.end()) return std::nullopt;
    return PltStub{Demangle(found->second) + "@plt", start, section.stub_size};
  }
  return std::nullopt;
}

}  // namespace unwindfs::symbols
