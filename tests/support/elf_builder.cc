#include "tests/support/elf_builder.h"

#include <dwarf.h>
#include <elf.h>

#include <cstring>

#include "convert/base/build_id.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

template <typename T>
void PutElfStruct(std::string& image, size_t offset, const T& value) {
  if (image.size() < offset + sizeof value) image.resize(offset + sizeof value);
  std::memcpy(image.data() + offset, &value, sizeof value);
}

// Padded with DW_CFA_nop.
std::string CfiEntry(std::string body) {
  body.resize(AlignUp(body.size() + 4, 8) - 4);
  return Pack().U32(body.size()).Text(body).str();
}

}  // namespace

Cfi& Cfi::Opcode(uint8_t code) {
  bytes_.push_back(static_cast<char>(code));
  return *this;
}

Cfi& Cfi::Unsigned(uint64_t value) {
  for (; value >= 0x80; value >>= 7) Opcode(value | 0x80);
  return Opcode(value);
}

Cfi& Cfi::Signed(int64_t value) {
  for (; value < -64 || value > 63; value >>= 7) Opcode(value | 0x80);
  return Opcode(value & 0x7f);
}

Cfi& Cfi::Block(std::string_view bytes) {
  Unsigned(bytes.size());
  bytes_ += bytes;
  return *this;
}

Cfi& Cfi::Advance(uint16_t bytes) {
  return Opcode(DW_CFA_advance_loc2).Opcode(bytes).Opcode(bytes >> 8);
}
Cfi& Cfi::Cfa(unsigned reg, uint64_t offset) {
  return Opcode(DW_CFA_def_cfa).Unsigned(reg).Unsigned(offset);
}
Cfi& Cfi::CfaOffset(uint64_t offset) { return Opcode(DW_CFA_def_cfa_offset).Unsigned(offset); }
Cfi& Cfi::CfaExpression(std::string_view expression) {
  return Opcode(DW_CFA_def_cfa_expression).Block(expression);
}
Cfi& Cfi::SavedAt(unsigned reg, int64_t offset) {
  return Opcode(DW_CFA_offset_extended_sf).Unsigned(reg).Signed(offset);
}
Cfi& Cfi::ValueIs(unsigned reg, int64_t offset) {
  return Opcode(DW_CFA_val_offset_sf).Unsigned(reg).Signed(offset);
}
Cfi& Cfi::InRegister(unsigned reg, unsigned other) {
  return Opcode(DW_CFA_register).Unsigned(reg).Unsigned(other);
}
Cfi& Cfi::SavedAtExpression(unsigned reg, std::string_view expression) {
  return Opcode(DW_CFA_expression).Unsigned(reg).Block(expression);
}
Cfi& Cfi::ValueIsExpression(unsigned reg, std::string_view expression) {
  return Opcode(DW_CFA_val_expression).Unsigned(reg).Block(expression);
}
Cfi& Cfi::Undefined(unsigned reg) { return Opcode(DW_CFA_undefined).Unsigned(reg); }

ElfBuilder::ElfBuilder(const arch::Machine& machine) : machine_(machine), text_(kTextSize, '\0') {}

// Each function has a CIE of its own. Both alignment factors are 1.
ElfBuilder& ElfBuilder::Function(uint64_t start, uint64_t size, const Cfi& cfi,
                                 const FunctionOptions& options) {
  Cfi at_entry;
  at_entry.Cfa(machine_.sp, machine_.has_link_register() ? 0 : machine_.word_size);
  if (!machine_.has_link_register()) at_entry.SavedAt(machine_.return_column, -machine_.word_size);

  std::string& section = options.in_debug_frame ? debug_frame_ : eh_frame_;
  const size_t cie = section.size();
  section += CfiEntry(Pack()
                          .U32(options.in_debug_frame ? UINT32_MAX : 0)
                          .U8(1)
                          .Text(options.is_signal_frame ? "zS" : "")
                          .U8(0)
                          .U8(1)
                          .U8(1)
                          .U8(machine_.return_column)
                          .Fill(options.is_signal_frame ? 1 : 0)
                          .Text(at_entry.bytes())
                          .str());
  Pack fde;
  fde.U32(options.in_debug_frame ? cie : section.size() + 4 - cie);
  for (const uint64_t word : {start, size}) machine_.word_size == 8 ? fde.U64(word) : fde.U32(word);
  section += CfiEntry(fde.Fill(options.is_signal_frame ? 1 : 0).Text(cfi.bytes()).str());
  return *this;
}

