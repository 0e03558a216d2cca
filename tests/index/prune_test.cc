#include "tests/index/cache_fixture.h"

namespace unwindfs {
namespace {

class Prune : public CacheFixture {
 protected:
  std::vector<std::string> Listed() {
    std::vector<std::string> paths;
    for (const index::CacheEntry& entry : OrDie(cache_->List())) paths.push_back(entry.path);
    return paths;
  }
};

TEST_F(Prune, DropsDeletedRecordingsWithTheirFilesAndFailures) {
  Put("kept", "view");
  Put("gone", "view");
  Put("sub/gone", "view");
  OrDie(cache_->failures().StoreBadInput(IdOf("sub/bad"), PathOf("sub/bad"), "view", "garbled"));
  std::filesystem::remove(PathOf("gone"));
  std::filesystem::remove_all(PathOf("sub"));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 2);
  EXPECT_THAT(Listed(), testing::ElementsAre(PathOf("kept")));
  EXPECT_THAT(FilesIn("views"), testing::SizeIs(1));
}

TEST_F(Prune, FollowsARenamedRecordingEvenIfAnotherHasTakenItsName) {
  Put("a", "view");
  Put("sub/b", "view");
  std::filesystem::rename(PathOf("a"), PathOf("a.old"));
  WriteFile(PathOf("a"), "the next recording");
  std::filesystem::rename(PathOf("sub"), PathOf("moved"));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 0);
  EXPECT_THAT(Listed(), testing::ElementsAre(PathOf("a.old"), PathOf("moved/b")));
}

TEST_F(Prune, FollowsACopyThatHasNotBeenReadButNoOtherFileOfItsSize) {
  Put("a", "view", UnwindingOf(1));
  Put("b", "view", UnwindingOf(2));
  WriteFile(PathOf("old/copy"), ReadFile(PathOf("a")));
  IdOf("c");
  std::filesystem::remove(PathOf("a"));
  std::filesystem::remove(PathOf("b"));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 1);
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 0);
  EXPECT_THAT(Listed(), testing::ElementsAre(PathOf("old/copy")));
}

TEST_F(Prune, DropsTheFilesOfAMissingRecordingLongBeforeItsCallchains) {
  const index::PruneOptions options{.grace = std::chrono::hours(1)};
  Put("a", "view");
  std::filesystem::remove(PathOf("a"));
  OrDie(cache_->Prune(options));
  Sql("UPDATE recordings SET missing_since_ns = missing_since_ns - 4000000000");
  OrDie(cache_->Prune(options));
  EXPECT_THAT(FilesIn("views"), testing::IsEmpty());
  EXPECT_TRUE(OrDie(cache_->List()).at(0).is_missing);
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 1);
}

TEST_F(Prune, KeepsARecordingThatWasRestoredFromACopy) {
  Put("a", "view");
  std::filesystem::copy(PathOf("a"), PathOf("copy"));
  std::filesystem::rename(PathOf("copy"), PathOf("a"));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 0);
  EXPECT_THAT(Candidates(IdOf("a"), "a"), testing::SizeIs(1));
}

// Each copy has the inode that the other recording had, as happens on ext4.
TEST_F(Prune, KeepsRestoredRecordingsThatHaveTakenEachOthersInodes) {
  const std::string a = "the first";
  const std::string b = "the second, which is longer";
  WriteFile(PathOf("a"), a);
  WriteFile(PathOf("b"), b);
  Put("a", "view", UnwindingOf(1));
  Put("b", "view", UnwindingOf(2));
  WriteFile(PathOf("a"), b);
  WriteFile(PathOf("b"), a);
  std::filesystem::rename(PathOf("a"), PathOf("swap"));
  std::filesystem::rename(PathOf("b"), PathOf("a"));
  std::filesystem::rename(PathOf("swap"), PathOf("b"));
  for (const auto& [name, seed] : {std::pair("a", 1), std::pair("b", 2)}) {
    // The second prune drops the row that the conversion of `a` has superseded.
    EXPECT_EQ(OrDie(cache_->Prune({})).deleted, seed - 1);
    const std::vector<index::StoredRecording> stored = Candidates(IdOf(name), name);
    ASSERT_THAT(stored, testing::SizeIs(1)) << name;
    EXPECT_TRUE(stored[0].unwinding == UnwindingOf(seed));
    Store(*cache_, name, "again", {.id = IdOf(name), .key = "view", .stored = stored.data()});
  }
  EXPECT_THAT(Listed(), testing::ElementsAre(PathOf("a"), PathOf("b")));
  EXPECT_THAT(FilesIn("views"), testing::SizeIs(2));
}

