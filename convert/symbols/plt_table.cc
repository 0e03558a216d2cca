#include "convert/symbols/plt_table.h"

#include <gelf.h>

#include <algorithm>
#include <utility>

#include "convert/base/demangle.h"

namespace unwindfs::symbols {

PltTable::PltTable(const binary::ElfFile& binary, const SymbolTable& symbols)
    : binary_(binary), symbols_(symbols), machine_(arch::MachineOf(binary.machine())) {
  if (machine_ == nullptr) return;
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
  return machine_->plt.slot_of(code, stub, got_);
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
    } else if (type == machine_->plt.irelative_relocation) {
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
