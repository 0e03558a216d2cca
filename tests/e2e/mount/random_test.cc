// Seeded random histories: of changes to SOURCE, checked against a model, and of kills.
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>
#include <set>
#include <thread>

#include "convert/base/file_io.h"
#include "tests/e2e/mount/served.h"
#include "tests/support/profile_files.h"

namespace unwindfs {
namespace {

struct Version {
  std::string raw;
  std::string view;
};

// The model: each name holds a version, and a descriptor keeps the version that it opened.
class ModelTest : public Served, public testing::WithParamInterface<unsigned> {
 protected:
  size_t Pick(size_t count) { return random_() % count; }
  std::string PickName() { return fmt::format("{}{}", Pick(2) == 0 ? "" : "sub/", Pick(3)); }

  void ChangeSource(const std::string& name) {
    const bool exists = files_.contains(name);
    const Version* version = &versions_[Pick(versions_.size())];
    switch (Pick(exists ? 6 : 2)) {
      case 0:
        ReplaceFile(Raw(name), version->raw);
        break;
      case 1:
        WriteFile(Raw(name), version->raw);
        break;
      case 2: {
        const auto mtime = std::filesystem::last_write_time(Raw(name));
        WriteFile(Raw(name), version->raw);
        std::filesystem::last_write_time(Raw(name), mtime);
        break;
      }
      case 3: {
        const std::string target = PickName();
        std::filesystem::rename(Raw(name), Raw(target));
        version = files_.extract(name).mapped();
        files_[target] = version;
        return;
      }
      case 4:
        ASSERT_EQ(chmod(Raw(name).c_str(), Pick(2) == 0 ? 0600 : 0644), 0);
        return;
      default:
        std::filesystem::remove(Raw(name));
        files_.erase(name);
        return;
    }
    files_[name] = version;
  }

  void CheckMount(const Mount& mount, const std::string& name) {
    const std::string path = mount / name;
    if (!files_.contains(name)) {
      ASSERT_EQ(OpenErrno(path), ENOENT);
      return;
    }
    const std::string& view = files_[name]->view;
    if (view.empty()) {
      ASSERT_EQ(OpenErrno(path), EIO);
    } else if (Pick(3) == 0) {
      ASSERT_EQ(std::filesystem::file_size(path), view.size());
    } else if (Pick(3) == 0) {
      held_.emplace_back(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), &view);
    } else {
      ASSERT_TRUE(ReadFile(path) == view);
    }
  }

  void CheckListing(const Mount& mount) const {
    std::set<std::string> expected = {"sub"};
    for (const auto& file : files_) expected.insert(file.first);
    std::vector<std::string> found = NamesIn(mount.path());
    for (const std::string& name : NamesIn(mount / "sub")) found.push_back("sub/" + name);
    ASSERT_THAT(found, testing::ElementsAreArray(expected));
  }

  void CheckHeld() {
    for (const auto& held : held_) EXPECT_TRUE(ReadFd(held.first.get()) == *held.second);
    held_.clear();
  }

