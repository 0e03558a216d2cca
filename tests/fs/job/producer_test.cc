#include "fs/job/producer.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <future>

#include "convert/base/file_io.h"
#include "convert/unwind/version.h"
#include "index/cache.h"
#include "index/database.h"
#include "tests/support/cache_internals.h"
#include "tests/support/files.h"
#include "tests/support/known_binary.h"
#include "tests/support/mount.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

std::string RecordingAt(uint64_t ip, int samples = 3, const ContainerSpec& container = {}) {
  RecordingBuilder builder;
  builder.Mmap("/gone/lib.so", 0x1000, 0x2000);
  for (int i = 0; i < samples; ++i) builder.Sample({.ip = ip});
  return builder.Build(container);
}

class Produce : public testing::Test {
 protected:
  Produce() { WriteFile(path_, raw_); }

  Result<job::Product> Try(job::JobRequest request = {}) {
    return TryWith(*cache_, std::move(request));
  }
  Result<job::Product> TryWith(index::Cache& cache, job::JobRequest request = {}) {
    perf::RecordingFiles files = OrDie(perf::RecordingFiles::FromPath(path_));
    files.name = "a.data";
    request.files = &files;
    request.place = index::RecordingPlace{path_, root_};
    return job::Producer(config_, &cache).Produce(request);
  }
  static std::string BytesIn(const job::Product& product) { return ReadFd(product.file.fd.get()); }

  // Each worker first runs `script`, in which $N counts the workers from 1.
  void BeforeEachWorker(const std::string& script) {
    config_.worker_program = dir_ / "worker";
    WriteFile(config_.worker_program,
              fmt::format("#!/bin/bash\ncd {}; echo >>runs; N=$(wc -l <runs)\n{}\nexec -a {} {}\n",
                          Quote(dir_.path()), script, job::kWorkerName, Quote(UnwindfsPath())));
    chmod(config_.worker_program.c_str(), 0700);
  }
  size_t Workers() const {
    return std::filesystem::exists(dir_ / "runs") ? ReadFile(dir_ / "runs").size() : 0;
  }
  bool NoFileIsLeft() const { return std::filesystem::is_empty(dir_ / "cache/views"); }

  TempDir dir_;
  std::string root_ = dir_ / "source";
  std::string path_ = dir_ / "source/a.data";
  const std::string raw_ = RecordingAt(0x1100);
  JobConfig config_{.threads = 2, .worker_program = UnwindfsPath()};
  std::unique_ptr<index::Cache> cache_ = OrDie(index::Cache::Open(dir_ / "cache", UINT64_MAX));
};

TEST_F(Produce, UnwindsOnceThenServesTheCachedFile) {
  const job::Product first = OrDie(Try());
  EXPECT_TRUE(first.unwound);
  EXPECT_EQ(first.samples, 3);
  EXPECT_EQ(BytesIn(first), ProfileOfPath(path_));
  const UniqueFd copy = OrDie(CreateMemoryFile());
  const job::Product second = OrDie(Try({.copy_fd = copy.get()}));
  EXPECT_TRUE(second.from_cache);
  EXPECT_EQ(second.samples, 3);
  EXPECT_EQ(ReadFd(copy.get()), BytesIn(first));
  EXPECT_EQ(OrDie(cache_->Verify()).problems, 0);
}

TEST_F(Produce, RebuildsAnEvictedViewAndOtherViewsWithoutUnwinding) {
  cache_ = OrDie(index::Cache::Open(dir_ / "cache", 0));
  const std::string view = BytesIn(OrDie(Try()));
  OrDie(cache_->Maintain());
  const job::Product rebuilt = OrDie(Try());
  EXPECT_FALSE(rebuilt.from_cache || rebuilt.unwound);
  EXPECT_EQ(BytesIn(rebuilt), view);
  const job::Product anonymous =
      OrDie(Try({.spec = {.view = {.policy = sanitize::Policy::kAnonymous}}}));
  EXPECT_FALSE(anonymous.from_cache || anonymous.unwound);
  EXPECT_EQ(BytesIn(anonymous), ProfileOfPath(path_, AnonymousOptions()));
}

