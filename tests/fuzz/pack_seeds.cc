// Writes the first inputs of pack_fuzz: a pack with and without zstd, and one of version 1.
#include <fmt/core.h>

#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/shell.h"

int main(int argc, char** argv) {
  using namespace unwindfs;
  if (argc != 2) return 2;
  const TempDir work;
  const KnownBinary binary(work / "libknown.so");
  RecordingBuilder builder;
  binary.MapInto(builder.KernelMmap().Comm("app"));
  builder.Sample(KnownBinary::Sample());
  WriteFile(work / "jit", BuiltProfile(JitRecording(3)).Export("pack"));
  WriteFile(work / "elf", BuiltProfile(builder).Export("pack"));
  ShellOrDie(fmt::format(
      R"(set -e; seeds=$(realpath {}); cd {}; cp jit "$seeds/zstd"
         for pack in jit elf; do
           rm -rf profile; tar xf $pack; rm profile/{{README.txt,flamegraph.svg,report.json}}
           tar cbf 1 "$seeds/$pack-2" profile
           rm profile/symbols/.manifest; tar cbf 1 "$seeds/$pack-1" profile
         done
         tar caf symbols.tar.zst -C profile symbols
         tar cbf 1 "$seeds/nested" symbols.tar.zst profile/perf.data)",
      Quote(argv[1]), Quote(work.path())));
  return 0;
}
