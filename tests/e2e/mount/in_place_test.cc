// Profiles in SOURCE, which are served as they are if they meet the mount's options.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "convert/base/file_io.h"
#include "tests/e2e/mount/served.h"
#include "tests/support/mount_recordings.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

class InPlace : public Served {
 protected:
  std::string AddProfile(std::string_view name, uint64_t number = 0, size_t samples = 50,
                         const sanitize::ViewOptions& view = {}) const {
    std::string bytes = ProfileOf(NumberedRecording(number, samples).Build(), {.view = view});
    WriteFile(Raw(name), bytes);
    return bytes;
  }
  static size_t CachedFiles(const Mount& mount) { return StatusOf(mount)["cache"]["files"]; }
  static UniqueFd Open(const std::string& path) {
    return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  }
};

TEST_F(InPlace, NoCopyIsCachedWhoeverAsksAndAfterARemount) {
  const std::string first = AddProfile("first.data", 1);
  Mount mount(source_, "eager");
  const std::string second = AddProfile("second.data", 2, 20'000);
  ASSERT_TRUE(Eventually([&] { return StatusOf(mount)["views"]["ready"] == 2; }));
  ShellOrDie(Unwindfs("warm -q " + mount.path()));
  ShellOrDie(Unwindfs(fmt::format("warm -q --cache {} {}", mount.cache(), source_)));
  mount.Stop();
  mount.Start();
  EXPECT_EQ(AttributeOf(mount / "second.data", "state"), "ready");
  EXPECT_EQ(AttributeOf(mount / "second.data", "samples"), "20000");
  EXPECT_TRUE(ReadFile(mount / "first.data") == first);
  EXPECT_TRUE(ReadFile(mount / "second.data") == second);
  EXPECT_EQ(CachedFiles(mount), 0);
  EXPECT_THAT(NamesIn(mount.cache() + "/views"), testing::IsEmpty());
  EXPECT_THAT(ShellOrDie(Unwindfs("cache list --cache " + mount.cache())), HasSubstr("in place"));

  EXPECT_EQ(ReadFile(mount / ".views/first.data/stacks.folded"), ExportOf(first, "folded"));
  EXPECT_EQ(CachedFiles(mount), 1);
  EXPECT_TRUE(Converted("first.data", "--cache " + mount.cache()) == first);
}

TEST_F(InPlace, OneThatDoesNotMeetTheOptionsIsConverted) {
  const std::string standard = AddProfile("standard.data", 1);
  for (const std::string option : {"policy=anonymous", "names=off", "callchains=kernel"}) {
    const Mount mount(source_, option);
    const std::string served = ReadFile(mount / "standard.data");
    EXPECT_TRUE(served != standard && served == Converted("standard.data", "--" + option));
    EXPECT_EQ(CachedFiles(mount), 1) << option;
    EXPECT_THAT(ShellOrDie("ls -l " + mount.path()), HasSubstr(fmt::format(" {} ", served.size())));
  }
  const std::string anonymous =
      AddProfile("a.data", 2, 50, {.policy = sanitize::Policy::kAnonymous});
  const Mount mount(source_, "policy=anonymous");
  EXPECT_TRUE(ReadFile(mount / "a.data") == anonymous);
  EXPECT_EQ(CachedFiles(mount), 0);
}

TEST_F(InPlace, WhatOnlyEndsAsAProfileIsNotPassedOn) {
  const std::string profile = AddProfile("longer.data");
  const std::string footer = profile.substr(profile.size() - 16);
  WriteFile(Raw("longer.data"), profile + "a secret" + footer);
  const Mount mount(source_);
  EXPECT_THAT(ReadFile(mount / "longer.data"), testing::Not(HasSubstr("a secret")));
}

TEST_F(InPlace, AnOpenOneOutlastsItsNameAndNeverShowsWhatOverwritesIt) {
  const std::string deleted = AddProfile("deleted.data", 1);
  const std::string overwritten = AddProfile("overwritten.data", 2);
  const Mount mount(source_);
  const UniqueFd of_deleted = Open(mount / "deleted.data");
  const UniqueFd of_overwritten = Open(mount / "overwritten.data");
  box_.RunOrDie("chmod 600 raw/deleted.data; rm raw/deleted.data");
  EXPECT_TRUE(OrDie(ReadToEnd(of_deleted.get(), SIZE_MAX)) == deleted);

  // Its size, its mtime and its footer stay.
  const auto mtime = std::filesystem::last_write_time(Raw("overwritten.data"));
  box_.RunOrDie("printf secret | dd of=raw/overwritten.data bs=1 seek=900 conv=notrunc 2>&1");
  std::filesystem::last_write_time(Raw("overwritten.data"), mtime);
  const Result<std::string> read = ReadToEnd(of_overwritten.get(), SIZE_MAX);
  EXPECT_EQ(read ? 0 : read.error().errno_value, EIO);

  const std::string view = Add("overwritten.data", 3);
  EXPECT_TRUE(ReadFile(mount / "overwritten.data") == view);
}

TEST_F(InPlace, TheArchiveTakesOneAndShowsItWithNoCopyEither) {
  const std::string profile = AddProfile("run.data");
  const Mount mount(source_, "show-archived,archive=" + box_ / "archive");
  ShellOrDie(Unwindfs("warm -q " + mount / "run.data"));
  box_.RunOrDie("rm raw/run.data");
  EXPECT_TRUE(ReadFile(mount / "run.data") == profile);
  EXPECT_EQ(CachedFiles(mount), 0);
}

TEST_F(InPlace, AListingHasItsSizeAndLeavesNoEstimateOrNameForOthers) {
  const std::string profile = AddProfile("profile.data");
  const std::string view = Add("recording.data", 1);
  const Mount mount(source_);
  EXPECT_EQ(ShellOrDie("find " + mount.path() + " -type f -printf '%s '"),
            fmt::format("{} {} ", profile.size(), 1 << 20));
  EXPECT_EQ(StatusOf(mount)["views"]["unconverted"], 2);
  EXPECT_EQ(std::filesystem::file_size(mount / "recording.data"), view.size());
  ShellOrDie("ls -l " + mount.path());
  box_.RunOrDie("rm raw/profile.data");
  EXPECT_FALSE(std::filesystem::exists(mount / "profile.data"));
}

TEST_F(InPlace, StatusGivesTheAgeOfTheNewestWindow) {
  AddProfile("host/other.data");
  Add("host/2026-12-30/000000.data");  // A recording is no window.
  const Mount mount(source_);
  EXPECT_TRUE(StatusOf(mount).at("newest_window").is_null());

  AddProfile("host/2026-12-29/235500.data");
  AddProfile("host/2026-12-28/235500.data");
  box_.RunOrDie("cd raw/host; touch -d '1 hour ago' *-29/*; touch -d '25 hours ago' *-28/*");
  AddProfile("host/2099-01-01/000000.data");
  box_.RunOrDie("touch -d tomorrow raw/host/2099-01-01/*");
  const nlohmann::json window = StatusOf(mount)["newest_window"];
  EXPECT_EQ(window["path"], "host/2026-12-29/235500.data");
  EXPECT_THAT(window["age_seconds"].get<int>(),
              testing::AllOf(testing::Ge(3599), testing::Lt(4000)));
  EXPECT_THAT(ShellOrDie(Unwindfs("status " + mount.path())),
              HasSubstr("29/235500.data is the newest"));
}

}  // namespace
}  // namespace unwindfs
