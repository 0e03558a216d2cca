// The one rule that compares two profiles of a recording.
#include <gmock/gmock.h>

#include "convert/base/file_io.h"
#include "convert/pipeline/kept_profile.h"
#include "tests/support/built_profile.h"
#include "tests/support/elf_builder.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

// The stacks that are kept afterwards.
std::string KeptAfter(const std::string& kept, const std::string& fresh) {
  const UniqueFd output = OrDie(CreateMemoryFile());
  const pipeline::Joined joined = OrDie(pipeline::Join(
      {.main = MemoryFileWith(kept)}, {.main = MemoryFileWith(fresh)}, {}, output.get()));
  if (!joined.is_same_recording) return "another";
  return joined.kept_gains ? ExportOf(ReadFd(output.get()), "folded") : "unchanged";
}

TEST(Join, NamesAreGainedAndNeverLost) {
  const BuiltProfile built(JitRecording(2));
  EXPECT_EQ(KeptAfter(built.File(1), built.File(2)), "app;f0 1\napp;f1 1\n");
  EXPECT_EQ(KeptAfter(built.File(2), built.File(1)), "unchanged");
  EXPECT_EQ(KeptAfter(built.File(2), built.File(2)), "unchanged");
  EXPECT_EQ(KeptAfter(built.File(0), BuiltProfile(JitRecording(3)).File()), "another");
}

TEST(Join, LongerChainsReplaceCutOnes) {
  const TempDir dir;
  const KnownBinary binary(dir / "known.so");
  RecordingBuilder builder;
  binary.MapInto(builder.Comm("app"));
  const std::string raw = builder.Sample(KnownBinary::Sample()).Build();
  const std::string whole = ProfileOf(raw);
  std::remove(binary.path().c_str());
  const std::string cut = ProfileOf(raw);
  EXPECT_THAT(KeptAfter(cut, whole), testing::StartsWith("app;root;outer;middle;leaf "));
  EXPECT_EQ(KeptAfter(whole, cut), "unchanged");
}

// Without the call that the word above its 0 follows, the chain ends as release 1 had it end.
TEST(Join, AFalseRootIsNotKeptAsTheBetterChain) {
  const TempDir dir;
  const auto write_binary = [&dir](std::string_view call) {
    WriteFile(dir / "vm", ElfBuilder().Function(0x1000, 0x100).Code(0x1080, call).Build());
  };
  RecordingBuilder builder;
  builder.Mmap(dir / "vm", 0x1000, 0x1000,
               {.pgoff = 0x1000, .build_id = std::string(ElfBuilder::kDefaultId)});
  const std::string raw = builder.Sample({.ip = 0x1010, .stack = {0, 0x1082}}).Build();
  write_binary("");
  const ConvertedView earlier = ConvertOrDie(raw);
  const std::string rooted = ProfileOf(raw);
  ASSERT_EQ(earlier.report.stops[Stop::kReachedRoot], 1);
  const pipeline::ConvertOptions again{.stored = &earlier.unwinding, .unwinds_again = true};

  write_binary("\xff\xd0");
  EXPECT_EQ(ConvertOrDie(raw, again).report.stops[Stop::kBadUnwindInfo], 1);
  EXPECT_NE(KeptAfter(rooted, ProfileOf(raw)), "unchanged");
  EXPECT_EQ(KeptAfter(ProfileOf(raw), rooted), "unchanged");

  std::remove((dir / "vm").c_str());
  EXPECT_EQ(ConvertOrDie(raw, again).report.stops[Stop::kReachedRoot], 1);
  EXPECT_EQ(KeptAfter(rooted, ProfileOf(raw)), "unchanged");
}

}  // namespace
}  // namespace unwindfs
