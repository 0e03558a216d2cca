#include "convert/binary/held_file.h"

#include <algorithm>

#include "convert/base/file_io.h"

namespace unwindfs::binary {

std::unique_ptr<ElfFile> CopyOfHeldFile(const ElfFile& held) {
  // Past the end of a file that has shrunk, write fails where a load would raise SIGBUS.
  const Result<UniqueFd> memory = CreateMemoryFile();
  if (!memory || !WriteAll(memory->get(), held.bytes())) return nullptr;
  std::unique_ptr<ElfFile> copy = ElfFile::FromFd(memory->get(), held.path());
  const auto is_same = [](const CodeSection& a, const CodeSection& b) {
    return a.address == b.address && a.size == b.size;
  };
  if (!copy || copy->build_id() != held.build_id() || copy->entry() != held.entry() ||
      !std::ranges::equal(copy->code_sections(), held.code_sections(), is_same)) {
    return nullptr;
  }
  return copy;
}

}  // namespace unwindfs::binary