ElfBuilder& ElfBuilder::Code(uint64_t address, std::string_view bytes) {
  text_.replace(address - kTextStart, bytes.size(), bytes);
  return *this;
}

ElfBuilder& ElfBuilder::Id(std::string_view hex) {
  id_ = hex;
  return *this;
}

ElfBuilder& ElfBuilder::Entry(uint64_t address) {
  entry_ = address;
  return *this;
}

ElfBuilder& ElfBuilder::Link(std::string_view debug_file, uint32_t crc) {
  link_ = Pack().String(debug_file, 4).U32(crc).str();
  return *this;
}

ElfBuilder& ElfBuilder::AsDebugFile() {
  is_debug_file_ = true;
  return *this;
}

struct ElfBuilder::Section {
  std::string name;
  uint32_t type = SHT_PROGBITS;
  uint32_t flags = 0;
  std::string bytes;
};

std::vector<ElfBuilder::Section> ElfBuilder::Sections() const {
  const uint32_t loaded = is_debug_file_ ? SHT_NOBITS : SHT_PROGBITS;
  std::vector<Section> sections = {{".text", loaded, SHF_ALLOC | SHF_EXECINSTR, text_}};
  if (!eh_frame_.empty()) {
    sections.push_back({".eh_frame", loaded, SHF_ALLOC, Pack().Text(eh_frame_).U32(0).str()});
  }
  if (!debug_frame_.empty()) sections.push_back({".debug_frame", SHT_PROGBITS, 0, debug_frame_});
  if (!link_.empty()) sections.push_back({".gnu_debuglink", SHT_PROGBITS, 0, link_});
  if (!id_.empty()) {
    const BuildId id = BuildId::FromHex(id_).value_or(BuildId());
    Pack note;
    note.U32(4)
        .U32(id.bytes().size())
        .U32(NT_GNU_BUILD_ID)
        .String("GNU", 4)
        .Text(AsText(id.bytes()));
    sections.push_back({".note.gnu.build-id", SHT_NOTE, SHF_ALLOC, note.str()});
  }
  sections.push_back({".shstrtab", SHT_STRTAB, 0, std::string(1, '\0')});
  for (const Section& section : sections) sections.back().bytes += section.name + '\0';
  return sections;
}

template <typename FileHeader, typename ProgramHeader, typename SectionHeader>
std::string ElfBuilder::BuildWith() const {
  const std::vector<Section> sections = Sections();
  constexpr size_t kSectionHeaders = 0x100;
  std::string image(kTextStart, '\0');
  uint32_t name = 1;
  for (size_t index = 0; index < sections.size(); ++index) {
    const Section& section = sections[index];
    SectionHeader header{.sh_name = name, .sh_type = section.type, .sh_flags = section.flags};
    header.sh_addr = header.sh_offset = image.size();
    header.sh_size = section.bytes.size();
    header.sh_addralign = 4;
    PutElfStruct(image, kSectionHeaders + (index + 1) * sizeof header, header);
    image += section.bytes;
    image.resize(AlignUp(image.size(), 8));
    name += section.name.size() + 1;
  }

  ProgramHeader load{};
  load.p_type = PT_LOAD;
  load.p_flags = PF_R | PF_X;
  load.p_filesz = load.p_memsz = image.size();
  PutElfStruct(image, sizeof(FileHeader), load);

  FileHeader header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, 0, ELFDATA2LSB, EV_CURRENT},
                    .e_type = ET_DYN,
                    .e_machine = machine_.elf_machine,
                    .e_version = EV_CURRENT,
                    .e_phoff = sizeof(FileHeader),
                    .e_shoff = kSectionHeaders,
                    .e_ehsize = sizeof(FileHeader),
                    .e_phentsize = sizeof(ProgramHeader),
                    .e_phnum = 1,
                    .e_shentsize = sizeof(SectionHeader)};
  header.e_ident[EI_CLASS] = machine_.word_size == 8 ? ELFCLASS64 : ELFCLASS32;
  header.e_entry = entry_;
  header.e_shnum = sections.size() + 1;
  header.e_shstrndx = sections.size();
  PutElfStruct(image, 0, header);
  return image;
}

std::string ElfBuilder::Build() const {
  return machine_.word_size == 8 ? BuildWith<Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr>()
                                 : BuildWith<Elf32_Ehdr, Elf32_Phdr, Elf32_Shdr>();
}

}  // namespace unwindfs
