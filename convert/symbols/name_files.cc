#include "convert/symbols/name_files.h"

#include <lzma.h>

#include "convert/binary/held_files.h"
#include "convert/symbols/unpacked_dwarf.h"

namespace unwindfs::symbols {
namespace {

constexpr size_t kMaxMiniDebugInfoBytes = 256 << 20;

bool HasSymbolTable(const binary::ElfFile& file) { return file.FindSection(".symtab") != nullptr; }

// An xz-compressed ELF file with the symbols that .dynsym lacks, as Fedora and Android ship.
std::unique_ptr<binary::ElfFile> OpenMiniDebugInfo(const binary::ElfFile& binary) {
  const Bytes packed = binary.SectionBytes(".gnu_debugdata");
  if (packed.empty()) return nullptr;
  for (size_t size = packed.size() * 8; size <= kMaxMiniDebugInfoBytes; size *= 2) {
    Blob image(size);
    uint64_t memory_limit = kMaxMiniDebugInfoBytes;
    size_t consumed = 0;
    size_t produced = 0;
    const lzma_ret status =
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed.data(), &consumed,
                                  packed.size(), image.data(), &produced, image.size());
    if (status == LZMA_BUF_ERROR) continue;
    if (status != LZMA_OK) break;
    image.resize(produced);
    return binary::ElfFile::FromImage(std::move(image), binary.path());
  }
  return nullptr;
}

}  // namespace

bool HasDwarf(const binary::ElfFile& file) {
  return file.FindSection(".debug_info") != nullptr || file.FindSection(".zdebug_info") != nullptr;
}

std::unique_ptr<NameFiles> NameFiles::Open(const BinaryToName& binary,
                                           const binary::BinaryLocator& locator) {
  auto files = std::make_unique<NameFiles>();
  auto& [elf, debug, extra, unpacked, symbols, bytes] = *files;
  elf = locator.LocateAgain(binary.identity, binary.verdict, binary.pid).elf;
  if (!elf && binary.held != nullptr) {
    elf = binary::CopyOfHeldFile(*binary.held);
    bytes += binary.held->bytes().size();
  }
  if (!elf) return nullptr;

  if (!HasDwarf(*elf)) debug = locator.FindDebugFile(binary.identity, *elf, HasDwarf, binary.pid);
  if (!HasSymbolTable(*elf) && !(debug && HasSymbolTable(*debug))) {
    extra = locator.FindDebugFile(binary.identity, *elf, HasSymbolTable, binary.pid);
    if (!extra) {
      extra = OpenMiniDebugInfo(*elf);
      if (extra) bytes += extra->bytes().size();
    }
  }
  for (const binary::ElfFile* file : {debug.get(), extra.get(), elf.get()}) {
    if (file != nullptr) symbols.AddFile(*file);
  }
  symbols.Finish();
  unpacked = UnpackDwarf(files->sources());
  bytes += symbols.bytes() + (unpacked ? unpacked->bytes().size() : 0);
  return files;
}

}  // namespace unwindfs::symbols
