#include "convert/symbols/symbol_table.h"

#include <gelf.h>

#include <algorithm>
#include <tuple>

#include "convert/arch/machine.h"
#include "convert/base/demangle.h"

namespace unwindfs::symbols {
namespace {

// Which of two names for one address to show. The order is perf's (choose_best_symbol), so that
// the exports and `perf report` agree.
bool IsBetterAlias(const SymbolTable::Entry& a, const SymbolTable::Entry& b) {
  const auto kind = [](const SymbolTable::Entry& entry) {
    return std::tuple(entry.size == 0, entry.binding == STB_WEAK, entry.binding != STB_GLOBAL);
  };
  if (kind(a) != kind(b)) return kind(a) < kind(b);
  if (a.name == b.name) return false;
  const std::string a_name = Demangle(a.name);
  const std::string b_name = Demangle(b.name);
  return std::tuple(a_name.find_first_not_of('_'), b_name.size()) <
         std::tuple(b_name.find_first_not_of('_'), a_name.size());
}

// The end of each section that holds code, by its index; 0 for any other.
std::vector<uint64_t> CodeSectionEnds(Elf* elf) {
  std::vector<uint64_t> ends(1);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    const bool is_code = gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) != 0;
    ends.push_back(is_code ? header.sh_addr + header.sh_size : 0);
  }
  return ends;
}

}  // namespace

void SymbolTable::AddFile(const binary::ElfFile& file) {
  for (const std::string_view name : {".symtab", ".dynsym"}) {
    if (Elf_Scn* section = file.FindSection(name)) AddSection(file, section);
  }
}

void SymbolTable::AddSection(const binary::ElfFile& file, Elf_Scn* section) {
  GElf_Shdr header;
  Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || gelf_getshdr(section, &header) == nullptr) return;
  const std::vector<uint64_t> section_ends = CodeSectionEnds(file.elf());
  const uint64_t address_mask = arch::SymbolAddressMask(file.machine());

  GElf_Sym symbol;
  for (int index = 1; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
    if (symbol.st_shndx >= section_ends.size() || section_ends[symbol.st_shndx] == 0) continue;
    const char* name = elf_strptr(file.elf(), header.sh_link, symbol.st_name);
    if (name == nullptr || name[0] == '\0') continue;
    // Arm's $x and $d mark code and data, and a hidden label is an annotation of the compiler's.
    if (type == STT_NOTYPE &&
        (name[0] == '$' || GELF_ST_VISIBILITY(symbol.st_other) == STV_HIDDEN)) {
      continue;
    }
    const uint64_t start = symbol.st_value & address_mask;
    // .dynsym omits most functions, so the gap after one of its symbols may be anything.
    const uint64_t limit = header.sh_type == SHT_SYMTAB ? section_ends[symbol.st_shndx] : start + 1;
    entries_.push_back({.name = name,
                        .start = start,
                        .size = symbol.st_size,
                        .limit = limit,
                        .binding = static_cast<uint8_t>(GELF_ST_BIND(symbol.st_info))});
  }
}

void SymbolTable::Finish() {
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.start < b.start; });
  uint64_t reach = 0;
  size_t next = 0;
  for (Entry& entry : entries_) {
    while (next < entries_.size() && entries_[next].start <= entry.start) ++next;
    if (next < entries_.size()) entry.limit = std::min(entry.limit, entries_[next].start);
    reach = std::max(reach, entry.size != 0 ? entry.start + entry.size : entry.limit);
    reach_.push_back(reach);
  }
}

const SymbolTable::Entry* SymbolTable::Find(ElfAddr address) const {
  const uint64_t wanted = Raw(address);
  size_t index = std::partition_point(entries_.begin(), entries_.end(),
                                      [&](const Entry& entry) { return entry.start <= wanted; }) -
                 entries_.begin();
  const Entry* best = nullptr;
  while (index-- > 0 && reach_[index] > wanted) {
    const Entry& entry = entries_[index];
    if (best != nullptr && entry.start != best->start) break;
    const bool covers = entry.size != 0 ? wanted - entry.start < entry.size : wanted < entry.limit;
    if (covers && (best == nullptr || !IsBetterAlias(*best, entry))) best = &entry;
  }
  return best;
}

}  // namespace unwindfs::symbols
