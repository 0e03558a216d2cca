#include <random>

#include "index/schema.h"
#include "tests/index/cache_fixture.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using Damage = CacheFixture;
using Schema = CacheFixture;

TEST_F(Damage, AChangedViewIsSetAside) {
  const index::RecordingId id = Put("a", "the view");
  const std::string path = FilesIn("views").at(0);
  WriteFile(dir_ / "twin", "the viEw");
  std::filesystem::rename(dir_ / "twin", path);
  EXPECT_EQ(Get(id), std::nullopt);
  EXPECT_EQ(ReadFile(dir_ / "cache/damaged/view"), "the viEw");
  EXPECT_FALSE(OrDie(cache_->Lookup(id, "view")).cached);
  EXPECT_THAT(Candidates(id, "a"), SizeIs(1));
}

TEST_F(Damage, AfterAPowerCutAViewIsServedOnlyIfItsBytesReachedTheDisk) {
  const index::RecordingId lost = Put("a", "the view");
  Overwrite(FilesIn("views").at(0), 0, std::string(8, '\0'));
  const index::RecordingId whole = Put("b", "another");
  Sql("UPDATE artifacts SET stamp = 1");  // As under another boot id.
  EXPECT_EQ(Get(lost), std::nullopt);
  EXPECT_EQ(Get(whole), "another");
}

TEST_F(Damage, ATruncatedOrDeletedViewIsNotServed) {
  const index::RecordingId id = Put("a", "the view");
  std::filesystem::resize_file(FilesIn("views").at(0), 3);
  EXPECT_EQ(Get(id), std::nullopt);
  Put("a", "the view");
  std::filesystem::remove(FilesIn("views").at(0));
  EXPECT_EQ(Get(id), std::nullopt);
}

