#include <future>
#include <thread>

#include "index/failures.h"
#include "tests/index/cache_fixture.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using CacheTest = CacheFixture;

TEST_F(CacheTest, GivesBackWhatWasStoredAfterReopening) {
  pipeline::Unwinding unwinding = UnwindingOf(5, 500'000);
  unwinding.sample_chains.emplace_back(100'000, 0xfedcba98);
  const symbols::StoredNames names = {{std::string("k\0y", 3), {1, 2}}, {"empty", {}}};
  const index::RecordingId id = Put("a", "the view", unwinding, names);
  Reopen();
  EXPECT_EQ(Get(id), "the view");
  EXPECT_EQ(Get(id, "other"), std::nullopt);
  const std::vector<index::StoredRecording> stored = Candidates(id, "a");
  ASSERT_THAT(stored, SizeIs(1));
  EXPECT_TRUE(stored[0].is_current);
  EXPECT_TRUE(stored[0].unwinding == unwinding);
  EXPECT_EQ(stored[0].names, names);
  EXPECT_EQ(OrDie(cache_->Lookup(id, "other")).samples, 3);
}

TEST(Checksum, IsTheSameReadOrMappedAndCoversTheLastByte) {
  for (const size_t size : {0, 1, 128 << 10, (128 << 10) + 1, 4 << 20, (4 << 20) + 5}) {
    const UniqueFd file = MemoryFileWith(std::string(size, 'a'));
    const uint64_t checksum = OrDie(index::ChecksumFile(file.get()));
    EXPECT_EQ(OrDie(index::ChecksumMappedFile(file.get())), checksum) << size;
    OrDie(WriteAllAt(file.get(), AsBytes("b"), std::max<size_t>(size, 1) - 1));
    EXPECT_NE(OrDie(index::ChecksumMappedFile(file.get())), checksum) << size;
  }
}

TEST_F(CacheTest, OffersOnlyCallchainsToAChangedFile) {
  index::RecordingId id = Put("a", "view");
  ++id.ctime_ns;
  EXPECT_EQ(Get(id), std::nullopt);
  EXPECT_EQ(OrDie(cache_->Lookup(id, "view")).size, std::nullopt);
  ASSERT_THAT(Candidates(id, "renamed"), SizeIs(1));
  EXPECT_FALSE(Candidates(id, "renamed")[0].is_current);
  ++id.size;
  EXPECT_THAT(Candidates(id, "a"), IsEmpty());
}

TEST_F(CacheTest, OffersNothingToAnotherOwner) {
  index::RecordingId id = Put("a", "view");
  ++id.owner;
  EXPECT_EQ(Get(id), std::nullopt);
  EXPECT_EQ(OrDie(cache_->Lookup(id, "view")).samples, std::nullopt);
  EXPECT_THAT(Candidates(id, "a"), IsEmpty());
}

TEST_F(CacheTest, CarriesCallchainsAndNamesOverARenumberedDevice) {
  index::RecordingId id = Put("a", "view", UnwindingOf(2), {{"lib", {9}}});
  ++id.device;
  const index::StoredRecording stored = Candidates(id, "a").at(0);
  Store(*cache_, "a", "again", {.id = id, .key = "view", .stored = &stored});
  EXPECT_EQ(Get(id), "again");
  EXPECT_EQ(Candidates(id, "a").at(0).names, stored.names);
  EXPECT_EQ(OrDie(cache_->Usage()).recordings, 1);
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(CacheTest, OffersACopyItsOwnCallchainsAmongManyOfItsSize) {
  for (uint8_t i = 10; i < 30; ++i) Put(std::to_string(i), "view", UnwindingOf(i));
  std::filesystem::copy(PathOf("13"), PathOf("copy"));
  const std::vector<index::StoredRecording> stored = Candidates(IdOf("copy"), "copy");
  ASSERT_THAT(stored, SizeIs(1));
  EXPECT_TRUE(stored[0].unwinding == UnwindingOf(13));
}

TEST_F(CacheTest, KeepsTheCallchainsOfAnOverwrittenRecordingButNotOfASnapshot) {
  Put("a", "view", UnwindingOf(1));
  const std::string first = ReadFile(PathOf("a"));
  WriteFile(PathOf("a"), std::string(500, 'b'));
  Put("a", "view", UnwindingOf(2));
  WriteFile(PathOf("a"), "final header" + std::string(900, 'b'));
  Put("a", "view", UnwindingOf(3));
  EXPECT_EQ(OrDie(cache_->Usage()).recordings, 2);
  WriteFile(PathOf("back"), first);
  EXPECT_TRUE(Candidates(IdOf("back"), "back").at(0).unwinding == UnwindingOf(1));
}

TEST_F(CacheTest, NewNamesReachCopiesAndDropWhatWasMadeWithoutThem) {
  const index::RecordingId a = Put("a", "view");
  std::filesystem::copy(PathOf("a"), PathOf("b"));
  const index::RecordingId b = Put("b", "view");
  const index::StoredRecording stored = Candidates(a, "a").at(0);
  for (const auto& [name, id] : {std::pair("a", a), std::pair("b", b)}) {
    Store(*cache_, name, "0x10", {.id = id, .key = "folded"});
  }
  const symbols::StoredNames names = {{"jit 7", {1}}};
  Store(*cache_, "a", "named", {.id = a, .key = "view", .stored = &stored, .new_names = &names});
  for (const auto& [name, id] : {std::pair("a", a), std::pair("b", b)}) {
    EXPECT_EQ(Get(id, "folded"), std::nullopt);
    EXPECT_EQ(Candidates(id, name).at(0).names, names);
  }
  EXPECT_EQ(Get(a), "named");
  EXPECT_EQ(Get(b), std::nullopt);
  OrDie(cache_->Forget(b));
  EXPECT_THAT(Candidates(b, "b"), IsEmpty());
}

TEST_F(CacheTest, EvictsTheLeastRecentlyUsedAndKeepsItsSizeAndCallchains) {
  Reopen(25);
  const index::RecordingId a = Put("a", std::string(10, 'a'));
  const index::RecordingId b = Put("b", std::string(10, 'b'));
  ASSERT_TRUE(Get(a));
  Reopen(25);
  const index::RecordingId c = Put("c", std::string(10, 'c'));
  EXPECT_TRUE(Get(a) && Get(c));
  EXPECT_FALSE(Get(b));
  const index::ArtifactState state = OrDie(cache_->Lookup(b, "view"));
  EXPECT_EQ(state.size, 10);
  EXPECT_FALSE(state.cached);
  EXPECT_THAT(Candidates(b, "b"), SizeIs(1));
  EXPECT_EQ(OrDie(cache_->Usage()).file_bytes, 20);
  EXPECT_THAT(FilesIn("views"), SizeIs(2));
}

TEST_F(CacheTest, SparesAFileThatAnotherUserOfTheCacheHasOpen) {
  const index::RecordingId id = Put("a", "view");
  std::optional<index::CachedFile> open = OrDie(cache_->OpenFile(id, "view"));
  const std::unique_ptr<index::Cache> other = OrDie(index::Cache::Open(dir_ / "cache", 0));
  OrDie(other->Maintain());
  EXPECT_EQ(Get(id), "view");
  open.reset();
  OrDie(other->Maintain());
  EXPECT_EQ(Get(id), std::nullopt);
}

TEST_F(CacheTest, AReaderKeepsTheOldViewOfARewrittenRecording) {
  const std::optional<index::CachedFile> old = OrDie(cache_->OpenFile(Put("a", "old"), "view"));
  WriteFile(PathOf("a"), "rewritten, and longer");
  EXPECT_EQ(Get(Put("a", "new")), "new");
  EXPECT_EQ(ReadFd(old.value().fd.get()), "old");
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(CacheTest, SweepsWhatAKilledWriterLeftButNotWhatIsBeingWritten) {
  const index::RecordingId id = Put("a", "view");
  OrDie(cache_->Stage()).Keep();
  const index::StagedFile unfinished = OrDie(cache_->Stage());
  WriteFile(dir_ / "cache/views/notes.txt", "not the cache's");
  ASSERT_THAT(FilesIn("views"), SizeIs(4));
  OrDie(cache_->Maintain());
  EXPECT_THAT(FilesIn("views"), SizeIs(3));
  EXPECT_THAT(FilesIn("views"), testing::Contains(HasSubstr(unfinished.name())));
  EXPECT_EQ(Get(id), "view");
}

TEST_F(CacheTest, KeepsNothingThatWasMadeFromForgottenCallchains) {
  const index::RecordingId id = Put("a", "view", UnwindingOf(1));
  const index::StoredRecording forgotten = Candidates(id, "a").at(0);
  OrDie(cache_->Forget(id));
  EXPECT_THAT(FilesIn("views"), IsEmpty());
  Put("a", "view", UnwindingOf(2));
  Store(*cache_, "a", "export", {.id = id, .key = "export", .stored = &forgotten});
  EXPECT_EQ(Get(id, "export"), std::nullopt);
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(CacheTest, RemembersBadInputUntilTheRecordingChanges) {
  index::RecordingId id = IdOf("a");
  OrDie(cache_->failures().StoreBadInput(id, PathOf("a"), "view", "garbled"));
  Reopen();
  EXPECT_EQ(OrDie(cache_->Lookup(id, "view")).failure.value().message, "garbled");
  EXPECT_FALSE(OrDie(cache_->Lookup(id, "other")).failure);
  ++id.ctime_ns;
  EXPECT_FALSE(OrDie(cache_->Lookup(id, "view")).failure);
}

TEST_F(CacheTest, RemembersOtherFailuresUntilTheyExpire) {
  const auto now = index::Failures::Clock::now();
  cache_->failures().Hold(IdOf("a"), "view", {}, now + std::chrono::hours(1));
  cache_->failures().Hold(IdOf("b"), "view", {}, now);
  EXPECT_TRUE(OrDie(cache_->Lookup(IdOf("a"), "view")).failure);
  EXPECT_FALSE(OrDie(cache_->Lookup(IdOf("b"), "view")).failure);
}

TEST_F(CacheTest, IsPrivateWhateverTheUmask) {
  cache_.reset();
  std::filesystem::remove_all(dir_ / "cache");
  const mode_t before = umask(0);
  mkdir((dir_ / "cache").c_str(), 0777);
  Reopen();
  OrDie(cache_->Lock(Put("a", "view"), {}));
  umask(before);
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(dir_ / "cache").permissions(), perms::owner_all);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(dir_ / "cache")) {
    EXPECT_EQ(entry.status().permissions() & ~perms::owner_all, perms::none) << entry.path();
  }
}

TEST_F(CacheTest, RefusesADirectoryThatOthersShare) {
  WriteFile(dir_ / "shared/theirs", "");
  chmod((dir_ / "shared").c_str(), 0777);
  EXPECT_THAT(index::Cache::Open(dir_ / "shared", 0).error().message,
              HasSubstr("other users can write"));
  EXPECT_FALSE(std::filesystem::exists(dir_ / "shared/index.db"));
}

TEST_F(CacheTest, ALockExcludesOthersUntilItIsClosed) {
  const index::RecordingId id = IdOf("a");
  UniqueFd held = OrDie(cache_->Lock(id, {}));
  EXPECT_TRUE(cache_->Lock(IdOf("b"), {}));
  std::atomic<bool> released = false;
  const std::jthread waiter([&] {
    OrDie(cache_->Lock(id, {}));
    EXPECT_TRUE(released);
  });
  std::jthread([&](const std::stop_token& stop) {
    EXPECT_EQ(cache_->Lock(id, stop).error().errno_value, ECANCELED);
  }).request_stop();
  released = true;
  held.Reset();
}

TEST_F(CacheTest, TheLogIsEmptiedOnceItIsLong) {
  const index::RecordingId id = Put("a", "view", UnwindingOf(1, 17 << 20));
  Reopen();
  OrDie(cache_->Maintain());
  Reopen();
  EXPECT_LT(index::CacheInternals(*cache_).database.log_bytes(), 1 << 20);
  EXPECT_THAT(Candidates(id, "a"), SizeIs(1));
}

TEST_F(CacheTest, ACheckpointWaitsForAnotherConnectionsWriteLock) {
  Put("a", "view", UnwindingOf(1, 100'000));
  const uintmax_t before = std::filesystem::file_size(IndexPath());
  index::Connection writer(IndexPath());
  writer.Run("BEGIN IMMEDIATE");
  std::future<Result<>> synced = std::async(std::launch::async, [&] { return cache_->Sync(); });
  EXPECT_EQ(synced.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  EXPECT_EQ(std::filesystem::file_size(IndexPath()), before);
  writer.Run("COMMIT");
  OrDie(synced.get());
  EXPECT_GT(std::filesystem::file_size(IndexPath()), before + 100'000);
}

TEST_F(CacheTest, ManyThreadsOnTwoHandlesSeeOnlyWholeViews) {
  Reopen(3000);
  const std::unique_ptr<index::Cache> other = OrDie(index::Cache::Open(dir_ / "cache", 3000));
  std::vector<index::RecordingId> ids(6);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = IdOf(std::to_string(i));
  const pipeline::Unwinding unwinding = UnwindingOf(1);
  const index::UnwindingRef unwound = index::UnwindingRef::To(unwinding);
  const auto work = [&](index::Cache* cache, size_t stride) {
    for (size_t step = 0; step < 40; ++step) {
      const size_t i = step * stride % ids.size();
      const std::string view(1000, static_cast<char>('a' + i));
      if (const std::optional<index::CachedFile> file = OrDie(cache->OpenFile(ids[i], "view"))) {
        EXPECT_EQ(ReadFd(file->fd.get()), view);
      } else {
        Store(*cache, std::to_string(i), view, {.id = ids[i], .key = "view", .unwound = &unwound});
      }
      if (step % 8 == 0) OrDie(index::CacheInternals(*cache).files.Sweep());
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i <= 8; ++i) threads.emplace_back(work, (i % 2 ? cache_ : other).get(), i);
  }
  OrDie(cache_->Maintain());
  EXPECT_EQ(OrDie(cache_->Verify()).problems + index::CacheInternals(*other).files.damaged(), 0);
  EXPECT_LE(FilesIn("views").size(), 3);
}

}  // namespace
}  // namespace unwindfs
