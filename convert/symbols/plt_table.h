// Names the stubs through which a binary calls into other libraries. They have no symbols, and each
// linker lays them out differently, so each stub is decoded: it jumps through a slot of the GOT,
// and that slot's relocation names the function.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/base/address.h"
#include "convert/binary/elf_file.h"
#include "convert/symbols/symbol_table.h"

namespace unwindfs::symbols {

struct PltStub {
  std::string name;  // Such as "memcpy@plt".
  uint64_t start = 0;
  uint64_t size = 0;
};

class PltTable {
 public:
  // Finds nothing for a machine that cannot be unwound. Both arguments must outlive the table.
  PltTable(const binary::ElfFile& binary, const SymbolTable& symbols);

  std::optional<PltStub> Find(ElfAddr address);

 private:
  struct Section {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t stub_size = 0;
  };
  std::optional<uint64_t> SlotOf(uint64_t stub, uint64_t size) const;
  void ReadRelocations(Elf_Scn* section);

  const binary::ElfFile& binary_;
  const SymbolTable& symbols_;
  const arch::Machine* machine_;
  std::vector<Section> sections_;
  uint64_t got_ = 0;
  bool has_read_relocations_ = false;
  absl::flat_hash_map<uint64_t, std::string_view> slots_;
};

}  // namespace unwindfs::symbols
