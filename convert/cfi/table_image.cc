#include "convert/cfi/table_image.h"

#include <elf.h>

#include <array>
#include <span>
#include <string>

#include "convert/base/byte_writer.h"

namespace unwindfs::cfi {
namespace {

//   file header | section headers: none, names, table | names | table
template <typename FileHeader, typename SectionHeader>
Blob TableImageWith(const TableSection& table, uint8_t elf_class) {
  std::string names("\0.shstrtab\0", 11);
  std::array<SectionHeader, 3> sections{};
  sections[2].sh_name = names.size();
  names.append(table.name);
  names.resize(AlignUp(names.size() + 1, 8));
  sections[1].sh_name = 1;
  sections[1].sh_type = SHT_STRTAB;
  sections[1].sh_offset = sizeof(FileHeader) + sizeof sections;
  sections[1].sh_size = names.size();
  sections[2].sh_type = SHT_PROGBITS;
  sections[2].sh_addr = table.address;
  sections[2].sh_offset = sections[1].sh_offset + names.size();
  sections[2].sh_size = table.bytes.size();

  const FileHeader header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, elf_class, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_DYN,
      .e_machine = table.machine,
      .e_version = EV_CURRENT,
      .e_shoff = sizeof(FileHeader),
      .e_ehsize = sizeof(FileHeader),
      .e_shentsize = sizeof(SectionHeader),
      .e_shnum = 3,
      .e_shstrndx = 1};
  ByteWriter out;
  out.Append(BytesOf(std::span<const FileHeader>(&header, 1)));
  out.Append(BytesOf(std::span<const SectionHeader>(sections)));
  out.Append(AsBytes(names));
  out.Append(table.bytes);
  return out.ToBlob();
}

}  // namespace

Blob TableImage(const TableSection& table) {
  return table.is_64_bit ? TableImageWith<Elf64_Ehdr, Elf64_Shdr>(table, ELFCLASS64)
                         : TableImageWith<Elf32_Ehdr, Elf32_Shdr>(table, ELFCLASS32);
}

}  // namespace unwindfs::cfi
