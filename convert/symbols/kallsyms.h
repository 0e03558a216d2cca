// A kernel's symbols, in the format of /proc/kallsyms: "ffffffffc0a01000 t name\t[module]".
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/profile/kernel.h"
#include "convert/profile/module_names.h"

namespace unwindfs::symbols {

class Kallsyms {
 public:
  // Lines that cannot be parsed are skipped, and so are those whose address is hidden as 0.
  explicit Kallsyms(std::string text);

  // Of a symbol of the kernel itself.
  std::optional<uint64_t> AddressOf(std::string_view name) const;
  // The page of the module's first function. Its name is given without brackets.
  std::optional<uint64_t> ModuleBase(std::string_view module) const;
  // The function at that address, if it is in that module. The kernel itself is "".
  std::optional<profile::Symbol> Find(uint64_t address, std::string_view module) const;

 private:
  struct Line {
    uint64_t address = 0;
    std::string_view name;
    std::string_view module;
    bool is_code = false;
  };

  std::unique_ptr<const std::string> text_;
  std::vector<Line> lines_;
};

}  // namespace unwindfs::symbols
