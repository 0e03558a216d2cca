#include <gmock/gmock.h>

#include "convert/binary/host.h"
#include "tests/support/files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/shell.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::Pair;

auto PathIs(const std::string& path) { return Field(&ViewMmap::path, path); }

// Maps each of the paths with its build id, and samples it.
std::string RecordingOf(const std::vector<std::pair<std::string, std::string>>& files) {
  RecordingBuilder builder;
  uint64_t start = 0;
  for (const auto& [path, id] : files) {
    start += 0x1000;
    builder.Mmap(path, start, 0x1000, {.build_id = id}).Sample({.ip = start});
  }
  return builder.Build();
}

TEST(FileNames, TwoBinariesAtOnePathGetASpellingAndABuildIdEach) {
  const ConvertedView view = ConvertOrDie(
      RecordingOf({{"/a/app", "aa"}, {"/a/app", "bb"}, {"/a/app", "cc"}, {"/a/app", "bb"}}));
  EXPECT_THAT(view.mmaps, ElementsAre(PathIs("/a/app"), PathIs("/a/./app"), PathIs("/a/.//app"),
                                      PathIs("/a/./app")));
  EXPECT_THAT(view.build_ids,
              ElementsAre(Pair("/a/.//app", "cc"), Pair("/a/./app", "bb"), Pair("/a/app", "aa")));
}

TEST(FileNames, CopiesOfOneBinaryShareAnAnonymousNameAlsoWhenRebuilt) {
  const std::string raw =
      RecordingOf({{"/a/app", "aa"}, {"/b/app~2", "bb"}, {"/c/app", "cc"}, {"/d/app", "aa"}});
  const ConvertedView view = ConvertOrDie(raw, AnonymousOptions());
  EXPECT_THAT(view.mmaps,
              ElementsAre(PathIs("app"), PathIs("app~2"), PathIs("app~3"), PathIs("app")));
  const pipeline::Unwinding stored = ConvertOrDie(raw).unwinding;
  EXPECT_TRUE(
      ConvertOrDie(raw, {.view = {.policy = sanitize::Policy::kAnonymous}, .stored = &stored})
          .bytes == view.bytes);
}

TEST(FileNames, AChangedBinaryGetsABuildIdThatNoFileHas) {
  const TempDir directory;
  ShellOrDie("cp /bin/true " + Quote(directory / "app"));
  const ConvertedView view = ConvertOrDie(RecordingBuilder()
                                              .Mmap(directory / "app", 0x1000, 0x1000, {.inode = 1})
                                              .Sample({.ip = 0x1000})
                                              .Build());
  EXPECT_THAT(view.build_ids, ElementsAre(Pair(directory / "app", std::string(40, 'f'))));
}

TEST(BuildIds, TheRunningKernelsIsListedOnlyForARecordingOfThisBoot) {
  REQUIRE(!binary::RunningKernelBuildId().empty(), "a kernel with a build id");
  const binary::Host host = binary::Host::Current();
  const auto ids_on = [&](std::string_view hostname) {
    return ConvertOrDie(RecordingBuilder()
                            .TextFeature(perf::Feature::kArch, host.arch)
                            .TextFeature(perf::Feature::kHostname, hostname)
                            .TextFeature(perf::Feature::kOsRelease, host.os_release)
                            .KernelMmap()
                            .Build())
        .build_ids;
  };
  EXPECT_THAT(ids_on(host.hostname),
              ElementsAre(Pair("[kernel.kallsyms]", binary::RunningKernelBuildId().Hex())));
  EXPECT_THAT(ids_on("elsewhere"), ElementsAre());
}

}  // namespace
}  // namespace unwindfs