// The recording's descriptor serves only for stat: any read or mapping of it would fail.
TEST_F(Produce, AnExportOfACachedViewReadsNothingOfItsRecording) {
  for (const sanitize::Policy policy :
       {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
    OrDie(Try({.spec = {.view = {.policy = policy}}}));
    const std::string view = ProfileOfPath(path_, {.view = {.policy = policy}});
    const perf::RecordingFiles unreadable{.main =
                                              UniqueFd(open(path_.c_str(), O_PATH | O_CLOEXEC))};
    for (const exports::Format& format : exports::AllFormats()) {
      const job::Product exported =
          OrDie(job::Producer(config_, cache_.get())
                    .Produce({.files = &unreadable,
                              .place = index::RecordingPlace{path_, root_},
                              .spec = {.format = format.name, .view = {.policy = policy}}}));
      EXPECT_EQ(BytesIn(exported), ExportOf(view, format.name)) << format.name;
    }
  }
}

TEST_F(Produce, ARenamedChmoddedOrRestoredRecordingKeepsItsCallchains) {
  OrDie(Try());
  std::filesystem::rename(path_, dir_ / "source/b.data");
  path_ = dir_ / "source/b.data";
  EXPECT_FALSE(OrDie(Try()).unwound);
  chmod(path_.c_str(), 0400);
  EXPECT_FALSE(OrDie(Try()).unwound);
  EXPECT_TRUE(OrDie(Try()).from_cache);
  WriteFile(dir_ / "copy", raw_);
  std::filesystem::rename(dir_ / "copy", path_);
  EXPECT_FALSE(OrDie(Try()).unwound);
}

TEST_F(Produce, ARewriteAtTheSameSizeAndMtimeNeverGetsTheOldView) {
  const auto mtime = std::filesystem::last_write_time(path_);
  for (uint64_t ip = 0x1101; ip < 0x1106; ++ip) {
    WriteFile(path_, RecordingAt(ip));
    std::filesystem::last_write_time(path_, mtime);
    const job::Product product = OrDie(Try());
    EXPECT_TRUE(product.unwound);
    EXPECT_THAT(ParseView(BytesIn(product)).user_chains, testing::Each(testing::ElementsAre(ip)));
  }
}

TEST_F(Produce, CallchainsOutliveASpellOfBadContents) {
  OrDie(Try());
  WriteFile(path_, raw_.substr(0, raw_.size() / 2));
  EXPECT_FALSE(Try());
  WriteFile(path_, raw_);
  EXPECT_FALSE(OrDie(Try()).unwound);
}

TEST_F(Produce, AnotherOwnerGetsNothingThatWasCached) {
  REQUIRE(geteuid() == 0, "root");
  OrDie(Try());
  ASSERT_EQ(chown(path_.c_str(), 54321, 54321), 0);
  EXPECT_TRUE(OrDie(Try()).unwound);
}

// The parent opens it, so the worker's rights would not keep it out.
TEST_F(Produce, RefusesADirectoryWhoseKallsymsIsAnotherUsers) {
  REQUIRE(geteuid() == 0, "root");
  path_ = dir_ / "source/kcore.data";
  WriteFile(path_ + "/data", raw_);
  WriteFile(path_ + "/kcore_dir/kallsyms", "ffffffff81000000 T _text\n");
  EXPECT_TRUE(Try());
  ASSERT_EQ(chown((path_ + "/data").c_str(), 54321, 54321), 0);
  const Result<job::Product> refused = Try();
  ASSERT_FALSE(refused);
  EXPECT_THAT(refused.error().message, HasSubstr("different owners"));
}

class ProduceFromAnOldIndex : public Produce {
 protected:
  // Fails if the schema, a checksum, the digest or an encoding changes without a migration.
  void OpenFrozen(const std::string& version, const std::string& recorded_in) {
    const std::string frozen = SourcePath("tests/frozen/" + version);
    WriteFile(path_, ReadHexFile(SourcePath("tests/frozen/" + recorded_in + "/recording.hex")));
    WriteFile(dir_ / "old/index.db", "");
    {
      index::Connection old(dir_ / "old/index.db");
      old.RunScript(ReadFile(frozen + "/index.sql"));
      old.Run("UPDATE recordings SET path = ?, owner = ?", path_, geteuid());
      OrDie(old.status());
    }
    const std::string fresh = Schema();
    cache_ = OrDie(index::Cache::Open(dir_ / "old", UINT64_MAX));
    EXPECT_EQ(Schema(), fresh);
    EXPECT_EQ(OrDie(cache_->Verify()).problems, 0);
  }

  std::string Schema() {
    std::string text;
    OrDie(index::CacheInternals(*cache_).database.Read([&text](index::Connection& db) {
      index::Rows rows = db.Query("SELECT sql FROM sqlite_schema ORDER BY name");
      while (rows.Next()) text += rows.Text(0) + "\n";
    }));
    return text;
  }
};

TEST_F(ProduceFromAnOldIndex, OfVersionOne) {
  OpenFrozen("version_1", "version_1");
  const job::Product view = OrDie(Try());
  EXPECT_FALSE(view.unwound);
  constexpr uint64_t kAt = 0x7f3a'5c21'1000;
  const std::vector<std::vector<uint64_t>> chains = {
      {kAt + 0x10, kAt + 0x11f, kAt + 0x22f, kAt + 0x33f},
      {kAt + 0x20, kAt + 0x11f, kAt + 0x22f, kAt + 0x33f},
      {kAt + 0x110, kAt + 0x33f},
      {kAt + 0x10, kAt + 0x11f, kAt + 0x22f, kAt + 0x33f}};
  EXPECT_EQ(ParseView(BytesIn(view)).user_chains, chains);
  EXPECT_EQ(ExportOf(BytesIn(view), "folded"), "app;root;middle 1\napp;root;outer;middle;leaf 3\n");
}

TEST_F(ProduceFromAnOldIndex, OfVersionTwo) {
  OpenFrozen("version_2", "version_2");
  const job::Product view = OrDie(Try());
  EXPECT_FALSE(view.unwound);
  EXPECT_EQ(ExportOf(BytesIn(view), "folded"),
            "app;_start;run;jit;compiled 52000000\napp;_start;run;middle;leaf;step 12000000\n");
}

TEST_F(ProduceFromAnOldIndex, OfVersionThree) {
  OpenFrozen("version_3", "version_2");
  const job::Product view = OrDie(Try());
  EXPECT_FALSE(view.unwound);
  EXPECT_EQ(ExportOf(BytesIn(view), "folded"),
            "app;_start;run;jit;compiled 52000000\napp;_start;run;middle;leaf;step 12000000\n");
}

TEST_F(Produce, CallchainsOfAnEarlierUnwinderAreReplacedOnlyIfNothingIsLost) {
  const KnownBinary binary(dir_ / "known.so");
  RecordingBuilder builder;
  binary.MapInto(builder);
  WriteFile(path_, builder.Sample(KnownBinary::Sample()).Build());
  const std::string view = BytesIn(OrDie(Try()));
  index::Connection db(dir_ / "cache/index.db");
  const int64_t names = db.Number("SELECT count(*) FROM names");
  db.Run("UPDATE recordings SET unwinder = 0");
  const auto is_the_same = [&] {
    db.Run("DELETE FROM artifacts");
    return BytesIn(OrDie(Try())) == view;
  };

  std::filesystem::rename(binary.path(), dir_ / "away");
  EXPECT_TRUE(is_the_same());
  db.Run("UPDATE recordings SET unwinder = 0");
  // The same build without its tables would give only the leaf.
  ShellOrDie(
      fmt::format("objcopy -R .eh_frame -R .eh_frame_hdr {} {}", dir_ / "away", binary.path()));
  EXPECT_TRUE(is_the_same());
  db.Run("UPDATE recordings SET unwinder = 0");
  std::filesystem::rename(dir_ / "away", binary.path());
  chmod(path_.c_str(), 0400);
  EXPECT_TRUE(is_the_same());
  EXPECT_EQ(db.Number("SELECT min(unwinder) FROM recordings"), unwind::kUnwinderVersion);
  EXPECT_EQ(db.Number("SELECT count(*) FROM names"), names);
}

TEST_F(Produce, ARefreshImprovesChainsThatLackedABinary) {
  const KnownBinary binary(dir_ / "known.so");
  RecordingBuilder builder;
  binary.MapInto(builder);
  WriteFile(path_, builder.Sample(KnownBinary::Sample()).Build());
  std::filesystem::rename(binary.path(), dir_ / "away");
  EXPECT_EQ(ParseView(BytesIn(OrDie(Try()))).user_chains.at(0).size(), 1);
  EXPECT_FALSE(OrDie(Try({.refresh = true})).has_gained);

  std::filesystem::rename(dir_ / "away", binary.path());
  EXPECT_TRUE(OrDie(Try({.refresh = true})).has_gained);
  std::filesystem::remove(binary.path());
  EXPECT_FALSE(OrDie(Try({.refresh = true})).has_gained);
  EXPECT_THAT(BytesIn(OrDie(Try({.spec = {.format = "folded"}}))),
              HasSubstr(";root;outer;middle;leaf "));
}

TEST_F(Produce, ManyCallersOnTwoHandlesUnwindOnce) {
  const std::unique_ptr<index::Cache> other = OrDie(index::Cache::Open(dir_ / "cache", UINT64_MAX));
  std::vector<std::future<job::Product>> calls(8);
  for (size_t i = 0; i < calls.size(); ++i) {
    const std::string_view format = i < 6 ? exports::kView : exports::kReport;
    calls[i] = std::async(std::launch::async, [&, i, format] {
      return OrDie(TryWith(i % 2 ? *cache_ : *other, {.spec = {.format = format}}));
    });
  }
  int unwinds = 0;
  for (std::future<job::Product>& call : calls) unwinds += call.get().unwound;
  EXPECT_EQ(unwinds, 1);
}

TEST_F(Produce, ConvertsADirectoryAndSeesAChangeInAnyPart) {
  const auto write = [this](uint64_t ip) {
    RecordingBuilder builder;
    builder.Mmap("/gone", 0x1000, 0x2000).Part(1).Sample({.ip = 0x1100}).Part(2).Sample({.ip = ip});
    builder.WriteDirectory(dir_ / "built");
  };
  path_ = dir_ / "source/threads.data";
  write(0x1200);
  std::filesystem::copy(dir_ / "built", path_);
  EXPECT_EQ(OrDie(Try()).samples, 2);
  write(0x1300);
  WriteFile(path_ + "/data.1", ReadFile(dir_ / "built/data.1"));
  EXPECT_EQ(ParseView(BytesIn(OrDie(Try()))).samples.at(1).ip, 0x1300);
}

TEST_F(Produce, RemembersBadInputUnderNoName) {
  BeforeEachWorker("");
  WriteFile(path_, raw_.substr(0, 300));
  const Error error = Try().error();
  EXPECT_THAT(error.message, testing::StartsWith("a.data: "));
  EXPECT_TRUE(NoFileIsLeft());
  cache_ = OrDie(index::Cache::Open(dir_ / "cache", UINT64_MAX));
  EXPECT_EQ(Try().error().message, error.message);
  EXPECT_EQ(Workers(), 1);
  EXPECT_EQ("a.data: " + OrDie(cache_->List()).at(0).error.value(), error.message);
  EXPECT_FALSE(Try({.retry_failed = true}));
  EXPECT_EQ(Workers(), 2);
  WriteFile(path_, raw_);
  EXPECT_TRUE(Try());
}

TEST_F(Produce, StartsAgainWhenTheWorkerIsKilled) {
  BeforeEachWorker("[ $N = 1 ] && kill -KILL $$");
  EXPECT_EQ(BytesIn(OrDie(Try())), ProfileOfPath(path_));
  EXPECT_EQ(Workers(), 2);
}

TEST_F(Produce, ReportsACrashAndDoesNotRepeatIt) {
  BeforeEachWorker("ulimit -c 0; kill -SEGV $$");
  EXPECT_THAT(Try().error().message, HasSubstr("died of signal 11"));
  EXPECT_THAT(Try().error().message, HasSubstr("died of signal 11"));
  EXPECT_EQ(Workers(), 1);
  EXPECT_TRUE(NoFileIsLeft());
}

TEST_F(Produce, TakesSigbusForASourceThatWentAway) {
  BeforeEachWorker("ulimit -c 0; kill -BUS $$");
  const Error error = Try().error();
  EXPECT_EQ(error.errno_value, EIO);
  EXPECT_THAT(error.message, HasSubstr("shrank or went away"));
}

// The filesystem is a mount of unwindfs, whose views are recordings too, and its daemon is killed.
TEST_F(Produce, AFilesystemThatDiesMidConversionLosesNothing) {
  REQUIRE_FUSE();
  WriteFile(dir_ / "disk/a.data", raw_);
  WriteFile(dir_ / "disk/b.data", RecordingAt(0x1200, 5));
  Mount disk(dir_ / "disk");
  root_ = disk.path();
  path_ = disk / "a.data";
  const std::string kept = BytesIn(OrDie(Try()));

  path_ = disk / "b.data";
  BeforeEachWorker("touch started; until [ -e dead ]; do sleep 0.01; done");
  auto call = std::async(std::launch::async, [this] { return Try(); });
  EXPECT_TRUE(Eventually([this] { return std::filesystem::exists(dir_ / "started"); }));
  disk.Kill();
  EXPECT_TRUE(Eventually([this] { return !index::RecordingId::At(path_); }));
  WriteFile(dir_ / "dead", "");
  // A kernel that reads the open file without its daemon lets the job finish.
  const Result<job::Product> cut = call.get();
  if (cut) {
    EXPECT_EQ(ParseView(BytesIn(*cut)).samples.size(), 5);
  } else {
    EXPECT_EQ(cut.error().kind, ErrorKind::kSystem) << cut.error().message;
  }
  const index::PruneSummary pruned = OrDie(cache_->Prune({}));
  EXPECT_EQ(pruned.deleted, 0);
  EXPECT_EQ(pruned.unreachable, cut ? 2 : 1);

  disk.Start();
  EXPECT_EQ(OrDie(Try({.retry_failed = true})).samples, 5);
  path_ = disk / "a.data";
  const job::Product again = OrDie(Try());
  EXPECT_FALSE(again.unwound);
  EXPECT_EQ(BytesIn(again), kept);
}

TEST_F(Produce, StoresNothingFromAWorkerThatOnlySaysItIsDone) {
  BeforeEachWorker("printf '\\5'; exec sleep 600");
  EXPECT_THAT(Try().error().message, HasSubstr("bad reply"));
  EXPECT_EQ(OrDie(cache_->Usage()).recordings, 0);
}

TEST_F(Produce, EndsAWorkerAtTheTimeLimit) {
  BeforeEachWorker("exec sleep 600");
  config_.timeout_seconds = 1;
  EXPECT_THAT(Try().error().message, HasSubstr("job-timeout"));
}

TEST_F(Produce, StopsWhenAskedAndRemembersNothing) {
  BeforeEachWorker("[ $N = 1 ] && exec sleep 600");
  std::stop_source stop;
  auto call = std::async(std::launch::async, [&] { return Try({.stop = stop.get_token()}); });
  EXPECT_TRUE(Eventually([&] { return std::filesystem::exists(dir_ / "runs") && Workers() == 1; }));
  stop.request_stop();
  EXPECT_EQ(call.get().error().errno_value, ECANCELED);
  EXPECT_TRUE(NoFileIsLeft());
}

TEST_F(Produce, ARecordingRewrittenDuringTheJobIsConvertedAgain) {
  WriteFile(dir_ / "next", RecordingAt(0x1200));
  BeforeEachWorker("[ $N = 1 ] && cat next >source/a.data");
  const job::Product product = OrDie(Try());
  EXPECT_EQ(Workers(), 2);
  EXPECT_EQ(product.id,
            OrDie(index::RecordingId::Of(OrDie(perf::RecordingFiles::FromPath(path_)))));
  EXPECT_EQ(ParseView(BytesIn(product)).samples.at(0).ip, 0x1200);
}

TEST_F(Produce, ARecordingThatIsStillGrowingGivesASnapshot) {
  WriteFile(path_, RecordingAt(0x1100, 3, {.unfinished = true}));
  WriteFile(dir_ / "more", RecordingBuilder().At(2'000'000'000).Sample({}).RecordBytes());
  BeforeEachWorker("cat more >>source/a.data");
  EXPECT_EQ(OrDie(Try()).samples, 4);
  EXPECT_EQ(Workers(), 1);
  EXPECT_EQ(OrDie(Try()).samples, 5);
}

TEST_F(Produce, ARecordingTruncatedMidConversionGivesAnErrorAndNoView) {
  WriteFile(path_, RecordingAt(0x1100, 20'000));
  const Result<job::Product> product = Try(
      {.on_progress = [this](uint64_t, uint64_t) { std::filesystem::resize_file(path_, 5000); }});
  EXPECT_EQ(product.error().kind, ErrorKind::kBadInput) << product.error().message;
  EXPECT_TRUE(NoFileIsLeft());
}

TEST_F(Produce, AFailureOfTheCopyIsNotHeldAgainstTheRecording) {
  WriteFile(dir_ / "copy", "");
  const UniqueFd read_only(open((dir_ / "copy").c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_THAT(Try({.copy_fd = read_only.get()}).error().message, HasSubstr("the output"));
  EXPECT_TRUE(OrDie(Try()).from_cache);
}

TEST(ArtifactKey, DiffersExactlyWhenTheBytesMay) {
  const auto key = [](sanitize::Policy policy, const std::vector<std::string>& kept) {
    return job::ArtifactKey({.view = {.policy = policy, .keep_payload = kept}});
  };
  EXPECT_EQ(key(sanitize::Policy::kStandard, {"a", "b"}),
            key(sanitize::Policy::kStandard, {"b", "a", "b"}));
  EXPECT_NE(key(sanitize::Policy::kStandard, {"a", "b"}),
            key(sanitize::Policy::kStandard, {"a keep=1:b"}));
  EXPECT_NE(key(sanitize::Policy::kStandard, {}), key(sanitize::Policy::kAnonymous, {}));
  EXPECT_EQ(key(sanitize::Policy::kAnonymous, {"a"}), key(sanitize::Policy::kAnonymous, {}));
  EXPECT_NE(job::ArtifactKey({.view = {.callchains = sanitize::CallchainFilter::kUser}}),
            job::ArtifactKey({}));
  EXPECT_NE(job::ArtifactKey({.view = {.names = sanitize::NamesMode::kOff}}), job::ArtifactKey({}));
  EXPECT_THAT(job::ArtifactKey({}), testing::StartsWith(UNWINDFS_VERSION));
}

}  // namespace
}  // namespace unwindfs
