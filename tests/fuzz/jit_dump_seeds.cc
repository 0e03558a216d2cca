// Writes first inputs for jit_dump_fuzz.cc into a directory: each kind of record, as V8 writes them
// and as other runtimes do.
#include <cstdio>
#include <string>

#include "tests/support/files.h"
#include "tests/support/jit_dump_builder.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: jit_dump_seeds DIRECTORY\n", stderr);
    return 2;
  }
  using unwindfs::JitDumpBuilder;
  for (const uint64_t shift : {0, 0x40}) {
    JitDumpBuilder dump(shift != 0 ? JitDumpBuilder::kV8 : 0);
    dump.Lines(0x1000, {{0x1000 + shift, 1, "a.js"}, {0x1002 + shift, 2, "\xff"}})
        .Frame(8, 16)
        .Load(0x1000, "f a.js:1:1", "12345678");
    dump.At(2).Load(0x1004, "g", "1234").At(3).Move(0, 0x2000, 8).Record(3, "");
    unwindfs::WriteFile(std::string(argv[1]) + "/jit-dump-" + std::to_string(shift), dump.Build());
  }
}
