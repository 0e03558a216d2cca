// The archive only gains, and can be shown by a mount.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include <filesystem>

#include "convert/perfdata/bundle_name.h"
#include "tests/e2e/mount/kept.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using Archive = Kept;

std::string ErrorOfWarming(const std::string& path) {
  const auto result = Shell(Unwindfs("warm " + path));
  EXPECT_EQ(result.status, 1) << result.out;
  return result.err;
}

TEST_F(Archive, TakesARecordingOnceWhateverItsNameAndMtime) {
  Put("perf.data");
  const Mount mount(source_, Archiving());
  Warm(mount.path());
  const std::string before = ArchiveContents();
  box_.RunOrDie("touch -d 2020-01-01 raw/perf.data; mkdir raw/old; cp raw/perf.data raw/old/copy");
  Warm(mount.path());
  EXPECT_EQ(ArchiveContents(), before);
  EXPECT_EQ(std::filesystem::last_write_time(box_ / "archive/perf.data"),
            std::filesystem::last_write_time(Raw("perf.data")));

  // As perf does when it records to a name again.
  box_.RunOrDie("mv raw/perf.data raw/perf.data.old");
  Put("perf.data", 1);
  Warm(mount.path());
  EXPECT_EQ(box_.RunOrDie("cd archive; find . -type f | sort; readlink perf.data.old old/copy"),
            "./perf.data\n./perf.data.~1~\nperf.data.~1~\n../perf.data.~1~\n");
  LoseBinary();
  EXPECT_THAT(Folded("archive/perf.data.~1~"), HasSubstr("leaf 1\n"));
  EXPECT_THAT(Folded("archive/perf.data"), HasSubstr("leaf 2\n"));
}

TEST_F(Archive, KeepsItsViewAndNamesWhenTheCacheAndTheBinaryAreLost) {
  Put("run.data");
  Warm(Mount(source_, Archiving()).path());
  const std::string before = ArchiveContents();
  LoseBinary();
  box_.RunOrDie("rm -r cache");
  const Mount mount(source_, Archiving("eager,callchains=user"));
  Warm(mount.path());
  EXPECT_EQ(ArchiveContents(), before);

  // The poorer profile still has a name to give.
  WriteJitMap();
  Warm(mount.path());
  EXPECT_THAT(Folded("archive/run.data"), AllOf(HasSubstr("compiled"), HasSubstr(kWholeChain)));
}

TEST_F(Archive, NeverRedoesAViewUnderAnotherPolicy) {
  Put("run.data");
  Warm(Mount(source_, Archiving()).path());
  const std::string before = ArchiveContents();
  box_.RunOrDie("touch raw/run.data");
  const Mount mount(source_, Archiving("eager,policy=anonymous"));
  Warm(mount.path());
  EXPECT_EQ(ArchiveContents(), before);
  EXPECT_THAT(StatusOf(mount)["failures"], testing::IsEmpty());
}

TEST_F(Archive, ThatIsAnonymousGetsNoStandardView) {
  Put("run.data");
  Warm(Mount(source_, Archiving("eager,policy=anonymous")).path());
  Put("later.data", 1);
  // As it is; as a copy without extended attributes; and with its views sent on.
  for (const char* change :
       {"true", "cp -r archive copy; rm -r archive; mv copy archive", "rm archive/*"}) {
    box_.RunOrDie(change);
    const std::string before = ArchiveContents();
    const Mount mount(source_, Archiving());
    EXPECT_THAT(ErrorOfWarming(mount / "later.data"), HasSubstr("the archive is anonymous"));
    EXPECT_EQ(ArchiveContents(), before) << change;
    EXPECT_THAT(mount.StatusJson(), HasSubstr("the archive is anonymous")) << change;
    EXPECT_THAT(mount.Log(), HasSubstr("the archive is anonymous")) << change;
    EXPECT_THAT(FoldedIn(mount, "later.data"), HasSubstr(kWholeChain));
  }
}

