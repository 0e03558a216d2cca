// The tree with a real cache and real workers, called as the kernel would call it.
#include "fs/tree/view_tree.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <random>
#include <set>

#include "convert/base/file_io.h"
#include "fs/tree/paths.h"
#include "fs/tree/status.h"
#include "fs/upkeep/finisher.h"
#include "fs/upkeep/janitor.h"
#include "index/failures.h"
#include "tests/support/mount.h"
#include "tests/support/mount_recordings.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"

namespace unwindfs {
namespace {

template <typename T, typename Call>
tree::Answer<T> AnswerOf(const Call& call) {
  const auto promise = std::make_shared<std::promise<tree::Answer<T>>>();
  std::future<tree::Answer<T>> future = promise->get_future();
  call([promise](tree::Answer<T> answer) { promise->set_value(std::move(answer)); });
  return future.get();
}

class ViewTreeTest : public testing::Test {
 protected:
  ViewTreeTest() { std::filesystem::create_directory(source_.root()); }
  ~ViewTreeTest() override { views_.Stop(); }

  static tree::Caller Me() { return {.uid = geteuid(), .gid = getegid(), .pid = gettid()}; }
  std::string Raw(std::string_view name) const { return tree::ChildPath(source_.root(), name); }

  tree::Answer<tree::Entry> Lookup(std::string_view name,
                                   tree::NodeId parent = tree::NodeId::kRoot) {
    return AnswerOf<tree::Entry>([&](auto reply) { tree_.Lookup(Me(), parent, name, reply); });
  }
  tree::Answer<tree::OpenView> Open(tree::NodeId node) {
    return AnswerOf<tree::OpenView>([&](auto reply) { tree_.Open(Me(), node, reply); });
  }

  // As the kernel does it: with one more try after ESTALE, and up to the size that lookup gave.
  tree::Answer<std::string> Read(std::string_view name, bool may_retry = true) {
    const tree::Answer<tree::Entry> entry = Lookup(name);
    if (!entry) return tl::unexpected(entry.error());
    const tree::Answer<tree::OpenView> view = Open(entry->node);
    tree_.Forget(entry->node, 1);
    if (!view && view.error() == ESTALE && may_retry) return Read(name, false);
    if (!view) return tl::unexpected(view.error());
    Blob bytes(entry->attributes.status.st_size);
    OrDie(ReadFullAt(view->content->file.fd.get(), bytes, view->offset));
    return std::string(AsText(bytes));
  }

