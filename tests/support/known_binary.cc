#include "tests/support/known_binary.h"

#include <fmt/core.h>

#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {

KnownBinary::KnownBinary(std::string path) : path_(std::move(path)) {
  std::string source = ".text\n";
  for (const std::string_view name : {"leaf", "middle", "outer", "root"}) {
    source += fmt::format(
        ".globl {0}\n.type {0}, @function\n{0}:\n.cfi_startproc\n.cfi_def_cfa_offset 32\n{1}\n"
        ".fill 256, 1, 0x90\n.cfi_endproc\n.size {0}, 256\n",
        name, name == "root" ? ".cfi_undefined rip" : "");
  }
  WriteFile(path_ + ".s", source);
  ShellOrDie(fmt::format("gcc -shared -nostdlib -Wl,-Ttext=0x1000,--build-id=0x{} {} -o {}",
                         kBuildId, Quote(path_ + ".s"), Quote(path_)));
}

void KnownBinary::MapInto(RecordingBuilder& builder, uint64_t base) const {
  builder.Mmap(path_, base, kLength, {.pgoff = 0x1000, .build_id = kBuildId});
}

SampleSpec KnownBinary::Sample(uint64_t unused, uint64_t base) {
  SampleSpec sample{.ip = base + 0x10, .fp = unused, .regs = {{0, unused}, {1, unused}}};
  for (const uint64_t word : {base + 0x120, base + 0x230, base + 0x340, unused}) {
    sample.stack.insert(sample.stack.end(), {unused, unused, unused, word});
  }
  return sample;
}

std::vector<uint64_t> KnownBinary::Chain(uint64_t base) {
  return {base + 0x10, base + 0x11f, base + 0x22f, base + 0x33f};
}

}  // namespace unwindfs
