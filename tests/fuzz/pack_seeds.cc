// Writes the first inputs of pack_fuzz: a pack of each version, with and without zstd.
#include <fmt/core.h>

#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/shell.h"

int main(int argc, char** argv) {
  using namespace unwindfs;
  if (argc != 2) return 2;
  const TempDir work;
  WriteFile(work / "3", BuiltProfile(MixedRecording()).Export("pack"));
  WriteFile(work / "2", ReadHexFile(SourcePath("tests/frozen/version_2/pack.hex")));
  ShellOrDie(fmt::format(
      R"(set -e; seeds=$(realpath {}); cd {}; cp 3 "$seeds/zstd"
         for version in 3 2; do
           rm -rf profile; tar xf $version; rm -f profile/{{README.txt,flamegraph.svg,report.html,report.json}}
           tar cbf 1 "$seeds/$version" profile
         done
         rm profile/symbols/.manifest; tar cbf 1 "$seeds/1" profile
         tar caf symbols.tar.zst -C profile symbols
         tar cbf 1 "$seeds/nested" symbols.tar.zst profile/perf.data)",
      Quote(argv[1]), Quote(work.path())));
  return 0;
}
