// A kernel's symbols, in the format of /proc/kallsyms: "ffffffffc0a01000 t name\t[module]".
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/profile/kernel.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

class Kallsyms {
 public:
  // Lines that cannot be parsed are skipped, and so are those whose address is hidden as 0.
  // The text is shorter than 4 GiB.
  explicit Kallsyms(ByteWriter text);

  // Of a symbol of the kernel itself.
  std::optional<uint64_t> AddressOf(std::string_view name) const;
  // The page of the module's first function. Its name is given without brackets.
  std::optional<uint64_t> ModuleBase(std::string_view module) const;
  // The function at that address, if it is in that module. The kernel itself is "".
  std::optional<profile::Symbol> Find(uint64_t address, std::string_view module) const;

 private:
  // Most lines are never asked about, so they are split only then.
  struct Line {
    uint64_t address = 0;
    uint32_t begin = 0;  // In the text, of its type.
    uint32_t size = 0;
  };
  struct Fields {
    std::string_view name;
    std::string_view module;
    bool is_code = false;
  };

  Fields Split(const Line& line) const;

  ByteWriter text_;
  std::vector<Line> lines_;
};

}  // namespace unwindfs::symbols
