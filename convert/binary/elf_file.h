// A little-endian ELF executable, library or debug file, mapped read-only. It holds no descriptor.
// Its libelf handle is not thread-safe, so one thread at a time may use elf() and the functions
// that follow it; any thread may call the rest.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/address.h"
#include "convert/base/build_id.h"
#include "convert/base/bytes.h"

struct Elf;
struct Elf_Scn;

namespace unwindfs::binary {

struct ElfCloser {
  void operator()(Elf* elf) const;
};
using ElfHandle = std::unique_ptr<Elf, ElfCloser>;

// A PT_LOAD.
struct Segment {
  FileOffset offset{};
  ElfAddr address{};
  uint64_t file_size = 0;
  uint64_t memory_size = 0;
  bool executable = false;
};

struct CodeSection {
  std::string name;
  ElfAddr address{};
  uint64_t size = 0;
};

struct DebugLink {
  std::string name;
  uint32_t crc = 0;
};

class ElfFile {
 public:
  // These give null for anything that is not such a file. `path` is only a label.
  static std::unique_ptr<ElfFile> FromFd(int fd, std::string path);
  static std::unique_ptr<ElfFile> FromImage(Blob image, std::string path);

  const std::string& path() const { return path_; }
  Bytes bytes() const { return bytes_; }
  const BuildId& build_id() const { return build_id_; }
  uint16_t machine() const { return machine_; }
  bool is_64_bit() const { return is_64_bit_; }
  ElfAddr entry() const { return entry_; }
  std::span<const Segment> segments() const { return segments_; }
  std::span<const CodeSection> code_sections() const { return code_sections_; }

  // False for a separate debug file, whose segments do not say where its code was in the file.
  bool has_code() const { return has_code_; }
  // Whether .eh_frame is there and is not empty or zeroed.
  bool has_eh_frame() const { return has_eh_frame_; }
  bool has_debug_frame() const { return has_debug_frame_; }

  // Nothing unless the offset is in a loaded segment.
  std::optional<ElfAddr> AddressOf(FileOffset offset) const;
  // The file's bytes from there to the end of the segment. Empty outside every segment.
  Bytes BytesAt(ElfAddr address) const;

  // Another handle on the same bytes, for another thread. It must not decompress a section.
  ElfHandle NewHandle() const;
  // The same, but it sees only what is loaded. Null if that includes the section headers.
  ElfHandle NewHandleWithoutSections() const;

  Elf* elf() const { return elf_.get(); }
  // Null when there is no such section, or it has no bytes in this file.
  Elf_Scn* FindSection(std::string_view name) const;
  // Decompressed, and valid for as long as this file is.
  Bytes SectionBytes(std::string_view name) const;
  std::optional<DebugLink> debug_link() const;

 private:
  bool ReadHeaders();
  void ReadSegments();
  void ReadSections();
  Bytes ZstdSectionBytes(Elf_Scn* section, Bytes stored) const;

  std::string path_;
  Blob image_;
  ElfHandle elf_;
  Bytes bytes_;
  BuildId build_id_;
  uint16_t machine_ = 0;
  bool is_64_bit_ = false;
  ElfAddr entry_{};
  uint64_t section_headers_offset_ = 0;
  std::vector<Segment> segments_;
  std::vector<CodeSection> code_sections_;
  mutable std::map<Elf_Scn*, Blob> zstd_sections_;
  bool has_code_ = false;
  bool has_eh_frame_ = false;
  bool has_debug_frame_ = false;
};

}  // namespace unwindfs::binary
