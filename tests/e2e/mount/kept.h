// What the tests of the index and the archive share: recordings whose frames come from a binary,
// and whose JIT code is named by a map, either of which a test can take away.
#pragma once

#include <filesystem>
#include <string>

#include "tests/e2e/mount/served.h"
#include "tests/support/known_binary.h"

namespace unwindfs {

class Kept : public Served {
 protected:
  static constexpr uint64_t kJitCode = 0x7f00'0000'0000;
  static constexpr const char* kWholeChain = "root;outer;middle;leaf";

  // Recordings of one number have the same bytes, and `number + 2` samples.
  std::string Recording(size_t number) const {
    RecordingBuilder builder;
    builder.TextFeature(perf::Feature::kHostname, "shop")
        .At(1'000'000'000 * (number + 1))
        .Comm("app");
    binary_.MapInto(builder);
    builder.Mmap("//anon", kJitCode, 0x1000).Sample({.ip = kJitCode + 8});
    for (size_t i = 0; i <= number; ++i) builder.Sample(KnownBinary::Sample());
    return builder.Build();
  }
  void Put(std::string_view name, size_t number = 0) const {
    WriteFile(box_ / "staged", Recording(number));
    std::filesystem::create_directories(std::filesystem::path(Raw(name)).parent_path());
    std::filesystem::rename(box_ / "staged", Raw(name));
  }

  void LoseBinary() const { box_.RunOrDie("mv known.so hidden || true"); }
  void RestoreBinary() const { box_.RunOrDie("mv hidden known.so || true"); }
  void WriteJitMap() const {
    ReplaceFile(box_ / fmt::format("symfs/tmp/perf-{}.map", kTestPid),
                fmt::format("{:x} 10 compiled\n", kJitCode));
  }
  void LoseJitMap() const { box_.RunOrDie("rm -rf symfs/tmp"); }

  // With the cache and the map that all of a test's mounts share.
  std::string Options(const std::string& more) const {
    return fmt::format("cache={0}/cache,symfs={0}/symfs,{1}", box_.path(), more);
  }
  std::string Archiving(const std::string& more = "eager") const {
    return Options(more + ",archive=" + box_ / "archive");
  }

  // Returns once the mount has stored all that it can of them, in its archive too.
  void Warm(const std::string& paths) const { ShellOrDie(Unwindfs("warm -q " + paths)); }
  std::string Folded(const std::string& path) const {
    return box_.RunOrDie(Unwindfs("convert -q --format folded -o - " + Quote(path)));
  }
  static std::string FoldedIn(const Mount& mount, const std::string& name) {
    return ReadFile(mount / (".views/" + name + "/stacks.folded"));
  }
  std::string ArchiveContents() const {
    return box_.RunOrDie("cd archive; find . -type f -exec cksum {} + | sort");
  }

  const KnownBinary binary_{box_ / "known.so"};
};

}  // namespace unwindfs
