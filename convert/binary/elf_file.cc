#include "convert/binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "convert/base/file_io.h"

namespace unwindfs::binary {
namespace {

void StartLibelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

bool StartsLikeElf(Bytes start) {
  return start.size() >= EI_NIDENT && AsText(start).starts_with(ELFMAG) &&
         start[EI_DATA] == ELFDATA2LSB;
}

Bytes SliceOf(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size()) return {};
  return bytes.subspan(offset, std::min<uint64_t>(size, bytes.size() - offset));
}

bool StartsWithData(Bytes bytes) { return bytes.size() >= 4 && Load<uint32_t>(bytes.data()) != 0; }

ElfHandle HandleOn(Bytes image) {
  return ElfHandle(elf_memory(const_cast<char*>(AsText(image).data()), image.size()));
}

// Calls visit(section, header, name) for each section that has bytes in the file.
template <typename Visit>
void ForEachStoredSection(Elf* elf, Visit visit) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type == SHT_NOBITS || header.sh_size == 0) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    visit(section, header, std::string_view(name != nullptr ? name : ""));
  }
}

}  // namespace

void ElfCloser::operator()(Elf* elf) const { elf_end(elf); }

std::unique_ptr<ElfFile> ElfFile::FromFd(int fd, std::string path) {
  std::array<uint8_t, EI_NIDENT> start{};
  if (ReadFullAt(fd, start, 0) != start.size() || !StartsLikeElf(start)) return nullptr;
  StartLibelf();
  auto file = std::make_unique<ElfFile>();
  file->path_ = std::move(path);
  file->elf_.reset(elf_begin(fd, ELF_C_READ_MMAP, nullptr));
  // ELF_C_FDREAD lets go of the descriptor. It reads nothing when the file could be mapped.
  if (!file->elf_ || elf_cntl(file->elf(), ELF_C_FDREAD) != 0) return nullptr;
  return file->ReadHeaders() ? std::move(file) : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::FromImage(Blob image, std::string path) {
  if (!StartsLikeElf(image)) return nullptr;
  StartLibelf();
  auto file = std::make_unique<ElfFile>();
  file->path_ = std::move(path);
  file->image_ = std::move(image);
  file->elf_ = HandleOn(file->image_);
  return file->elf_ && file->ReadHeaders() ? std::move(file) : nullptr;
}

ElfHandle ElfFile::NewHandle() const { return HandleOn(bytes_); }

// libelf takes a file that ends before its section headers to have none.
ElfHandle ElfFile::NewHandleWithoutSections() const {
  for (const Segment& segment : segments_) {
    if (Raw(segment.offset) + segment.file_size > section_headers_offset_) return nullptr;
  }
  return HandleOn(SliceOf(bytes_, 0, section_headers_offset_));
}

bool ElfFile::ReadHeaders() {
  GElf_Ehdr header;
  size_t size = 0;
  const char* image = elf_rawfile(elf(), &size);
  if (image == nullptr || gelf_getehdr(elf(), &header) == nullptr) return false;
  if (header.e_type == ET_CORE) return false;
  bytes_ = {reinterpret_cast<const uint8_t*>(image), size};
  machine_ = header.e_machine;
  is_64_bit_ = header.e_ident[EI_CLASS] == ELFCLASS64;
  entry_ = ElfAddr{header.e_entry};
  section_headers_offset_ = header.e_shoff;

  const void* id = nullptr;
  const ssize_t id_size = dwelf_elf_gnu_build_id(elf(), &id);
  if (id_size > 0) build_id_ = BuildId(Bytes(static_cast<const uint8_t*>(id), id_size));
  ReadSegments();
  ReadSections();
  return true;
}

void ElfFile::ReadSegments() {
  size_t count = 0;
  if (elf_getphdrnum(elf(), &count) != 0) return;
  for (size_t index = 0; index < count; ++index) {
    GElf_Phdr header;
    if (gelf_getphdr(elf(), static_cast<int>(index), &header) == nullptr) return;
    const Bytes stored = SliceOf(bytes_, header.p_offset, header.p_filesz);
    if (header.p_type == PT_GNU_EH_FRAME) has_eh_frame_ = StartsWithData(stored);
    if (header.p_type != PT_LOAD) continue;
    const bool executable = (header.p_flags & PF_X) != 0;
    segments_.push_back({.offset = FileOffset{header.p_offset},
                         .address = ElfAddr{header.p_vaddr},
                         .file_size = header.p_filesz,
                         .memory_size = header.p_memsz,
                         .executable = executable});
    has_code_ |= executable && !stored.empty();
  }
}

// Sections, where a file has them, know better than its segments: a debug file keeps the program
// headers of its binary.
void ElfFile::ReadSections() {
  size_t count = 0;
  if (elf_getshdrnum(elf(), &count) != 0 || count <= 1) return;
  has_code_ = has_eh_frame_ = false;
  ForEachStoredSection(elf(), [&](Elf_Scn*, const GElf_Shdr& header, std::string_view name) {
    const Bytes stored = SliceOf(bytes_, header.sh_offset, header.sh_size);
    if (name == ".eh_frame") has_eh_frame_ |= StartsWithData(stored);
    if (name == ".debug_frame" || name == ".zdebug_frame")
      has_debug_frame_ |= StartsWithData(stored);
    if ((header.sh_flags & SHF_EXECINSTR) == 0 || stored.empty()) return;
    has_code_ = true;
    code_sections_.push_back({std::string(name), ElfAddr{header.sh_addr}, stored.size()});
    // The files that `perf inject --jit` writes have no segment, or one that is too short.
    if (!AddressOf(FileOffset{header.sh_offset + stored.size() - 1})) {
      segments_.push_back({.offset = FileOffset{header.sh_offset},
                           .address = ElfAddr{header.sh_addr},
                           .file_size = stored.size(),
                           .memory_size = stored.size(),
                           .executable = true});
    }
  });
}

std::optional<ElfAddr> ElfFile::AddressOf(FileOffset offset) const {
  for (const Segment& segment : segments_) {
    const uint64_t into = Raw(offset) - Raw(segment.offset);
    if (offset >= segment.offset && into < segment.file_size) {
      return ElfAddr{Raw(segment.address) + into};
    }
  }
  return std::nullopt;
}

Bytes ElfFile::BytesAt(ElfAddr address) const {
  for (const Segment& segment : segments_) {
    const uint64_t into = Raw(address) - Raw(segment.address);
    if (address >= segment.address && into < segment.file_size) {
      return SliceOf(bytes_, Raw(segment.offset) + into, segment.file_size - into);
    }
  }
  return {};
}

Elf_Scn* ElfFile::FindSection(std::string_view name) const {
  Elf_Scn* found = nullptr;
  ForEachStoredSection(elf(), [&](Elf_Scn* section, const GElf_Shdr&, std::string_view its_name) {
    if (found == nullptr && its_name == name) found = section;
  });
  return found;
}

Bytes ElfFile::SectionBytes(std::string_view name) const {
  Elf_Scn* section = FindSection(name);
  if (section == nullptr && name.starts_with(".debug")) {
    // The older form of compression. This fails harmlessly when it has been undone already.
    section = FindSection(".z" + std::string(name.substr(1)));
    if (section != nullptr) elf_compress_gnu(section, 0, 0);
  }
  GElf_Shdr header;
  if (section == nullptr || gelf_getshdr(section, &header) == nullptr) return {};
  if ((header.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(section, 0, 0) < 0) {
    return ZstdSectionBytes(section, SliceOf(bytes_, header.sh_offset, header.sh_size));
  }
  const Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const uint8_t*>(data->d_buf), data->d_size};
}

// libelf undoes zstd only from version 0.189, and only if it was built to.
Bytes ElfFile::ZstdSectionBytes(Elf_Scn* section, Bytes stored) const {
  constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD
  constexpr uint64_t kLargestRatio = 1000;  // A header could otherwise ask for all memory.
  const auto [entry, is_new] = zstd_sections_.try_emplace(section);
  Blob& bytes = entry->second;
  GElf_Chdr header;
  if (!is_new || gelf_getchdr(section, &header) == nullptr || header.ch_type != kZstdCompression ||
      header.ch_size / kLargestRatio > stored.size()) {
    return bytes;
  }
  stored = SliceOf(stored, is_64_bit_ ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr), UINT64_MAX);
  bytes.resize(header.ch_size);
  if (ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size()) != bytes.size()) {
    bytes = Blob();
  }
  return bytes;
}

std::optional<DebugLink> ElfFile::debug_link() const {
  GElf_Word crc = 0;
  const char* name = dwelf_elf_gnu_debuglink(elf(), &crc);
  if (name == nullptr) return std::nullopt;
  return DebugLink{.name = name, .crc = crc};
}

}  // namespace unwindfs::binary