TEST_F(Archive, SharedByTwoSourcesGetsEachRecordingOnce) {
  const std::string name(255, 'n');
  WriteFile(Raw(name), Recording(0));
  WriteFile(box_ / ("other/" + name), Recording(1));
  std::string first_round;
  for (int round = 0; round < 2; ++round) {
    const std::string options = "eager,archive=" + box_ / "archive";
    const Mount one(source_, options);
    const Mount other(box_ / "other", options);
    Warm(one.path() + " " + other.path());
    if (round == 0) first_round = ArchiveContents();
    EXPECT_EQ(ArchiveContents(), first_round);
  }
  EXPECT_THAT(NamesIn(box_ / "archive"), testing::SizeIs(3));  // One is a link.
  LoseBinary();
  EXPECT_THAT(Folded("archive/" + name) + Folded("archive/" + perf::NameWithSuffix(name, ".~1~")),
              AllOf(HasSubstr("leaf 1\n"), HasSubstr("leaf 2\n")));
}

TEST_F(Archive, TakesAViewWhoseNamesCannotBeLookedUpAndAddsThemLater) {
  Put("run.data");
  {
    const Gate gate;  // The binary's debug file never comes.
    const Mount mount(source_, Archiving("eager,debuginfod,job-timeout=2"));
    ASSERT_TRUE(Eventually([&] { return OpenErrno(box_ / "archive/run.data") == 0; }));
    EXPECT_THAT(NamesIn(box_ / "archive"), ElementsAre("run.data"));
    EXPECT_TRUE(ReadFile(box_ / "archive/run.data") == ReadFile(mount / "run.data"));
    EXPECT_THAT(mount.StatusJson(), HasSubstr("job-timeout"));
    // The downloads that were given up by now must not pass for the server's answer.
    EXPECT_THAT(ErrorOfWarming(mount.path()), HasSubstr("cannot be converted"));
    EXPECT_NE(std::filesystem::last_write_time(box_ / "archive/run.data"),
              std::filesystem::last_write_time(Raw("run.data")));
  }
  WriteJitMap();
  const Mount mount(source_, Archiving());
  EXPECT_TRUE(
      Eventually([&] { return Folded("archive/run.data").find("compiled") != std::string::npos; }));
}

TEST_F(Archive, LeavesADamagedProfileAndSaysSo) {
  Put("run.data");
  const Mount mount(source_, Archiving());
  Warm(mount.path());
  box_.RunOrDie("chmod u+w archive/*; truncate -s -20 archive/*");
  const std::string before = ArchiveContents();
  WriteJitMap();
  EXPECT_THAT(ErrorOfWarming(mount.path()), HasSubstr("its trailer is cut short"));
  EXPECT_EQ(ArchiveContents(), before);
  EXPECT_THAT(mount.StatusJson(), HasSubstr("its trailer is cut short"));
}

