//   header | program headers | build-id note | .symtab | .strtab | .shstrtab | section headers
//
// Each run of symbols whose addresses are at one distance from their offsets gets a segment and an
// empty .text. perf turns addresses into offsets by the one or the other, depending on its version.
#include "convert/export/stand_in_elf.h"

#include <elf.h>

#include <algorithm>

#include "convert/arch/machine.h"
#include "convert/base/byte_writer.h"

namespace unwindfs::exports {
namespace {

constexpr size_t kMaxStandInRuns = 4096;

struct CodeRun {
  uint64_t offset = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  size_t symbol_count = 0;
};

bool IsUserStandIn(StandInKind kind) {
  return kind == StandInKind::kUser || kind == StandInKind::kUserWithoutAddresses;
}

// Whether any address changed.
bool PlaceAtOffsets(std::vector<StandInSymbol>& symbols) {
  bool has_moved = false;
  for (StandInSymbol& symbol : symbols) {
    has_moved |= symbol.address != symbol.offset;
    symbol.address = symbol.offset;
  }
  return has_moved;
}

std::vector<CodeRun> RunsOf(const std::vector<StandInSymbol>& symbols, StandInKind kind) {
  std::vector<CodeRun> runs;
  for (const StandInSymbol& symbol : symbols) {
    if (runs.empty() ||
        runs.back().address - runs.back().offset != symbol.address - symbol.offset) {
      if (runs.size() == kMaxStandInRuns) break;
      // perf takes the kernel's or a module's .text to start where its mapping does.
      const uint64_t before = IsUserStandIn(kind) ? 0 : symbol.offset;
      runs.push_back({.offset = symbol.offset - before, .address = symbol.address - before});
    }
    CodeRun& run = runs.back();
    run.size = std::max(run.size, symbol.offset + symbol.size - run.offset);
    ++run.symbol_count;
  }
  return runs;
}

// A stand-in is always a 64-bit file.
uint16_t ElfMachineOf(std::string_view uname) {
  const arch::Machine* machine = arch::MachineNamed(uname);
  return machine != nullptr && machine->word_size == 8 ? machine->elf_machine : EM_NONE;
}

class SectionWriter {
 public:
  explicit SectionWriter(ByteWriter& file) : file_(file), headers_(1) { names_.U8(0); }

  Elf64_Shdr& Declare(std::string_view name, Elf64_Shdr header) {
    header.sh_name = names_.size();
    names_.CString(name);
    return headers_.emplace_back(header);
  }
  Elf64_Shdr Add(std::string_view name, const Elf64_Shdr& header, const ByteWriter& contents) {
    Elf64_Shdr& added = Declare(name, header);
    Align();
    added.sh_offset = file_.size();
    added.sh_size = contents.size();
    file_.Append(contents.bytes());
    return added;
  }
  void Finish(Elf64_Ehdr& header) {
    header.e_shstrndx = headers_.size();
    Add(".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, names_);
    Align();
    header.e_shoff = file_.size();
    header.e_shnum = headers_.size();
    file_.Append(BytesOf<Elf64_Shdr>(headers_));
  }
  uint32_t count() const { return headers_.size(); }

 private:
  void Align() { file_.Zeros(AlignUp(file_.size(), 8) - file_.size()); }

  ByteWriter& file_;
  std::vector<Elf64_Shdr> headers_;
  ByteWriter names_;
};

ByteWriter BuildIdNote(const BuildId& build_id) {
  ByteWriter note;
  if (build_id.empty()) return note;
  note.Put(Elf64_Nhdr{4, static_cast<uint32_t>(build_id.bytes().size()), NT_GNU_BUILD_ID});
  note.CString("GNU");
  note.FixedString(AsText(build_id.bytes()), AlignUp(build_id.bytes().size(), 4));
  return note;
}

// perf takes the segments from the first file that has a .dynsym. Without one here, that would be
// the real binary, if the reader has it, and its segments do not hold the moved addresses.
// The last section so far is the string table.
void AddEmptyDynamicSymbols(SectionWriter& sections) {
  ByteWriter table;
  table.Zeros(sizeof(Elf64_Sym));
  sections.Add(".dynsym",
               {.sh_type = SHT_DYNSYM,
                .sh_link = sections.count() - 1,
                .sh_info = 1,
                .sh_addralign = 8,
                .sh_entsize = sizeof(Elf64_Sym)},
               table);
}

}  // namespace

Blob MakeStandInElf(StandInKind kind, std::string_view arch, const BuildId& build_id,
                    std::vector<StandInSymbol> symbols) {
  const bool has_moved = kind == StandInKind::kUserWithoutAddresses && PlaceAtOffsets(symbols);
  const std::vector<CodeRun> runs = RunsOf(symbols, kind);
  ByteWriter file;
  file.Zeros(sizeof(Elf64_Ehdr) + (runs.size() + 1) * sizeof(Elf64_Phdr));
  SectionWriter sections(file);
  std::vector<Elf64_Phdr> segments;
  ByteWriter table;
  ByteWriter names;
  table.Zeros(sizeof(Elf64_Sym));
  names.U8(0);

  auto symbol = symbols.begin();
  for (const CodeRun& run : runs) {
    for (size_t left = run.symbol_count; left > 0; --left, ++symbol) {
      table.Put(Elf64_Sym{.st_name = static_cast<uint32_t>(names.size()),
                          .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                          .st_shndx = static_cast<uint16_t>(sections.count()),
                          .st_value = symbol->address,
                          .st_size = symbol->size});
      names.CString(symbol->name);
    }
    sections.Declare(".text", {.sh_type = SHT_NOBITS,
                               .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                               .sh_addr = run.address,
                               .sh_offset = run.offset,
                               .sh_size = run.size,
                               .sh_addralign = 1});
    segments.push_back({.p_type = PT_LOAD,
                        .p_flags = PF_R | PF_X,
                        .p_offset = run.offset,
                        .p_vaddr = run.address,
                        .p_memsz = run.size,
                        .p_align = 1});
  }
  const Elf64_Shdr note = sections.Add(
      ".note.gnu.build-id", {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4},
      BuildIdNote(build_id));
  segments.push_back({.p_type = PT_NOTE,
                      .p_flags = PF_R,
                      .p_offset = note.sh_offset,
                      .p_filesz = note.sh_size,
                      .p_memsz = note.sh_size,
                      .p_align = 4});
  sections.Add(".symtab",
               {.sh_type = SHT_SYMTAB,
                .sh_link = sections.count() + 1,
                .sh_info = 1,
                .sh_addralign = 8,
                .sh_entsize = sizeof(Elf64_Sym)},
               table);
  sections.Add(".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, names);
  if (has_moved) AddEmptyDynamicSymbols(sections);

  const int type = IsUserStandIn(kind) ? ET_DYN : kind == StandInKind::kKernel ? ET_EXEC : ET_REL;
  Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = static_cast<uint16_t>(type),
      .e_machine = ElfMachineOf(arch),
      .e_version = EV_CURRENT,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = static_cast<uint16_t>(segments.size()),
      .e_shentsize = sizeof(Elf64_Shdr)};
  sections.Finish(header);
  file.Patch(0, header);
  for (size_t index = 0; index < segments.size(); ++index) {
    file.Patch(sizeof header + index * sizeof(Elf64_Phdr), segments[index]);
  }
  return file.ToBlob();
}

}  // namespace unwindfs::exports
