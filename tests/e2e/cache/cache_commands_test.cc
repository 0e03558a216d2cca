#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

// raw/a.data is a recording of ./app, which is in no build-id cache. `expected` is its view.
class CacheCommands : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    box_.Compile("app");
    box_.RunOrDie("mkdir raw");
    box_.Record("raw/a.data", "./app", "-N -e cpu-clock -F 999 --call-graph dwarf");
    Output("$U convert raw/a.data -o expected");
  }

  // $U is the program, and `u` runs it with the cache c.
  CommandResult Run(const std::string& script) const {
    return box_.Run(fmt::format("export U={}; u() {{ \"$U\" \"$@\" --cache c; }}; export -f u; {}",
                                Quote(UnwindfsPath()), script));
  }
  std::string Output(const std::string& script) const {
    const CommandResult result = Run("set -e; " + script);
    EXPECT_EQ(result.status, 0) << script << "\n" << result.out << result.err;
    return result.out + result.err;
  }
  // In a mount namespace of its own.
  std::string OutputWithMounts(const std::string& script) const {
    return Output(
        fmt::format("unshare {} bash -ec {}", geteuid() == 0 ? "-m" : "-rm", Quote(script)));
  }

  PerfSandbox box_;
};

TEST_F(CacheCommands, AfterWarmEveryViewIsRebuiltWithoutTheBinary) {
  Output(
      "$U convert raw/a.data -o anonymous --policy anonymous\n"
      "$U convert raw/a.data -o folded --format folded");
  EXPECT_THAT(Output("echo text >raw/notes; u warm raw"),
              testing::MatchesRegex("raw/a.data: [^\n]*\n"));
  EXPECT_THAT(Output("u warm raw/a.data"), HasSubstr("already cached"));
  EXPECT_THAT(
      Output("rm app; mv raw/a.data raw/b.data; u cache prune --cache-size 0; u cache list"),
      testing::ContainsRegex("evicted +0 +yes  /.*/raw/b.data"));
  Output(
      "u convert raw/b.data -o v; cmp v expected\n"
      "u convert raw/b.data -o v --policy anonymous; cmp v anonymous\n"
      "u convert raw/b.data -o v --format folded; cmp v folded");
  EXPECT_THAT(ReadFile(box_ / "folded"), HasSubstr("main;outer;middle;leaf"));
  EXPECT_EQ(Output(fmt::format("grep -q {0} raw/b.data; grep -rl {0} c || true", kStackSecret)),
            "");
}

TEST_F(CacheCommands, WarmingAPathInsideAMountWarmsThatMount) {
  REQUIRE_FUSE();
  Output(
      "mkdir raw/sub; mv raw/a.data raw/sub; $U convert raw/sub/a.data -o folded --format folded");
  const Mount mount(box_ / "raw");
  Output("XDG_STATE_HOME=$PWD/unused $U warm " + mount.path() + "; test ! -e unused");
  EXPECT_THAT(Output("u warm " + mount.path()), HasSubstr("sub/a.data: cached by its mount"));
  Output("rm app; test ! -e c");
  EXPECT_EQ(ReadFile(mount / ".views/sub/a.data/stacks.folded"), ReadFile(box_ / "folded"));
  EXPECT_THAT(Run("head -c 9000 raw/sub/a.data >raw/cut; u warm " + mount / "cut").err,
              HasSubstr(".views/cut/report.json"));
}

TEST_F(CacheCommands, WarmGoesOnAfterAFailure) {
  const CommandResult result = Run("head -c 9000 raw/a.data >raw/0.data; u warm raw nope app");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out, HasSubstr("raw/a.data: "));
  EXPECT_THAT(result.err, testing::AllOf(HasSubstr("raw/0.data: "), HasSubstr("nope: No such file"),
                                         HasSubstr("app: not a perf recording")));
  EXPECT_THAT(Output("u cache list"), testing::ContainsRegex("failed .*0.data: "));
  EXPECT_THAT(Output("u cache list --json"), HasSubstr("\"names_resolved\": true"));
}

TEST_F(CacheCommands, ForgetHasARecordingUnwoundAgain) {
  EXPECT_THAT(Output("mkdir -p root$PWD; mv app root$PWD; u convert raw/a.data -o v"),
              testing::AllOf(HasSubstr("warning: raw/a.data: "), HasSubstr("app")));
  EXPECT_THAT(Output("cmp -s v expected && exit 1; u cache forget raw/a.data"),
              HasSubstr("forgot "));
  Output("u convert raw/a.data -o v --symfs root; cmp v expected");
}

TEST_F(CacheCommands, ForgetAsksForForceWhenABinaryIsGone) {
  const CommandResult refused = Run("u warm -q raw; rm app; u cache forget raw/a.data");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, testing::AllOf(HasSubstr("/app"), HasSubstr("--force")));
  Output("u convert raw/a.data -o v; cmp v expected; u cache forget --force raw");
  EXPECT_THAT(Output("u cache list"), HasSubstr("0 recordings"));
  EXPECT_EQ(Run("u cache forget raw/a.data").status, 1);
}