TEST_F(Archive, ThatIsLockedKeepsNoRecordingFromBeingConverted) {
  box_.RunOrDie("mkdir archive");
  const UniqueFd lock(open((box_ / "archive").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  const Mount mount(source_, Archiving("eager,jobs=2"));
  for (size_t number = 0; number < 2; ++number) {
    const std::string name = std::to_string(number);
    Put(name, number);
    ASSERT_TRUE(Eventually([&] { return AttributeOf(mount / name, "state") == "ready"; }));
  }
  EXPECT_THAT(NamesIn(box_ / "archive"), testing::IsEmpty());
  flock(lock.get(), LOCK_UN);
  EXPECT_TRUE(Eventually(
      [&] { return OpenErrno(box_ / "archive/0") == 0 && OpenErrno(box_ / "archive/1") == 0; }));
}

TEST_F(Archive, AFailureStaysInStatusWhenTheViewIsMadeAgain) {
  Put("odd~");
  box_.RunOrDie("touch -d -1hour raw/odd~");
  const Mount mount(source_, Archiving());
  ASSERT_TRUE(Eventually([&] { return !StatusOf(mount)["failures"].empty(); }));
  box_.RunOrDie("rm cache/views/*");
  ReadFile(mount / "odd~");
  EXPECT_THAT(mount.StatusJson(), HasSubstr("odd~: cannot archive"));
}

class OldArchive : public Kept {
 protected:
  void Thaw(const std::string& version) {
    const std::string frozen = SourcePath("tests/frozen/" + version);
    view_ = ReadHexFile(frozen + "/archived_view.hex");
    WriteFile(box_ / "archive/run.data", view_);
    WriteFile(box_ / "archive/run.data.symbols.tar.zst",
              ReadHexFile(frozen + "/archived_bundle.hex"));
    WriteFile(box_ / "run.data", ReadHexFile(frozen + "/recording.hex"));
  }

  void ExpectWholeAndLeftAlone(const std::string& folded) {
    EXPECT_EQ(FoldedIn(Mount(box_ / "archive"), "run.data"), folded);
    EXPECT_EQ(FoldedIn(Mount(source_, Archiving("show-archived")), "run.data"), folded);

    // Its binary is gone, so the view that is made now is poorer.
    box_.RunOrDie("mv run.data raw");
    for (const char* policy : {"anonymous", "standard"}) {
      const Mount mount(source_, Archiving(fmt::format("eager,policy={}", policy)));
      Warm(mount.path());
      EXPECT_THAT(StatusOf(mount)["failures"], testing::IsEmpty());
      EXPECT_THAT(NamesIn(box_ / "archive"), ElementsAre("run.data", "run.data.symbols.tar.zst"));
      EXPECT_TRUE(ReadFile(box_ / "archive/run.data") == view_);
      EXPECT_EQ(Folded("archive/run.data"), folded);
      EXPECT_EQ(FoldedIn(mount, "run.data"), folded) << policy;
    }
  }

  std::string view_;
};

TEST_F(OldArchive, OfVersionOneOpensWholeAndIsNotArchivedAgain) {
  Thaw("version_1");
  ExpectWholeAndLeftAlone("app;root;middle 1\napp;root;outer;middle;leaf 3\n");
}

TEST_F(OldArchive, OfVersionTwoOpensWholeAndIsNotArchivedAgain) {
  Thaw("version_2");
  const std::string mark = "bd68829d763aa3615b9842ef0d22bc54 0 standard d523ee987336c494";
  ASSERT_EQ(setxattr((box_ / "archive/run.data").c_str(), "user.unwindfs.recording", mark.data(),
                     mark.size(), 0),
            0);
  ExpectWholeAndLeftAlone(
      "app;_start;run;jit;compiled 52000000\napp;_start;run;middle;leaf;step 12000000\n");
}

TEST_F(Archive, GainsChainsFromWarmOnceTheBinaryIsThere) {
  Put("run.data");
  LoseBinary();
  const Mount mount(source_, Archiving());
  Warm(mount.path());
  EXPECT_THAT(Folded("archive/run.data"), Not(HasSubstr(kWholeChain)));
  RestoreBinary();
  Warm(mount.path());
  LoseBinary();
  EXPECT_THAT(FoldedIn(mount, "run.data"), HasSubstr(kWholeChain));
  EXPECT_THAT(Folded("archive/run.data"), HasSubstr(kWholeChain));
  EXPECT_THAT(NamesIn(box_ / "archive"), ElementsAre("run.data"));
}

TEST_F(Archive, LendsItsChainsAndNamesToAMountThatHasLostItsCache) {
  Put("run.data");
  WriteJitMap();
  Warm(Mount(source_, Archiving()).path());
  LoseBinary();
  box_.RunOrDie("rm -r cache symfs; mv raw/run.data raw/renamed.data");
  EXPECT_THAT(FoldedIn(Mount(source_, Archiving("jobs=2")), "renamed.data"),
              AllOf(HasSubstr("compiled"), HasSubstr(kWholeChain)));
}

TEST_F(Archive, OutdatesACachedViewThatHasLess) {
  Put("run.data");
  Warm(Mount(source_, "eager,archive=" + box_ / "archive").path());
  LoseBinary();
  EXPECT_THAT(FoldedIn(Mount(source_, Options("jobs=2")), "run.data"), Not(HasSubstr(kWholeChain)));
  const Mount mount(source_, Archiving("jobs=2"));
  EXPECT_THAT(FoldedIn(mount, "run.data"), HasSubstr(kWholeChain));
  WriteJitMap();
  box_.RunOrDie(Unwindfs("convert archive/run.data -o archive/run.data --names=add --symfs symfs"));
  LoseJitMap();
  EXPECT_THAT(Folded(mount / "run.data"), HasSubstr("compiled"));
}

TEST_F(Archive, WarmSucceedsOnlyForWhatIsArchived) {
  Put("run.data");
  Put("odd~", 1);
  const Mount mount(source_, Archiving());
  EXPECT_THAT(ShellOrDie(Unwindfs("warm " + mount / "run.data")), HasSubstr("and archived"));
  EXPECT_THAT(ErrorOfWarming(mount / "odd~"),
              AllOf(HasSubstr("not archived"), HasSubstr("rename odd~")));
}

TEST_F(Archive, TakesWholeChainsWhateverTheMountShows) {
  Put("run.data");
  const Mount mount(source_, Archiving("show-archived,callchains=kernel"));
  Warm(mount.path());
  EXPECT_TRUE(ReadFile(box_ / "archive/run.data") == Converted("run.data"));
  LoseBinary();
  box_.RunOrDie("rm raw/run.data");
  EXPECT_THAT(Folded("archive/run.data"), HasSubstr(kWholeChain));
  EXPECT_THAT(FoldedIn(mount, "run.data"), Not(HasSubstr("middle")));
}

TEST_F(Archive, LetsADirectoryAndAFileTakeEachOthersName) {
  Put("x");
  const Mount mount(source_, Archiving("show-archived"));
  Warm(mount.path());
  box_.RunOrDie("mv raw/x .; mkdir raw/x; mv x raw/x/moved");
  Put("x/new", 1);
  ASSERT_TRUE(Eventually([&] { return OpenErrno(mount / "x/new") == 0; }));
  Warm(mount / "x/moved " + mount / "x/new");
  EXPECT_THAT(Folded("archive/x/moved"), HasSubstr("leaf 1\n"));
  EXPECT_THAT(Folded("archive/x/new"), HasSubstr("leaf 2\n"));

  box_.RunOrDie("mv raw/x/new .; rm -r raw/x; mv new raw/x");
  ASSERT_TRUE(Eventually([&] { return Shell(Unwindfs("warm " + mount / "x")).status == 0; }));
  EXPECT_THAT(Folded("archive/x"), HasSubstr("leaf 2\n"));
  EXPECT_THAT(Folded("archive/x.~1~"), HasSubstr("leaf 1\n"));
}

TEST_F(Archive, WithoutAttributesKnowsACopyOfItsRecording) {
  Put("run.data");
  box_.RunOrDie("touch -d -1hour raw/run.data");
  Warm(Mount(source_, Archiving()).path());
  box_.RunOrDie(
      "cp -r --preserve=timestamps archive copy; rm -r archive cache; mv copy archive; "
      "cp raw/run.data raw/copy.data; rm raw/run.data");
  LoseBinary();
  Put("other.data", 1);
  Warm(Mount(source_, Archiving()).path());
  EXPECT_EQ(box_.RunOrDie("find archive -type l -name '*.data'"), "archive/copy.data\n");
  EXPECT_THAT(Folded("archive/copy.data"), HasSubstr(kWholeChain));
}

using ShowArchived = Kept;

TEST_F(ShowArchived, APathHasTheRecordingThatWasThereLast) {
  const Mount mount(source_, Archiving("show-archived"));
  for (const size_t number : {0, 1, 0, 1, 2, 0}) {
    Put("x.data", number);
    Warm(mount / "x.data");
    box_.RunOrDie("rm raw/x.data");
    EXPECT_THAT(FoldedIn(mount, "x.data"), HasSubstr(fmt::format("leaf {}\n", number + 1)));
  }
  EXPECT_EQ(box_.RunOrDie("find archive -type f | wc -l"), "3\n");
}

TEST_F(ShowArchived, EachSourceKeepsItsOwnProfileAtASharedName) {
  Put("x.data", 0);
  WriteFile(box_ / "other/x.data", Recording(1));
  const std::string options = "show-archived,archive=" + box_ / "archive";
  const Mount one(source_, options);
  const Mount other(box_ / "other", options);
  Warm(one.path());
  Warm(other.path());
  box_.RunOrDie("rm raw/x.data other/x.data");
  EXPECT_THAT(FoldedIn(one, "x.data"), HasSubstr("leaf 1\n"));
  EXPECT_THAT(FoldedIn(other, "x.data"), HasSubstr("leaf 2\n"));

  Put("x.data", 2);
  Warm(one / "x.data");
  box_.RunOrDie("rm raw/x.data");
  EXPECT_THAT(FoldedIn(one, "x.data"), HasSubstr("leaf 3\n"));
  EXPECT_THAT(FoldedIn(other, "x.data"), HasSubstr("leaf 2\n"));
}

TEST_F(ShowArchived, AProfileOutlivesItsRecordingAtEachOfItsPaths) {
  Put("host/a.data");
  box_.RunOrDie("cp -p raw/host/a.data raw/host/copy.data");
  WriteJitMap();
  Mount mount(source_, Archiving("eager,show-archived"));
  Warm(mount.path());
  const std::string sum =
      "cd " + mount.path() + "; cksum host/* .views/host/*/{*.svg,*.json,*.gz,*.txt,user.data}";
  const std::string before = ShellOrDie(sum);

  box_.RunOrDie("rm raw/host/a.data");
  EXPECT_EQ(ShellOrDie(sum), before);
  mount.Stop();
  LoseBinary();
  box_.RunOrDie("rm -r raw/host cache symfs");
  mount.Start();
  EXPECT_THAT(NamesIn(mount.path()), ElementsAre("host"));
  EXPECT_EQ(ShellOrDie(sum), before);

  Put("host/a.data", 1);
  EXPECT_THAT(FoldedIn(mount, "host/a.data"), Not(HasSubstr("compiled")));
  EXPECT_EQ(OpenErrno(mount / "host/none.data"), ENOENT);
  EXPECT_EQ(OpenErrno(Mount(source_, Archiving()) / "host/copy.data"), ENOENT);
}

TEST_F(ShowArchived, ObeysTheMountsPolicyAndFollowsNoLinkOut) {
  Put("run.data");
  Warm(Mount(source_, Archiving()).path());
  box_.RunOrDie(
      "mv raw/run.data .; ln -s ../run.data archive/up; ln -s $PWD/run.data archive/absolute");
  const Mount mount(source_, Archiving("show-archived,policy=anonymous"));
  EXPECT_THAT(NamesIn(mount.path()), ElementsAre("run.data"));
  EXPECT_EQ(Shell(Unwindfs("audit --policy=anonymous " + mount / "run.data")).status, 0);
  EXPECT_THAT(ReadFile(mount / ".views/run.data/script.txt"),
              AllOf(HasSubstr("middle"), Not(HasSubstr(box_.path()))));
}

TEST_F(ShowArchived, HasTheRecordingsReaders) {
  REQUIRE_ROOT();
  Put("marked.data", 0);
  Put("plain.data", 1);
  box_.RunOrDie("chown 61001 raw/*");
  const Mount mount(source_, Archiving("eager,show-archived,allow_other,readers=users"));
  Warm(mount.path());
  ASSERT_EQ(removexattr((box_ / "archive/plain.data").c_str(), "user.unwindfs.recording"), 0);
  box_.RunOrDie("rm raw/*");
  const auto as = [&](const char* identity, const std::string& command) {
    return Shell(
        fmt::format("cd {}; setpriv --regid=61000 {} {}", mount.path(), identity, command));
  };
  for (const char* reader : {"--reuid=61001 --clear-groups", "--reuid=61002 --groups=users"}) {
    EXPECT_EQ(as(reader, "ls").out, "marked.data\nplain.data\n");
    EXPECT_EQ(as(reader, "cat marked.data plain.data .views/plain.data/stacks.folded").status, 0);
  }
  const char* const stranger = "--reuid=61003 --clear-groups";
  EXPECT_EQ(as(stranger, "ls").out, "");
  EXPECT_THAT(as(stranger, "cat marked.data").err, HasSubstr("Permission denied"));
}

}  // namespace
}  // namespace unwindfs
