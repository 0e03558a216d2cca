// The table of functions that Go's runtime needs for its own tracebacks, and that stripping
// therefore leaves: names, lines, inlined calls and frame sizes. This reads that of Go 1.18 and
// later. It borrows the file's bytes, and any thread may call it once it has been found.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "convert/base/address.h"
#include "convert/base/bytes.h"
#include "convert/binary/elf_file.h"

namespace unwindfs::binary {

class GoTable {
 public:
  struct Function {
    std::string_view name;
    ElfAddr start{};
    uint64_t size = 0;
    uint32_t start_line = 0;      // 0 before Go 1.20.
    bool is_outermost = false;    // What lies above its frame is no return address.
    bool switches_stack = false;  // It sets the stack pointer in a way that the table cannot state.
    Bytes record;                 // Its runtime._func, and what follows.
  };
  struct Frame {
    std::string_view function;
    std::string_view file;
    uint32_t line = 0;
    uint32_t start_line = 0;
  };

  // Nothing for a binary that is not Go's. This uses the file's libelf handle.
  static std::optional<GoTable> Find(const ElfFile& file);

  std::optional<Function> FunctionAt(ElfAddr address) const;
  // By how many bytes the function has lowered the stack pointer when it reaches the address.
  std::optional<int32_t> FrameSizeAt(const Function& function, ElfAddr address) const;
  // The calls that are inlined at the address, innermost first, and then the function itself.
  std::vector<Frame> FramesAt(const Function& function, ElfAddr address) const;

 private:
  struct Layout;
  struct InlinedCall {
    std::string_view function;
    uint32_t offset_in_caller = 0;
    uint32_t start_line = 0;
  };

  bool ReadHeader(Bytes table, size_t word_size);
  std::optional<Function> FunctionNumber(uint64_t index) const;
  std::optional<int32_t> ValueAt(uint32_t table_offset, uint64_t offset_in_function) const;
  std::optional<InlinedCall> InlinedCallOf(const Function& function, uint32_t index) const;
  std::optional<uint32_t> InlineTreeOffset(const Function& function) const;
  bool HasSoundInlineTrees() const;
  std::string_view NameAt(uint32_t offset) const;

  const Layout* layout_ = nullptr;
  uint8_t instruction_size_ = 1;
  uint64_t function_count_ = 0;
  uint64_t text_start_ = 0;
  Bytes names_;
  Bytes file_offsets_;
  Bytes files_;
  Bytes values_;
  Bytes functions_;
  Bytes function_data_;  // Empty if it was not found.
};

}  // namespace unwindfs::binary