// As a recording of `perf record --threads` is typed.
TEST_F(CacheCommands, ForgetTakesADeletedRecordingWithASlashAfterItsName) {
  Output("u warm -q raw; rm raw/a.data; u cache forget --force raw/a.data/");
  EXPECT_THAT(Output("u cache list"), HasSubstr("0 recordings"));
}

TEST_F(CacheCommands, VerifyFindsADamagedViewOnceAndItIsRebuilt) {
  Output(
      "u convert raw/a.data -o v; rm app; u cache verify\n"
      "printf XXXX | dd of=$(echo c/views/*) bs=1 seek=999 conv=notrunc");
  const CommandResult result = Run("u cache verify");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("damaged: set aside"));
  Output("u cache verify; u convert raw/a.data -o v; cmp v expected");
}

TEST_F(CacheCommands, ADamagedIndexIsSetAsideRebuiltAndLogged) {
  EXPECT_THAT(Output("u warm -q raw; rm c/index.db-*; head -c 99999 app >c/index.db\n"
                     "u convert raw/a.data -o v; cmp v expected; u cache verify; ls c/damaged"),
              HasSubstr("the index is damaged"));
}

TEST_F(CacheCommands, TheDocumentedQueryFindsRecordingsByBuildId) {
  REQUIRE_TOOL("sqlite3");
  const std::string page = ReadFile(SourcePath("docs/index.md"));
  const size_t start = page.find("```sql\n") + 7;
  WriteFile(box_ / "query", page.substr(start, page.find("```", start) - start));
  EXPECT_THAT(Output(R"(u warm -q raw; id=$(readelf -n app | awk '/Build ID/ {print $3}')
                        sed "s/BUILD_ID/$id/" query | sqlite3 -readonly c/index.db)"),
              testing::ContainsRegex("/raw/a.data.*/app"));
}

TEST_F(CacheCommands, ProcessesThatAreKilledAtAnyMomentLeaveASoundCache) {
  Output(R"(RANDOM=1
      for round in $(seq 40); do
        if ((round % 4 == 0)); then rm -rf c; else touch -r raw/a.data raw/a.data; fi
        "$U" convert raw/a.data -o a --cache c & a=$!
        "$U" convert raw/a.data -o b --cache c & b=$!
        sleep 0.0$((RANDOM % 3))$((RANDOM % 10)); kill -KILL $a || true
        wait $b; wait; cmp b expected; [ ! -e a ] || cmp a expected
        u cache verify; [ $(ls c/views | wc -l) = 1 ]; rm -f a b
      done)");
}

TEST_F(CacheCommands, AFullDiskGivesAnErrorAndIsGotOver) {
  EXPECT_THAT(OutputWithMounts(R"(
      mkdir c; mount -t tmpfs -o size=2m,mode=700 none c; u convert raw/a.data -o v
      cp raw/a.data raw/b.data; cat /dev/zero >c/filler 2>/dev/null || true
      if u convert raw/b.data -o w; then exit 1; fi; [ ! -e w ]
      rm c/filler; u convert raw/b.data -o w; cmp w expected
      rm app; u convert raw/a.data -o v; cmp v expected; u cache verify)"),
              testing::ContainsRegex("raw/b.data: .*(No space left|disk is full)"));
}

TEST_F(CacheCommands, AFullDiskEvictsViewsToMakeRoom) {
  OutputWithMounts(R"(
      mkdir c; mount -t tmpfs -o size=4m,mode=700 none c
      for i in $(seq 60); do u convert raw/a.data -o v --keep-payload e$i; done; u cache prune
      cat /dev/zero >c/filler || true; u convert raw/a.data -o v
      cmp v expected; [ $(ls c/views | wc -l) -lt 60 ]; rm c/filler; u cache verify)");
}

TEST_F(CacheCommands, PruneKeepsWhatIsOnAnUnmountedFilesystem) {
  EXPECT_THAT(OutputWithMounts(R"(
      mkdir raw/disk; mount -t tmpfs none raw/disk; cp raw/a.data raw/disk; u warm -q raw
      umount raw/disk; rm raw/a.data; u cache prune; u cache list)"),
              testing::AllOf(HasSubstr("dropped 1 recording"), HasSubstr("kept 1 recording"),
                             HasSubstr("raw/disk/a.data"), Not(HasSubstr("raw/a.data"))));
}

TEST_F(CacheCommands, PruneKeepsWhatIsUnderABindMountThatIsAway) {
  EXPECT_THAT(OutputWithMounts(R"(
      mkdir raw/bound store; mv raw/a.data store; mount --bind store raw/bound; u warm -q raw
      umount raw/bound; u cache prune; rm app; mount --bind store raw/bound
      u convert raw/bound/a.data -o v; cmp v expected; rm store/a.data; u cache prune)"),
              testing::ContainsRegex("dropped 0 .*kept 1 .*dropped 1 "));
}

