// Callchains and names follow a recording's content, and names that come late are added.
#include "tests/e2e/mount/kept.h"
#include "tests/support/trailer_parts.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using Following = Kept;

TEST_F(Following, ThroughACopyCompressionAndAnAbsence) {
  Put("run.data");
  const Mount mount(source_, Options("eager"));
  const std::string folded = FoldedIn(mount, "run.data");
  ASSERT_THAT(folded, HasSubstr(kWholeChain));
  LoseBinary();

  box_.RunOrDie("cp raw/run.data raw/copy.data");
  EXPECT_EQ(FoldedIn(mount, "copy.data"), folded);
  box_.RunOrDie("gzip raw/run.data; rm raw/copy.data");
  Put("run.data", 1);
  ReadFile(mount / "run.data");
  ASSERT_TRUE(Eventually([&] {
    return box_.RunOrDie(Unwindfs("cache list --cache cache")).find("(missing)") !=
           std::string::npos;
  }));
  box_.RunOrDie("mkdir raw/old; zcat raw/run.data.gz > back; mv back raw/old");
  EXPECT_EQ(FoldedIn(mount, "old/back"), folded);
  EXPECT_EQ(mount.Unwinds(), 2);
}

TEST_F(Following, ToAnotherFilesystemEvenIfItIsPrunedBeforeItIsRead) {
  REQUIRE_ROOT();
  Put("run.data");
  Warm(Raw("run.data") + " --cache " + box_ / "cache");
  LoseBinary();
  WriteFile(box_ / "script",
            "mkdir raw/disk; mount -t tmpfs disk raw/disk; mv raw/run.data raw/disk/moved.data\n" +
                Unwindfs("cache prune --cache cache\n") +
                Unwindfs("convert -q --cache cache --format folded -o - raw/disk/moved.data"));
  EXPECT_THAT(box_.RunOrDie("unshare -m bash -e script"),
              AllOf(HasSubstr("dropped 0 recordings"), HasSubstr(kWholeChain)));
}

TEST_F(Following, ACopysLaterMtimeVouchesForNoBinary) {
  REQUIRE_PERF();
  box_.Compile("app", kChainProgram, "-O2 -Wl,--build-id=none");
  box_.Record("raw/run.data", "./app");
  WriteFile(box_ / "other.c", std::string(kChainProgram));
  box_.RunOrDie("gcc -O2 -Wl,--build-id=none -Dleaf=impostor other.c -o other; cat other > app");
  const Mount mount(source_, Options("jobs=2"));
  const std::string view = ReadFile(mount / "run.data");
  box_.RunOrDie("cp raw/run.data raw/copy.data");
  EXPECT_THAT(FoldedIn(mount, "copy.data"), Not(HasSubstr("impostor")));
  EXPECT_TRUE(ReadFile(mount / "copy.data") == view);
}

using LateNames = Kept;

TEST_F(LateNames, WarmThroughAMountRemakesExportsAndImprovesTheArchive) {
  Put("run.data");
  const Mount mount(source_, Archiving("jobs=2"));
  Warm(mount / "run.data");
  EXPECT_THAT(FoldedIn(mount, "run.data"), Not(HasSubstr("compiled")));
  const std::string view = TrailerParts::Of(ReadFile(box_ / "archive/run.data")).view;

  LoseBinary();
  WriteJitMap();
  Warm(mount / "run.data");
  LoseJitMap();
  const auto has_all_names = AllOf(HasSubstr("compiled"), HasSubstr(kWholeChain));
  EXPECT_THAT(Folded("archive/run.data"), has_all_names);
  EXPECT_THAT(FoldedIn(mount, "run.data"), has_all_names);
  EXPECT_TRUE(ReadFile(box_ / "archive/run.data").starts_with(view));
}

TEST_F(LateNames, WarmOfTheRawFileReachesAMountOfTheSameCache) {
  Put("run.data");
  const Mount mount(source_, Archiving("jobs=2"));
  Warm(mount / "run.data");
  EXPECT_THAT(FoldedIn(mount, "run.data"), Not(HasSubstr("compiled")));
  WriteJitMap();
  Warm(fmt::format("{} --cache {} --symfs {}", Raw("run.data"), box_ / "cache", box_ / "symfs"));
  LoseJitMap();
  EXPECT_THAT(FoldedIn(mount, "run.data"), HasSubstr("compiled"));
  EXPECT_TRUE(Eventually([&] { return mount.Log().find("added names") != std::string::npos; }));
  EXPECT_THAT(Folded("archive/run.data"), HasSubstr("compiled"));
}

TEST_F(LateNames, EagerLooksAgainOnlyWhileTheRecordingIsNew) {
  Put("new.data", 0);
  Put("aged.data", 1);
  box_.RunOrDie("touch -d -1hour raw/aged.data");
  const Mount mount(source_, Archiving());
  ASSERT_TRUE(Eventually([&] { return OpenErrno(box_ / "archive/new.data") == 0; }));
  EXPECT_THAT(FoldedIn(mount, "new.data"), Not(HasSubstr("compiled")));
  WriteJitMap();
  ASSERT_TRUE(
      Eventually([&] { return mount.Log().find("new.data: added names") != std::string::npos; }));
  LoseJitMap();
  EXPECT_THAT(FoldedIn(mount, "new.data"), HasSubstr("compiled"));
  EXPECT_THAT(Folded("archive/new.data"), HasSubstr("compiled"));
  EXPECT_THAT(Folded("archive/aged.data"), Not(HasSubstr("compiled")));
}

}  // namespace
}  // namespace unwindfs