  const TempDir directory_;
  Config config_{
      .cache_dir = directory_ / "cache", .job = {.worker_program = UnwindfsPath()}, .jobs = 3};
  const tree::Source source_{std::filesystem::canonical(directory_.path()) / "raw",
                             config_.cache_dir};
  const std::unique_ptr<index::Cache> cache_ = OrDie(index::Cache::Open(config_.cache_dir, 10'000));
  tree::Views views_{config_, source_, *cache_};
  tree::ViewTree tree_{config_, views_};
};

TEST_F(ViewTreeTest, AProvisionalNodeGivesWayToOneWithTheTrueSize) {
  const std::string raw = NumberedRecording(0).Build();
  WriteFile(Raw("a"), raw);
  const tree::Entry provisional = Lookup("a").value();
  EXPECT_FALSE(provisional.attributes.settled);
  EXPECT_EQ(Open(provisional.node).error(), ESTALE);

  const tree::Entry settled = Lookup("a").value();
  EXPECT_NE(settled.node, provisional.node);
  EXPECT_TRUE(settled.attributes.settled);
  EXPECT_EQ(settled.attributes.status.st_ino, provisional.attributes.status.st_ino);
  EXPECT_EQ(settled.attributes.status.st_size, ProfileOf(raw).size());
  EXPECT_FALSE(Open(settled.node).value().keep_cache);
  EXPECT_TRUE(Open(settled.node).value().keep_cache);
}

TEST_F(ViewTreeTest, TheRetryGetsItsViewThoughTheRecordingHasChangedAgain) {
  const std::string raw = NumberedRecording(1).Build();
  WriteFile(Raw("a"), raw);
  ASSERT_EQ(Open(Lookup("a").value().node).error(), ESTALE);
  const std::string later = NumberedRecording(2, 70).Build();
  WriteFile(Raw("a"), later);
  EXPECT_EQ(Read("a", false), ProfileOf(raw));
  EXPECT_EQ(Read("a"), ProfileOf(later));
}

TEST_F(ViewTreeTest, ARetryThatFoundNoFileLeavesNoOldViewForTheNextOpen) {
  const std::string later = NumberedRecording(2, 70).Build();
  WriteFile(Raw("a"), NumberedRecording(1).Build());
  ASSERT_EQ(Open(Lookup("a").value().node).error(), ESTALE);
  std::filesystem::rename(Raw("a"), Raw("a.old"));
  ASSERT_EQ(Read("a", false).error(), ENOENT);
  WriteFile(Raw("a"), later);
  EXPECT_EQ(Read("a"), ProfileOf(later));
}

TEST_F(ViewTreeTest, ARememberedFailureNeverSaysThatTheRecordingIsGone) {
  WriteFile(Raw("a"), NumberedRecording(0).Build());
  cache_->failures().Hold(*OrDie(source_.Inspect("a")).recording,
                          job::ArtifactKey(tree::MainView().Spec(config_.view)),
                          {ErrorKind::kSystem, ENOENT, "cannot write to the cache"},
                          index::Failures::Clock::time_point::max());
  EXPECT_EQ(Read("a").error(), EIO);
}

TEST_F(ViewTreeTest, NodesOfDeletedNamesGoThoughTheKernelNeverForgetsThem) {
  const std::string raw = NumberedRecording(0).Build();
  for (const char* name : {"kept", "open", "day/deleted"}) WriteFile(Raw(name), raw);
  ASSERT_TRUE(Read("open").has_value());
  const tree::NodeId kept = Lookup("kept").value().node;
  const tree::NodeId opened = Lookup("open").value().node;
  const tree::OpenView held = Open(opened).value();
  const tree::NodeId deleted = Lookup("deleted", Lookup("day").value().node).value().node;
  ASSERT_EQ(tree_.node_count(), 5);

  std::filesystem::rename(source_.root(), directory_ / "away");
  tree_.DropDeletedNodes({});
  EXPECT_EQ(tree_.node_count(), 5);
  std::filesystem::rename(directory_ / "away", source_.root());
  for (const char* name : {"open", "day"}) std::filesystem::remove_all(Raw(name));
  tree_.DropDeletedNodes(std::chrono::hours(1));
  EXPECT_EQ(tree_.node_count(), 5);
  tree_.DropDeletedNodes({});
  EXPECT_EQ(tree_.node_count(), 3);
  EXPECT_TRUE(tree_.Admit(Me(), kept).has_value());
  EXPECT_TRUE(tree_.Admit(Me(), opened).has_value());
  EXPECT_EQ(Open(deleted).error(), ESTALE);

  WriteFile(Raw("day/deleted"), raw);
  const tree::NodeId again = Lookup("deleted", Lookup("day").value().node).value().node;
  tree_.Forget(deleted, 1);
  EXPECT_TRUE(tree_.Admit(Me(), again).has_value());
}

TEST_F(ViewTreeTest, NoNameLeadsOutOfTheSource) {
  WriteFile(directory_ / "outside", NumberedRecording(0).Build());
  std::filesystem::create_directory(Raw("sub"));
  std::filesystem::create_symlink("../outside", Raw("link"));
  std::filesystem::create_symlink("..", Raw("up"));
  for (const char* name : {"..", ".", "", "../outside", "sub/../../outside", "link", "up"}) {
    EXPECT_EQ(Lookup(name).error(), ENOENT) << name;
  }
  for (const char* path : {"../outside", "sub/../../outside", "link", "up/outside"}) {
    EXPECT_EQ(source_.OpenRecording(path).error().errno_value, ENOENT) << path;
  }
}

TEST_F(ViewTreeTest, AnAnonymousMountHidesWhatWentWrongOnTheMachine) {
  config_.view.policy = sanitize::Policy::kAnonymous;
  views_.NoteFailure({.path = "a", .file = &tree::MainView()},
                     {ErrorKind::kSystem, ENOSPC, "cannot write /home/someone/cache"});
  EXPECT_EQ(views_.RecentFailures().at(0).message,
            "a: No space left on device; the daemon's log has the details");
}

TEST_F(ViewTreeTest, TheStatusFitsInAnAttributeHoweverMuchHasFailed) {
  const std::string deep = fmt::format("{0}/{0}/{0}/{0}/{0}/{0}/", std::string(200, 'd'));
  for (int i = 0; i < 40; ++i) {
    const std::string path = deep + std::to_string(i);
    WriteFile(Raw(path), NumberedRecording(0, 1).Build());
    views_.NoteFailure({path, *OrDie(source_.Inspect(path)).recording, &tree::MainView()},
                       {.message = std::string(1000, '\xff')});
  }
  const std::string json = tree::StatusBoard(config_, views_, [] { return 0; }).Json(Me());
  EXPECT_LE(json.size(), tree::kMaxAttributeBytes);
  EXPECT_THAT(json, testing::HasSubstr(R"("truncated":true)"));
  EXPECT_THAT(json, testing::HasSubstr(R"("failed":40)"));
}

// The model: a read gives a version that the name held at some time during the read. Every part of
// the daemon but FUSE runs meanwhile, for ThreadSanitizer to watch.
TEST_F(ViewTreeTest, ConcurrentReadersSeeOnlyWholeAndCurrentVersions) {
  constexpr size_t kFiles = 3;
  constexpr size_t kVersions = 25;
  std::vector<std::string> raws;
  std::map<std::string, size_t> version_of;
  for (size_t version = 0; version < kVersions; ++version) {
    raws.push_back(NumberedRecording(version, 50 + version % 3).Build());
    version_of[ProfileOf(raws.back())] = version;
  }
  std::array<std::atomic<size_t>, kFiles> published{};
  for (size_t file = 0; file < kFiles; ++file) WriteFile(Raw(std::to_string(file)), raws[0]);

  config_.eager = true;
  config_.archive_dir = directory_ / "archive";
  OrDie(upkeep::Archive(config_).Prepare());
  upkeep::Finisher finisher(config_, source_, views_);
  const tree::StatusBoard status(config_, views_, [&] { return finisher.backlog(); });
  upkeep::Janitor janitor(config_, views_);
  const std::jthread upkeep = upkeep::Repeat([&] {
    janitor.Prune();
    janitor.Save();
    tree_.Tick();
    EXPECT_THAT(status.Json(Me()), testing::HasSubstr(R"("failures":[])"));
    return std::chrono::milliseconds(20);
  });

  const auto read_and_check = [&](size_t file) {
    const size_t oldest = published[file];
    const tree::Answer<std::string> view = Read(std::to_string(file));
    ASSERT_TRUE(view.has_value()) << view.error();
    ASSERT_TRUE(version_of.contains(*view));
    EXPECT_GE(version_of.at(*view), oldest);
  };
  std::atomic<bool> writing = true;
  std::vector<std::thread> readers(4);
  for (size_t seed = 0; seed < readers.size(); ++seed) {
    readers[seed] = std::thread([&, seed] {
      for (std::mt19937 random(seed); writing;) {
        read_and_check(random() % kFiles);
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
      }
    });
  }
  std::mt19937 random(99);
  for (size_t version = 1; version < kVersions; ++version) {
    const size_t file = random() % kFiles;
    WriteFile(directory_ / "staged", raws[version]);
    std::filesystem::rename(directory_ / "staged", Raw(std::to_string(file)));
    published[file] = version;
    if (random() % 3 != 0) read_and_check(file);
  }
  writing = false;
  for (std::thread& reader : readers) reader.join();

  for (size_t file = 0; file < kFiles; ++file) {
    const std::string archived = tree::ChildPath(config_.archive_dir, std::to_string(file));
    EXPECT_TRUE(Eventually([&] {
      const auto found = version_of.find(Shell("cat " + archived).out);
      return found != version_of.end() && found->second == published[file];
    }));
  }
  EXPECT_EQ(tree_.node_count(), 1);
  views_.Stop();
}

}  // namespace
}  // namespace unwindfs
