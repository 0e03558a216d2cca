// Go's CFI describes every function as if it had been called in the usual way and stayed on its
// stack. The runtime's own table of functions, of Go 1.18 and later, says which ones do not.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/elf_file.h"

namespace unwindfs::cfi {

class GoFunctions {
 public:
  GoFunctions() = default;
  // `symbols` is the binary or its debug file. This uses the libelf handles of both, and finds
  // nothing in a binary that is not Go's.
  GoFunctions(const binary::ElfFile& binary, const binary::ElfFile& symbols);

  // What to use in place of `stated`, the rule that the CFI has for this address.
  arch::Rule Correct(ElfAddr address, arch::Rule stated) const;

 private:
  enum class Kind : uint8_t {
    kOutermost,      // What lies above its frame is no return address.
    kSwitchesStack,  // Its caller's frame may be on another stack.
    kInjected,       // A signal handler made it look as if the interrupted code had called it.
  };
  struct Function {
    uint64_t start;
    uint64_t size;
    Kind kind;
  };

  void ReadTable(Bytes table, uint64_t text_start);

  const arch::Machine* machine_ = nullptr;
  std::vector<Function> functions_;  // A few dozen.
};

}  // namespace unwindfs::cfi