  std::mt19937 random_{GetParam()};
  std::vector<Version> versions_;
  std::map<std::string, const Version*> files_;
  std::vector<std::pair<UniqueFd, const std::string*>> held_;
};

TEST_P(ModelTest, TheMountFollowsTheSource) {
  for (uint64_t number = 0; number < 6; ++number) {
    const std::string raw = NumberedRecording(number, number < 4 ? 200 : 50 * number).Build();
    versions_.push_back({raw, ProfileOf(raw)});
  }
  versions_.push_back({.raw = versions_[0].raw.substr(0, 1000)});
  std::filesystem::create_directory(Raw("sub"));
  const size_t cap = 2 * versions_[0].view.size();
  Mount mount(source_, fmt::format("cache-size={}{}", cap, GetParam() % 2 == 0 ? ",eager" : ""));

  for (int step = 0; step < 600 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    const size_t choice = Pick(100);
    if (choice < 35) {
      ChangeSource(PickName());
    } else if (choice < 90) {
      CheckMount(mount, PickName());
    } else if (choice < 95) {
      CheckListing(mount);
    } else {
      CheckHeld();
      if (choice < 99) continue;
      ASSERT_EQ(mount.Stop(), 0);
      mount.Start();
    }
  }
  CheckHeld();
  EXPECT_TRUE(Eventually([&] { return StatusOf(mount)["cache"]["file_bytes"] <= cap; }));
  EXPECT_EQ(Shell(Unwindfs("cache verify --cache " + mount.cache())).status, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, testing::Values(1, 2));

// Nothing when the read fails, as it does once the daemon is dead.
std::optional<std::string> TryToRead(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Result<std::string> contents = ReadToEnd(fd.get(), SIZE_MAX);
  if (!contents) return std::nullopt;
  return *std::move(contents);
}

using Killing = Served;

TEST_F(Killing, AfterEachOfTwoHundredKillsEveryViewIsRightAndTheCacheIsClean) {
  REQUIRE_PERF();
  constexpr size_t kFiles = 3;
  box_.Compile("app");
  box_.Record("raw/0", "./app 50", "-e cpu-clock -F 999 --call-graph dwarf -k mono");
  std::vector<Version> versions = {{ReadFile(Raw("0")), Converted("0")}};
  for (uint64_t number = 1; number < 6; ++number) {
    WriteFile(Raw("0"), NumberedRecording(number, 400 * number).Build());
    versions.push_back({ReadFile(Raw("0")), Converted("0")});
  }
  std::mt19937 random(6);
  std::array<const Version*, kFiles> files{};
  const auto rewrite = [&](size_t file) {
    files[file] = &versions[random() % versions.size()];
    WriteFile(Raw(std::to_string(file)), files[file]->raw);
  };
  for (size_t file = 0; file < kFiles; ++file) rewrite(file);
  Mount mount(source_, "eager,jobs=2,cache-size=200K,archive=" + box_ / "archive");

  // Kills fall anywhere in the time that the load takes on this machine, at its present speed.
  auto load_time = std::chrono::steady_clock::duration(std::chrono::milliseconds(20));
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    rewrite(random() % kFiles);
    rewrite(random() % kFiles);
    std::vector<std::thread> readers;
    readers.reserve(2 * kFiles);
    for (size_t reader = 0; reader < 2 * kFiles; ++reader) {
      readers.emplace_back([&, file = reader % kFiles] {
        while (const auto contents = TryToRead(mount / std::to_string(file))) {
          ASSERT_TRUE(*contents == files[file]->view);
          std::this_thread::sleep_for(std::chrono::milliseconds(2));
        }
      });
    }
    std::this_thread::sleep_for(load_time * (random() % 1500) / 1000);
    mount.Kill();
    for (std::thread& reader : readers) reader.join();

    mount.Start();
    const auto start = std::chrono::steady_clock::now();
    for (size_t file = 0; file < kFiles; ++file) {
      EXPECT_TRUE(TryToRead(mount / std::to_string(file)) == files[file]->view) << mount.Log();
    }
    load_time = (3 * load_time + 2 * (std::chrono::steady_clock::now() - start)) / 4;
    const CommandResult verified = Shell(Unwindfs("cache verify --cache " + mount.cache()));
    EXPECT_EQ(verified.status, 0) << verified.out << verified.err;
  }
  EXPECT_EQ(mount.Stop(), 0);
  size_t archived = 0;
  for (const std::string& name : NamesIn(box_ / "archive")) {
    if (name.starts_with('.')) continue;
    ++archived;
    const std::string view = ReadFile(box_ / "archive/" + name);
    EXPECT_TRUE(std::any_of(versions.begin(), versions.end(), [&](const Version& version) {
      return version.view == view;
    })) << name;
  }
  EXPECT_GT(archived, 0);
}

}  // namespace
}  // namespace unwindfs
