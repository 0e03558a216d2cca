// Random mishaps against an index and two archives. The model is what each has been seen to hold.
#include <array>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "tests/e2e/mount/kept.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::IsSupersetOf;

using NameSet = std::set<std::string>;

NameSet KnownNamesIn(const std::string& folded) {
  NameSet names;
  for (const char* name : {"root", "outer", "middle", "leaf", "compiled"}) {
    if (folded.find(fmt::format(";{}", name)) != std::string::npos) names.insert(name);
  }
  return names;
}

size_t FramesIn(const std::string& view) {
  size_t frames = 0;
  for (const std::vector<uint64_t>& chain : ParseView(view).user_chains) frames += chain.size();
  return frames;
}

class KeepingModel : public Kept, public testing::WithParamInterface<unsigned> {
 protected:
  static constexpr size_t kRecordings = 4;

  size_t Pick(size_t limit) { return random_() % limit; }
  std::string PickPath() { return std::array{"a", "b", "sub/a"}[Pick(3)]; }

  void Step() {
    const std::string from = PickPath();
    const std::string to = PickPath();
    const bool can_move = files_.contains(from) && from != to;
    switch (Pick(12)) {
      case 0:
        if (!can_move) break;
        box_.RunOrDie(fmt::format("cp raw/{} new; mv new raw/{}", from, to));
        files_[to] = files_[from];
        break;
      case 1:
        if (!can_move) break;
        std::filesystem::rename(Raw(from), Raw(to));
        files_[to] = files_.extract(from).mapped();
        break;
      case 2:
        if (files_.erase(from) > 0) std::filesystem::remove(Raw(from));
        break;
      case 3:
        if (files_.contains(from)) box_.RunOrDie("touch raw/" + from);
        break;
      case 4:
        return Restart(/*loses_cache=*/true);
      case 5:
        Settle();  // Otherwise it is chance which of two copies was unwound in time.
        return Pick(2) == 0 ? LoseBinary() : RestoreBinary();
      case 6:
        Settle();
        return Pick(2) == 0 ? LoseJitMap() : WriteJitMap();
      case 7:
        return Restart(/*loses_cache=*/false);
      default:
        Put(to, files_[to] = Pick(kRecordings));
        if (Pick(2) == 0) return Restart(/*loses_cache=*/false);
        Settle();
    }
  }

  // The kill falls anywhere in the time that the daemon takes over a new recording.
  void Restart(bool loses_cache) {
    if (mount_) {
      std::this_thread::sleep_for(work_time_ * Pick(100) / 100);
      mount_->Kill();
      mount_.reset();
      CheckArchives();
    }
    if (loses_cache) {
      box_.RunOrDie("rm -rf cache");
      indexed_.clear();
    }
    // An archive's first mount has the policy that it is named for.
    archive_ = Pick(2) == 0 ? "standard" : "anonymous";
    policy_ = archived_[archive_].empty() || Pick(3) > 0 ? archive_
              : archive_ == "standard"                   ? "anonymous"
                                                         : "standard";
    mount_ = std::make_unique<Mount>(
        source_,
        Options(fmt::format("eager,jobs=2,archive={},policy={},callchains={},show-archived={}",
                            box_ / archive_, policy_, Pick(2) == 0 ? "all" : "user", Pick(2))));
  }

  void Settle() {
    for (const auto& [path, number] : files_) {
      const auto start = std::chrono::steady_clock::now();
      ReadFile(*mount_ / (".views/" + path + "/.warm"));
      work_time_ = std::max(work_time_ * 9 / 10, std::chrono::steady_clock::now() - start);
      const size_t frames = FramesIn(ReadFile(*mount_ / path));
      const NameSet names = KnownNamesIn(FoldedIn(*mount_, path));
      Indexed& before = indexed_[number];
      EXPECT_GE(frames, before.frames) << path;
      EXPECT_THAT(names, IsSupersetOf(before.names)) << path;
      before = {frames, names};
    }
    ASSERT_TRUE(Eventually([&] { return StatusOf(*mount_)["backlog"] == 0; }));
    CheckArchives();
    if (archive_ == "anonymous" && policy_ == "standard") return;
    EXPECT_THAT(StatusOf(*mount_)["failures"], testing::IsEmpty());
    for (const auto& [path, number] : files_)
      EXPECT_TRUE(archived_[archive_].contains(number)) << path;
  }

  void CheckArchives() {
    for (auto& [archive, profiles] : archived_) {
      std::set<size_t> found;
      std::istringstream paths(box_.Run("find " + archive + " -type f ! -name '.*'").out);
      for (std::string path; std::getline(paths, path);) {
        const std::string view = ReadFile(box_ / path);
        const size_t number = ParseView(view).samples.size() - 2;
        EXPECT_TRUE(found.insert(number).second) << path << " is a second copy";
        Archived& before = profiles[number];
        if (view == before.view) continue;
        const NameSet names = KnownNamesIn(Folded(path));
        EXPECT_GE(FramesIn(view), before.frames) << path;
        EXPECT_THAT(names, IsSupersetOf(before.names)) << path;
        EXPECT_TRUE(FramesIn(view) > before.frames || names != before.names)
            << path << " was made again for nothing";
        before = {view, FramesIn(view), names};
        if (archive == "standard") continue;
        EXPECT_EQ(box_.Run(Unwindfs("audit --policy=anonymous " + path)).status, 0) << path;
      }
      EXPECT_EQ(found.size(), profiles.size()) << archive << " has lost a profile";
    }
  }

 private:
  struct Indexed {
    size_t frames = 0;
    NameSet names;
  };
  struct Archived {
    std::string view;
    size_t frames = 0;
    NameSet names;
  };

  std::mt19937 random_{GetParam()};
  std::chrono::steady_clock::duration work_time_ = std::chrono::milliseconds(30);
  std::map<std::string, size_t> files_;  // The number of each recording in SOURCE.
  std::map<size_t, Indexed> indexed_;
  std::map<std::string, std::map<size_t, Archived>> archived_;
  std::string archive_;
  std::string policy_;
  std::unique_ptr<Mount> mount_;
};

TEST_P(KeepingModel, NothingKeptLosesAFrameOrANameOrChangesPolicy) {
  box_.RunOrDie("mkdir raw/sub");
  Restart(/*loses_cache=*/false);
  for (int step = 0; step < 30 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    Step();
  }
  Settle();
}

INSTANTIATE_TEST_SUITE_P(Seeds, KeepingModel, testing::Values(1, 2));

}  // namespace
}  // namespace unwindfs
