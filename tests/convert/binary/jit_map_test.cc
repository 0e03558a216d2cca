#include "convert/binary/jit_map.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "convert/base/clock.h"
#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

constexpr int64_t kMinuteNs = 60'000'000'000;
constexpr uid_t kStranger = 65534;

// The recording ended just now, by a clock that counts from 100 minutes ago.
class JitMap : public testing::Test {
 protected:
  ~JitMap() override { unlink(Path().c_str()); }

  std::string Path() const { return fmt::format("/tmp/perf-{}.map", pid_); }
  void WrittenAt(int64_t minutes_from_now) const {
    WriteFile(Path(), "1000 10 compiled\n");
    const timespec time{.tv_sec = (now_ns_ + minutes_from_now * kMinuteNs) / 1'000'000'000 + 1};
    ASSERT_EQ(utimensat(AT_FDCWD, Path().c_str(), std::array{time, time}.data(), 0), 0);
  }
  void Lived(int64_t from_minute, int64_t to_minute) {
    facts_.jit_processes[pid_] = {static_cast<uint64_t>(from_minute * kMinuteNs),
                                  static_cast<uint64_t>(to_minute * kMinuteNs)};
  }
  bool IsUsed() const { return binary::ReadJitMap(pid_, search_, facts_, host_).has_value(); }

  const int64_t now_ns_ = WallClockNs();
  uint32_t pid_ = 5'000'000 + getpid();  // No process has it.
  binary::BinarySearch search_;
  binary::Host host_ = binary::Host::Current();
  binary::RecordingFacts facts_{.wall_offset_ns = now_ns_ - 100 * kMinuteNs,
                                .modified_ns = now_ns_ + 1'000'000'000};
};

TEST_F(JitMap, MustHaveBeenWrittenWhileItsProcessRan) {
  Lived(90, 95);
  for (const auto& [minute, fits] : {std::pair(-11, false), {-7, true}, {-4, false}}) {
    WrittenAt(minute);
    EXPECT_EQ(IsUsed(), fits) << minute;
  }
}

TEST_F(JitMap, MayBeWrittenLaterByAProcessThatOutlastedTheRecording) {
  Lived(90, 0);
  WrittenAt(60);
  EXPECT_TRUE(IsUsed());
  facts_.hostname = host_.hostname;
  host_.booted_ns = now_ns_ + 30 * kMinuteNs;
  EXPECT_FALSE(IsUsed()) << "no process outlasts a reboot";
}

TEST_F(JitMap, StillFitsACopyOfTheRecording) {
  host_.booted_ns = now_ns_ - 100 * kMinuteNs;
  facts_.wall_offset_ns.reset();
  facts_.created_ns = facts_.modified_ns = now_ns_ + 500 * kMinuteNs;
  Lived(90, 95);
  WrittenAt(-7);
  EXPECT_TRUE(IsUsed());
  WrittenAt(-20);
  EXPECT_FALSE(IsUsed());
}

TEST_F(JitMap, OfALaterProcessWithThePidIsNotUsed) {
  pid_ = getpid();
  WrittenAt(0);
  EXPECT_TRUE(IsUsed());
  facts_.modified_ns -= 24 * 60 * kMinuteNs;
  EXPECT_FALSE(IsUsed());
}

TEST_F(JitMap, OfAnotherUserIsNotUsedForARunningProcess) {
  REQUIRE(geteuid() == 0, "root");
  pid_ = getpid();
  WriteFile(Path(), "");
  ASSERT_EQ(chown(Path().c_str(), kStranger, 0), 0);
  ShellOrDie("setpriv --reuid=65534 sh -c 'echo 1000 10 planted >" + Path() + "'");
  EXPECT_FALSE(IsUsed());
  search_.symfs = {"/"};
  EXPECT_FALSE(IsUsed());
}

TEST_F(JitMap, OfAnotherUserIsNotUsedForAnExitedProcessThoughItsTimesFit) {
  REQUIRE(geteuid() == 0, "root");
  Lived(90, 101);
  facts_.modified_ns += kMinuteNs;
  ShellOrDie("setpriv --reuid=65534 sh -c 'echo 1000 10 planted >" + Path() + "'");
  EXPECT_FALSE(IsUsed());
  ASSERT_EQ(chown(Path().c_str(), 0, 0), 0);
  EXPECT_TRUE(IsUsed()) << "root has vouched for it";
}

}  // namespace
}  // namespace unwindfs
