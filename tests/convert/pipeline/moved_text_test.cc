#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

// The program's code is at 0x40'1000, and a library's at kCode, with its data just above.
class MovedText : public testing::Test {
 protected:
  static constexpr uint64_t kCode = 0x7000'1000;
  static constexpr uint64_t kFarAway = 0x6000'0000;

  MovedText() { builder_.Comm("app", true).Mmap("/app", 0x40'1000, 0x30'0000, {.pgoff = 0x1000}); }

  RecordingBuilder& Library() {
    return builder_.Mmap("/lib.so", kCode, 0x4000, {.pgoff = 0x1000})
        .Mmap("/lib.so", kCode + 0x4000, 0x1000, {.pgoff = 0x5000, .executable = false});
  }
  RecordingBuilder& Writable(uint64_t start, uint64_t length) {
    return builder_.Mmap("//anon", start, length, {.executable = false});
  }

  // What the view has there in the end: "path+offset", or "//anon".
  std::string ViewAt(uint64_t address) {
    std::string found;
    for (const ViewMmap& mmap : ConvertOrDie(builder_.Build()).mmaps) {
      if (address - mmap.start >= mmap.length) continue;
      found = mmap.path == "//anon"
                  ? mmap.path
                  : fmt::format("{}+{:#x}", mmap.path, address - mmap.start + mmap.pgoff);
    }
    return found;
  }

  RecordingBuilder builder_;
};

TEST_F(MovedText, OfTheProgramMayBeOnHugePagesThatReachBeyondIt) {
  for (const char* pages :
       {"/anon_hugepage (deleted)", "/dev/hugepages/libhugetlbfs.tmp.a1 (deleted)", "//anon"}) {
    builder_.Mmap(pages, 0x40'0000, 0x40'0000);
    EXPECT_EQ(ViewAt(0x60'0010), "/app+0x200010") << pages;
  }
  EXPECT_EQ(ViewAt(0x70'1000), "//anon");
}

TEST_F(MovedText, IsNotCodeThatCoversFarMoreThanTheProgram) {
  builder_.Mmap("//anon", 0x40'0000, 0x100'0000);
  EXPECT_EQ(ViewAt(0x60'0010), "//anon");
}

TEST_F(MovedText, IsNotWhereTheProgramWasBeforeAnExec) {
  builder_.Comm("next", true).Mmap("/next", kFarAway, 0x1000).Mmap("//anon", 0x40'1000, 0x1000);
  EXPECT_EQ(ViewAt(0x40'1000), "//anon");
}

TEST_F(MovedText, OfALibraryFollowsABufferForItsCopy) {
  Library();
  Writable(kFarAway, 0x2000);
  Writable(kCode + 0x1000, 0x2000).Mmap("//anon", kCode + 0x1000, 0x2000);
  EXPECT_EQ(ViewAt(kCode + 0x2000), "/lib.so+0x3000");
}

TEST_F(MovedText, IsNotJitCodeInThePlaceOfALibrary) {
  Library().Mmap("//anon", kCode + 0x1000, 0x2000);
  EXPECT_EQ(ViewAt(kCode + 0x2000), "//anon");
}

TEST_F(MovedText, IsNotJitCodeThatFillsALibrarysPlaceFromTheTop) {
  Library();
  Writable(kCode + 0x4000, 0x1000);
  Writable(kFarAway, 0x2000).Mmap("//anon", kCode + 0x2000, 0x2000);
  EXPECT_EQ(ViewAt(kCode + 0x2000), "//anon");
}

TEST_F(MovedText, OfARunningProcessLiesBetweenTheBinarysMappings) {
  const auto between = [this](uint64_t start, const char* before, const MmapSpec& after) {
    builder_.Mmap(before, start, 0x1000, {.executable = false})
        .Mmap("//anon", start + 0x1000, 0x1000)
        .Mmap("/anon_hugepage", start + 0x2000, 0x1000)
        .Mmap("/lib.so", start + 0x3000, 0x1000, after);
    return ViewAt(start + 0x1010);
  };
  EXPECT_EQ(between(0x1000'0000, "/lib.so", {.pgoff = 0x3000, .executable = false}),
            "/lib.so+0x1010");
  EXPECT_EQ(between(0x2000'0000, "/lib.so", {.pgoff = 0x2000}), "/lib.so+0x10");
  EXPECT_EQ(between(0x3000'0000, "/other.so", {.pgoff = 0x3000, .executable = false}), "//anon");
  EXPECT_EQ(between(0x4000'0000, "/lib.so", {.pgoff = 0, .executable = false}), "//anon");
  EXPECT_EQ(between(0x5000'0000, "/other.so", {.pgoff = 0}), "//anon");
}

}  // namespace
}  // namespace unwindfs