TEST_F(Damage, ATornLogLosesOnlyItsLastTransaction) {
  const index::RecordingId first = Put("a", "first");
  const index::RecordingId second = Put("b", "second");
  cache_.reset();
  Overwrite(IndexPath() + "-wal", std::filesystem::file_size(IndexPath() + "-wal") - 9, "torn");
  Reopen();
  EXPECT_EQ(Get(first), "first");
  EXPECT_EQ(Get(second), std::nullopt);
  EXPECT_EQ(OrDie(cache_->Verify()).problems, 0);
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(Damage, ChangedCallchainsOrNamesAreNeverUsed) {
  const index::RecordingId a = Put("a", "view");
  Sql("UPDATE callchains SET data = zeroblob(length(data))");
  const index::RecordingId b = Put("b", "view", UnwindingOf(2), {{"good", {1}}, {"bad", {2}}});
  Sql("UPDATE names SET data = x'03' WHERE data = x'02'");
  EXPECT_THAT(Candidates(a, "a"), IsEmpty());
  EXPECT_EQ(Candidates(b, "b").at(0).names, (symbols::StoredNames{{"good", {1}}}));
  EXPECT_EQ(OrDie(cache_->Verify()).problems, 2);
  EXPECT_EQ(OrDie(cache_->Verify()).problems, 0);
  EXPECT_THAT(Candidates(b, "b"), SizeIs(1));
}

TEST_F(Damage, AnIndexOfGarbageIsSetAsideAndRebuilt) {
  Put("a", "view");
  cache_.reset();
  Sql("SELECT count(*) FROM recordings");
  WriteFile(IndexPath(), std::string(5000, 'x'));
  Reopen();
  ASSERT_THAT(FilesIn("damaged"), SizeIs(1));
  EXPECT_EQ(ReadFile(FilesIn("damaged")[0]), std::string(5000, 'x'));
  EXPECT_EQ(Get(Put("b", "new")), "new");
  EXPECT_EQ(OrDie(cache_->Verify()).problems, 1);
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(Damage, CallchainsAreSavedFromADamagedIndexAndOtherHandlesFollow) {
  const index::RecordingId id = Put("a", "view", UnwindingOf(4), {{"lib", {9}}});
  const std::unique_ptr<index::Cache> other = OrDie(index::Cache::Open(dir_ / "cache", UINT64_MAX));
  Sql("DROP TABLE artifacts");
  EXPECT_EQ(Get(id), std::nullopt);
  EXPECT_TRUE(Candidates(id, "a").at(0).unwinding == UnwindingOf(4));
  EXPECT_THAT(Candidates(id, "a").at(0).names, SizeIs(1));
  EXPECT_TRUE(OrDie(other->OpenFile(Put("b", "new"), "view")));
  EXPECT_EQ(index::CacheInternals(*other).database.recoveries(), 0);
}

TEST_F(Damage, WhicheverPageIsGarbledNothingWrongIsServed) {
  std::vector<index::RecordingId> ids(4);
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = Put(std::to_string(i), std::to_string(i), UnwindingOf(i, 20'000));
  }
  cache_.reset();
  Sql("SELECT count(*) FROM recordings");
  const std::string sound = ReadFile(IndexPath());
  std::filesystem::copy(dir_ / "cache/views", dir_ / "views");
  constexpr size_t kPage = 16384;
  std::mt19937 random(1);
  size_t kept = 0;
  for (size_t offset = 0; offset < sound.size(); offset += kPage) {
    SCOPED_TRACE(offset / kPage);
    cache_.reset();
    std::filesystem::remove_all(dir_ / "cache");
    std::string garbled = sound;
    std::generate_n(&garbled[offset], kPage, [&] { return static_cast<char>(random()); });
    WriteFile(IndexPath(), garbled);
    std::filesystem::copy(dir_ / "views", dir_ / "cache/views");
    Reopen();
    for (size_t i = 0; i < ids.size(); ++i) {
      EXPECT_THAT(Get(ids[i]), testing::AnyOf(std::nullopt, std::optional(std::to_string(i))));
      for (const index::StoredRecording& stored : Candidates(ids[i], std::to_string(i))) {
        EXPECT_TRUE(stored.unwinding == UnwindingOf(i, 20'000));
        ++kept;
      }
    }
    EXPECT_GT(OrDie(cache_->Verify()).problems, 0);
    EXPECT_EQ(Get(Put("0", "new")), "new");
  }
  EXPECT_GT(kept, ids.size() * sound.size() / kPage / 2);
}

TEST_F(Damage, ACacheThatIsRemovedWhileOpenStartsAgain) {
  const index::RecordingId id = Put("a", "view");
  std::filesystem::remove_all(dir_ / "cache");
  EXPECT_EQ(Get(id), std::nullopt);
  EXPECT_EQ(Get(Put("a", "again")), "again");
}

TEST_F(Schema, ANewerIndexIsRefusedAndLeftUntouched) {
  Put("a", "view");
  cache_.reset();
  Sql("PRAGMA user_version = 99");
  const std::string before = ReadFile(IndexPath());
  const std::vector<std::string> entries = FilesIn("");
  EXPECT_THAT(index::Cache::Open(dir_ / "cache", 0).error().message,
              HasSubstr("newer unwindfs (schema 99"));
  EXPECT_TRUE(ReadFile(IndexPath()) == before);
  EXPECT_THAT(FilesIn(""), testing::UnorderedElementsAreArray(entries));
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(Schema, AnIndexThatIsMigratedWhileOpenIsLeftAlone) {
  const index::RecordingId id = Put("a", "view");
  Sql("DROP TABLE failures; PRAGMA user_version = 99");
  EXPECT_THAT(cache_->Lookup(id, "view").error().message, HasSubstr("newer"));
  EXPECT_FALSE(cache_->Maintain());
  EXPECT_THAT(FilesIn("damaged"), IsEmpty());
  EXPECT_THAT(FilesIn("views"), SizeIs(1));
}

TEST_F(Schema, AnotherProgramsDatabaseIsRefused) {
  cache_.reset();
  Sql("PRAGMA application_id = 0; PRAGMA user_version = 0");
  EXPECT_THAT(index::Cache::Open(dir_ / "cache", 0).error().message,
              HasSubstr("another program's"));
}

// Its rows have no fingerprint, and the query is the one in docs/index.md.
TEST_F(Schema, VersionOneKeepsEveryRowEvenWhenItIsDamaged) {
  for (const char* damage : {"", "DROP TABLE artifacts"}) {
    cache_.reset();
    std::filesystem::remove_all(dir_ / "cache");
    WriteFile(IndexPath(), "");
    Sql(ReadFile(SourcePath("tests/frozen/version_1/index.sql")) + damage);
    Reopen();
    index::RecordingId copy = OrDie(cache_->List()).at(0).id;
    ++copy.inode;
    const std::vector<index::StoredRecording> stored = Candidates(copy, "elsewhere");
    ASSERT_THAT(stored, SizeIs(1)) << damage;
    EXPECT_THAT(stored[0].names, SizeIs(1));
    EXPECT_EQ(stored[0].unwinder, 1);

    std::string query = ReadFile(SourcePath("docs/index.md"));
    query.erase(0, query.find("```sql") + 6);
    query.resize(query.find("```"));
    query.replace(query.find("BUILD_ID"), 8, "00112233445566778899aabbccddeeff01234567");
    index::Connection connection(IndexPath());
    index::Rows rows = connection.Query(query);
    ASSERT_TRUE(rows.Next());
    EXPECT_EQ(rows.Text(1), "/srv/known.so");
  }
}

TEST_F(Schema, MigratesAnOlderIndexWhollyOrNotAtAll) {
  Put("a", "view");
  std::vector<const char*> steps(index::CurrentSchema().begin(), index::CurrentSchema().end());
  steps.push_back("ALTER TABLE recordings ADD COLUMN later INTEGER DEFAULT 7");
  steps.push_back("no such statement");
  index::Connection connection(IndexPath());
  EXPECT_FALSE(index::Migrate(connection, steps));
  connection.Reset();
  EXPECT_EQ(connection.Number("PRAGMA user_version"), index::CurrentSchema().size());
  steps.pop_back();
  OrDie(index::Migrate(connection, steps));
  EXPECT_EQ(connection.Number("PRAGMA user_version"), steps.size());
  EXPECT_EQ(connection.Number("SELECT later + samples FROM recordings"), 10);
}

}  // namespace
}  // namespace unwindfs
