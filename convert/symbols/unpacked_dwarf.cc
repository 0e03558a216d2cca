#include "convert/symbols/unpacked_dwarf.h"

#include <gelf.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/base/cursor.h"
#include "convert/cfi/table_image.h"

namespace unwindfs::symbols {
namespace {

constexpr uint32_t kUncompressed = 0;
constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD

struct StoredSection {
  uint32_t compression = kUncompressed;
  Bytes bytes;
};

bool Unpack(const StoredSection& section, std::span<uint8_t> to) {
  const Bytes from = section.bytes;
  if (section.compression == kUncompressed) {
    std::ranges::copy(from, to.begin());
    return true;
  }
  if (section.compression == kZstdCompression) {
    return ZSTD_decompress(to.data(), to.size(), from.data(), from.size()) == to.size();
  }
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> zlib(
      libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  return section.compression == ELFCOMPRESS_ZLIB && zlib &&
         libdeflate_zlib_decompress(zlib.get(), from.data(), from.size(), to.data(), to.size(),
                                    nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

std::unique_ptr<binary::ElfFile> UnpackDwarf(const binary::ElfFile& file) {
  constexpr uint64_t kLargestRatio = 1000;  // A header could otherwise ask for all memory.
  std::vector<StoredSection> stored;
  std::vector<cfi::BlankSection> blanks;
  uint64_t total = 0;
  for (const std::string_view name :
       {".debug_info", ".debug_types", ".debug_abbrev", ".debug_line", ".debug_line_str",
        ".debug_str", ".debug_str_offsets", ".debug_addr", ".debug_ranges", ".debug_rnglists",
        ".gnu_debugaltlink"}) {
    Elf_Scn* found = file.FindSection(name);
    GElf_Shdr header;
    if (gelf_getshdr(found, &header) == nullptr) continue;
    Cursor in(file.bytes());
    in.Skip(header.sh_offset);
    StoredSection section{.bytes = in.Take(header.sh_size)};
    if (!in.ok()) return nullptr;
    uint64_t size = section.bytes.size();
    if (GElf_Chdr packed; gelf_getchdr(found, &packed) != nullptr) {
      if (packed.ch_type == kUncompressed || packed.ch_size / kLargestRatio > size) return nullptr;
      // libelf has checked that the header fits.
      section = {packed.ch_type,
                 section.bytes.subspan(file.is_64_bit() ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr))};
      size = packed.ch_size;
    }
    stored.push_back(section);
    blanks.push_back({name, size});
    total += size;
  }
  if (std::ranges::count(stored, kUncompressed, &StoredSection::compression) ==
      std::ssize(stored)) {
    return nullptr;
  }
  Blob image = cfi::BlankImage(file.machine(), file.is_64_bit(), blanks);
  std::span<uint8_t> room = std::span(image).last(total);
  for (size_t index = 0; index < stored.size(); ++index) {
    if (!Unpack(stored[index], room.first(blanks[index].size))) return nullptr;
    room = room.subspan(blanks[index].size);
  }
  return binary::ElfFile::FromImage(std::move(image), file.path());
}

}  // namespace unwindfs::symbols
