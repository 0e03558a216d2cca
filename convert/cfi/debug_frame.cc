#include "convert/cfi/debug_frame.h"

#include <elf.h>

#include <algorithm>
#include <array>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"

namespace unwindfs::cfi {
namespace {

// A linker that discards a function leaves its entry behind, at address 0. A long one reaches into
// the real code of a position-independent binary, so its length is set to 0.
void EmptyDiscardedEntries(std::span<uint8_t> section, size_t address_size) {
  Cursor in(section);
  while (in.left() > 0) {
    uint64_t length = in.U32();
    const bool is_dwarf64 = length == UINT32_MAX;
    if (is_dwarf64) length = in.U64();
    const size_t start = in.position();
    Cursor entry(in.Take(length));
    if (!in.ok()) return;
    const bool is_cie = is_dwarf64 ? entry.U64() == UINT64_MAX : entry.U32() == UINT32_MAX;
    const uint64_t address = address_size == 8 ? entry.U64() : entry.U32();
    if (is_cie || address != 0 || entry.left() < address_size) continue;
    std::fill_n(section.data() + start + entry.position(), address_size, 0);
  }
}

//   file header | section headers: none, names, frames | names | frames
template <typename FileHeader, typename SectionHeader>
Blob WrapDebugFrame(const binary::ElfFile& file, Bytes frames) {
  constexpr std::string_view kNames("\0.shstrtab\0.debug_frame\0", 24);
  std::array<SectionHeader, 3> sections{};
  sections[1].sh_name = 1;
  sections[1].sh_type = SHT_STRTAB;
  sections[1].sh_offset = sizeof(FileHeader) + sizeof sections;
  sections[1].sh_size = kNames.size();
  sections[2].sh_name = 11;
  sections[2].sh_type = SHT_PROGBITS;
  sections[2].sh_offset = sections[1].sh_offset + kNames.size();
  sections[2].sh_size = frames.size();

  auto header = Load<FileHeader>(file.bytes().data());
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(SectionHeader);
  header.e_shnum = sections.size();
  header.e_shstrndx = 1;

  ByteWriter out;
  out.Append(BytesOf(std::span<const FileHeader>(&header, 1)));
  out.Append(BytesOf(std::span<const SectionHeader>(sections)));
  out.Append(AsBytes(kNames));
  out.Append(frames);
  return out.ToBlob();
}

}  // namespace

std::unique_ptr<binary::ElfFile> ExtractDebugFrame(const binary::ElfFile& file) {
  const Bytes frames = file.SectionBytes(".debug_frame");
  if (frames.empty()) return nullptr;
  Blob image = file.is_64_bit() ? WrapDebugFrame<Elf64_Ehdr, Elf64_Shdr>(file, frames)
                                : WrapDebugFrame<Elf32_Ehdr, Elf32_Shdr>(file, frames);
  EmptyDiscardedEntries(std::span(image).last(frames.size()), file.is_64_bit() ? 8 : 4);
  return binary::ElfFile::FromImage(std::move(image), file.path());
}

}  // namespace unwindfs::cfi