// The second one gets the device and root inode of the first, as two disks in one slot do.
TEST_F(CacheCommands, PruneKeepsWhatWasOnAFilesystemThatAnotherHasReplaced) {
  EXPECT_THAT(OutputWithMounts(R"(
      mkdir disk; mount -t tmpfs none disk; cp raw/a.data disk; u warm -q disk
      umount disk; mount -t tmpfs none disk; u cache prune)"),
              HasSubstr("kept 1 recording"));
}

TEST_F(CacheCommands, RecordingsThatAreRestoredFromCopiesKeepTheirCallchains) {
  for (const char* name : {"raw/b.data", "raw/c.data"}) {
    box_.Record(name, "./app 30", "-N -e cpu-clock -F 999 --call-graph dwarf");
  }
  Output(R"(
      for f in a b c; do u convert raw/$f.data -o $f.v; done; rm app
      for f in a b c; do cp raw/$f.data raw/copy; mv raw/copy raw/$f.data; done
      for f in b a c; do u cache prune; u convert raw/$f.data -o v; cmp v $f.v; done)");
  EXPECT_THAT(Output("u cache prune; u cache list"), HasSubstr("3 recordings"));
}

// Root's copy of the recording has put all of it in the cache first.
TEST_F(CacheCommands, NothingOfAFileThatTheOwnerCannotReadReachesTheirExports) {
  REQUIRE(geteuid() == 0, "root");
  REQUIRE_TOOL("zstd");
  Output("chmod 755 .; chmod 700 app; u warm raw");
  const auto exports = [this] {
    return Output(R"(
        for f in folded flamegraph script; do u convert raw/a.data --format $f -o -; done
        u convert raw/a.data --format pprof -o - | gzip -d
        u convert raw/a.data --format symbols -o - | zstd -d)");
  };
  const auto callers = [this] {
    return Output("u convert raw/a.data --format folded -o - 2>/dev/null");
  };
  EXPECT_THAT(callers(), HasSubstr("main;outer;middle;leaf"));
  EXPECT_TRUE(exports().find("middle") != std::string::npos);
  for (const char* change :
       {"chown 54321 raw/a.data", "cp raw/a.data b; chown 54322 b; mv b raw/a.data",
        "mv app away; mkfifo -m 666 app; chown 54323 raw/a.data",
        "rm app; ln -s /dev/zero app; chown 54324 raw/a.data"}) {
    Output(change);
    EXPECT_TRUE(exports().find("middle") == std::string::npos) << change;
    EXPECT_THAT(callers(), Not(HasSubstr("leaf"))) << change;
  }
  Output("rm app; mv away app; chmod 755 app; chown 54325 raw/a.data");
  EXPECT_THAT(callers(), HasSubstr("main;outer;middle;leaf"));
}

TEST_F(CacheCommands, BinariesAreReadWithTheOwnersRights) {
  REQUIRE(geteuid() == 0, "root");
  Output(
      "chmod 755 .; chmod 700 app; cp raw/a.data raw/theirs.data; chown 54321 raw/theirs.data\n"
      "u warm raw/a.data; chown 54321 raw/a.data");
  for (const char* name : {"a", "theirs"}) {
    EXPECT_THAT(Output(fmt::format("u convert raw/{}.data --format folded -o -", name)),
                Not(HasSubstr("middle")));
  }
  Output("chown 0 raw/a.data; rm app; u convert raw/a.data -o v; cmp v expected");
}

TEST_F(CacheCommands, AServiceUserNeedsOnlyThreeCapabilities) {
  REQUIRE(geteuid() == 0, "root");
  const std::string folded = Output(R"(
      chmod 755 .; chmod 700 app; mkdir c; chown 54000 c; chown 54321 app raw/a.data
      cp raw/a.data raw/b.data; chown 54322 raw/b.data; cp "$U" unwindfs
      caps=+setuid,+setgid,+dac_read_search
      service="setpriv --reuid 54000 --regid 54000 --clear-groups --inh-caps $caps --ambient-caps $caps"
      u warm -q raw/a.data; [[ -z $(find c ! -uid 54000) ]]; u cache forget --force raw
      $service ./unwindfs warm -q raw --cache c 2>/dev/null
      for name in a b; do
        $service ./unwindfs convert raw/$name.data --format folded -o - --cache c | sed "s/^/$name /"
      done)");
  EXPECT_THAT(folded, testing::ContainsRegex("\na [^\n]*main;outer;middle;leaf"));
  EXPECT_THAT(folded, Not(testing::ContainsRegex("\nb [^\n]*middle")));
  EXPECT_THAT(Run("setpriv --bounding-set -setuid $U convert raw/a.data -o v").err,
              HasSubstr("CAP_SETUID"));
}

}  // namespace
}  // namespace unwindfs
