#include "convert/cfi/debug_frame.h"

#include <algorithm>

#include "convert/base/cursor.h"
#include "convert/cfi/table_image.h"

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

}  // namespace

std::unique_ptr<binary::ElfFile> ExtractDebugFrame(const binary::ElfFile& file) {
  const Bytes frames = file.SectionBytes(".debug_frame");
  if (frames.empty()) return nullptr;
  Blob image = TableImage({.machine = file.machine(),
                           .is_64_bit = file.is_64_bit(),
                           .name = ".debug_frame",
                           .bytes = frames});
  EmptyDiscardedEntries(std::span(image).last(frames.size()), file.is_64_bit() ? 8 : 4);
  return binary::ElfFile::FromImage(std::move(image), file.path());
}

}  // namespace unwindfs::cfi