TEST_F(Prune, DropsADeletedRecordingWhoseInodeAnotherHasTaken) {
  Put("a", "view", UnwindingOf(1));
  std::filesystem::rename(PathOf("a"), PathOf("b"));
  WriteFile(PathOf("b"), "another recording");
  const index::RecordingId b = Put("b", "new", UnwindingOf(2));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 1);
  EXPECT_THAT(Listed(), testing::ElementsAre(PathOf("b")));
  EXPECT_EQ(Get(b), "new");
}

TEST_F(Prune, KeepsADirectoryRecordingThatWasRestoredFromACopy) {
  WriteFile(PathOf("a/data"), "header");
  WriteFile(PathOf("a/data.0"), "samples");
  const auto id = [this] {
    return OrDie(index::RecordingId::Of(OrDie(perf::RecordingFiles::FromPath(PathOf("a")))));
  };
  EXPECT_EQ(index::RecordingId::At(PathOf("a")), id());
  const pipeline::Unwinding unwinding = UnwindingOf(1);
  const index::UnwindingRef unwound = index::UnwindingRef::To(unwinding);
  Store(*cache_, "a", "view", {.id = id(), .key = "view", .unwound = &unwound});
  std::filesystem::rename(PathOf("a"), dir_ / "backup");
  std::filesystem::copy(dir_ / "backup", PathOf("a"));
  EXPECT_EQ(OrDie(cache_->Prune({})).deleted, 0);
  EXPECT_THAT(Candidates(id(), "a"), testing::SizeIs(1));
}

TEST_F(Prune, AnUnreachableSourceDeletesNothingUnlessForced) {
  Put("a", "view");
  std::filesystem::rename(dir_ / "source", dir_ / "away");
  EXPECT_EQ(OrDie(cache_->Prune({})).unreachable, 1);
  std::filesystem::create_directory(dir_ / "source");  // Like a bare mountpoint.
  EXPECT_EQ(OrDie(cache_->Prune({})).unreachable, 1);
  EXPECT_THAT(Listed(), testing::SizeIs(1));
  EXPECT_EQ(OrDie(cache_->Prune({.drop_unreachable = true})).deleted, 1);
}

TEST_F(Prune, AFilesystemThatIsMissingUnderTheSourceDeletesNothing) {
  Put("disk/a", "view");
  std::filesystem::remove(PathOf("disk/a"));
  Sql("UPDATE recordings SET device = device + 1");
  EXPECT_EQ(OrDie(cache_->Prune({})).unreachable, 1);
}

TEST_F(Prune, WaitsOutTheGraceAndStartsItAgainIfTheRecordingReturns) {
  const index::PruneOptions options{.grace = std::chrono::hours(1)};
  const char* const wait =
      "UPDATE recordings SET missing_since_ns = missing_since_ns - 4000000000000";
  Put("a", "view");
  std::filesystem::rename(PathOf("a"), dir_ / "outside");
  EXPECT_EQ(OrDie(cache_->Prune(options)).deleted, 0);
  Sql(wait);
  std::filesystem::rename(dir_ / "outside", PathOf("a"));
  EXPECT_EQ(OrDie(cache_->Prune(options)).deleted, 0);
  std::filesystem::remove(PathOf("a"));
  EXPECT_EQ(OrDie(cache_->Prune(options)).deleted, 0);
  Sql(wait);
  EXPECT_EQ(OrDie(cache_->Prune(options)).deleted, 1);
}

TEST_F(Prune, LeavesAnotherSourcesRecordingsAlone) {
  Put("a", "view");
  std::filesystem::remove(PathOf("a"));
  EXPECT_EQ(OrDie(cache_->Prune({.root = dir_ / "sour"})).deleted, 0);
  EXPECT_EQ(OrDie(cache_->Prune({.root = dir_ / "source"})).deleted, 1);
}

}  // namespace
}  // namespace unwindfs
