#include "convert/cfi/table_image.h"

#include <elf.h>

#include <algorithm>
#include <string>
#include <vector>

namespace unwindfs::cfi {
namespace {

//   file header | section headers: none, names, the blanks | names | the blanks
template <typename FileHeader, typename SectionHeader>
Blob BlankImageWith(uint16_t machine, uint8_t elf_class, std::span<const BlankSection> blanks) {
  std::string names("\0.shstrtab\0", 11);
  std::vector<SectionHeader> sections(2 + blanks.size());
  for (size_t index = 0; index < blanks.size(); ++index) {
    sections[2 + index].sh_name = names.size();
    names.append(blanks[index].name).push_back('\0');
  }
  names.resize(AlignUp(names.size(), 8));
  sections[1].sh_name = 1;
  sections[1].sh_type = SHT_STRTAB;
  sections[1].sh_offset = sizeof(FileHeader) + sections.size() * sizeof(SectionHeader);
  sections[1].sh_size = names.size();
  uint64_t size = sections[1].sh_offset + names.size();
  for (size_t index = 0; index < blanks.size(); ++index) {
    SectionHeader& section = sections[2 + index];
    section.sh_type = SHT_PROGBITS;
    section.sh_addr = blanks[index].address;
    section.sh_offset = size;
    section.sh_size = blanks[index].size;
    size += blanks[index].size;
  }

  const FileHeader header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, elf_class, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_machine = machine,
      .e_version = EV_CURRENT,
      .e_shoff = sizeof(FileHeader),
      .e_ehsize = sizeof(FileHeader),
      .e_shentsize = sizeof(SectionHeader),
      .e_shnum = static_cast<uint16_t>(sections.size()),
      .e_shstrndx = 1};
  Blob image(size);
  auto next = image.begin();
  for (const Bytes part : {BytesOf(std::span<const FileHeader>(&header, 1)),
                           BytesOf(std::span<const SectionHeader>(sections)), AsBytes(names)}) {
    next = std::ranges::copy(part, next).out;
  }
  return image;
}

}  // namespace

Blob BlankImage(uint16_t machine, bool is_64_bit, std::span<const BlankSection> blanks) {
  return is_64_bit ? BlankImageWith<Elf64_Ehdr, Elf64_Shdr>(machine, ELFCLASS64, blanks)
                   : BlankImageWith<Elf32_Ehdr, Elf32_Shdr>(machine, ELFCLASS32, blanks);
}

Blob TableImage(const TableSection& table) {
  const BlankSection blank{table.name, table.bytes.size(), table.address};
  Blob image = BlankImage(table.machine, table.is_64_bit, {&blank, 1});
  std::ranges::copy_backward(table.bytes, image.end());
  return image;
}

}  // namespace unwindfs::cfi
