// The options eager and archive.
#include <fcntl.h>

#include <csignal>
#include <filesystem>

#include "convert/base/file_io.h"
#include "tests/e2e/mount/served.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool BecomesReady(const std::string& path) {
  return Eventually([&] { return AttributeOf(path, "state") == "ready"; });
}

bool BecomesIdle(const Mount& mount) {
  return Eventually([&] { return StatusOf(mount)["backlog"] == 0; });
}

bool ComesToHold(const std::string& path, const std::string& contents) {
  return Eventually([&] { return Shell("cat " + Quote(path)).out == contents; });
}

using Eager = Served;

TEST_F(Eager, ConvertsWhatIsThereAndWhatArrivesInAnyWay) {
  Add("before.data");
  Mount mount(source_, "eager");
  EXPECT_TRUE(BecomesReady(mount / "before.data"));

  uint64_t number = 2;  // A copy would not be unwound.
  Add("new/deep/written.data", ++number);
  for (const char* name : {"moved.data", "linked.data", "tree/inside.data"}) {
    WriteFile(box_ / name, NumberedRecording(++number).Build());
  }
  box_.RunOrDie("mv moved.data tree raw; ln linked.data raw");
  NumberedRecording(2).Part(1).Sample({.ip = 0x10001}).WriteDirectory(Raw("threads"));
  for (const char* name :
       {"new/deep/written.data", "moved.data", "linked.data", "tree/inside.data", "threads"}) {
    EXPECT_TRUE(BecomesReady(mount / name)) << name;
  }
  box_.RunOrDie("mv raw/new raw/renamed");
  Add("renamed/deep/later.data", ++number);
  EXPECT_TRUE(BecomesReady(mount / "renamed/deep/later.data"));
  ASSERT_TRUE(BecomesIdle(mount));
  EXPECT_EQ(mount.Unwinds(), 7);

  mount.Stop();
  mount.Start();
  Add("after.data", ++number);
  EXPECT_TRUE(BecomesReady(mount / "after.data"));
  ASSERT_TRUE(BecomesIdle(mount));
  EXPECT_EQ(mount.Unwinds(), 1);
}

TEST_F(Eager, WaitsForTheWriterAndThenTakesEvenAKilledRecording) {
  const Mount mount(source_, "eager");
  UniqueFd recorder(open(Raw("run.data").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  OrDie(WriteAll(recorder.get(), AsBytes(NumberedRecording(0).Build({.unfinished = true}))));
  // Another writer comes and goes, and a later recording is seen through.
  box_.RunOrDie(": >> raw/run.data");
  Add("witness.data");
  ASSERT_TRUE(BecomesReady(mount / "witness.data"));
  ASSERT_TRUE(BecomesIdle(mount));
  EXPECT_EQ(AttributeOf(mount / "run.data", "state"), "unconverted");

  recorder.Reset();
  EXPECT_TRUE(BecomesReady(mount / "run.data"));
}

TEST_F(Eager, RescansWhenEventsWereLost) {
  const Mount mount(source_, "eager");
  Add("first.data");
  ASSERT_TRUE(BecomesReady(mount / "first.data"));
  const size_t queue = std::stoull(ReadFile("/proc/sys/fs/inotify/max_queued_events"));
  kill(mount.pid(), SIGSTOP);
  for (size_t i = 0; i <= queue; ++i) {
    UniqueFd(open(Raw(i % 2 == 0 ? "a" : "b").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600))
        .Reset();
  }
  Add("unheard.data");
  kill(mount.pid(), SIGCONT);
  EXPECT_TRUE(BecomesReady(mount / "unheard.data"));
}

TEST_F(Eager, ScansAFilesystemThatInotifyCannotWatch) {
  // Another mount serves as one: its files appear without any event.
  const Mount remote(source_);
  const Mount mount(remote.path(), "eager");
  ASSERT_TRUE(Eventually([&] { return mount.Log().find("is scanned") != std::string::npos; }));
  Add("run.data");
  EXPECT_TRUE(BecomesReady(mount / "run.data"));
}

TEST_F(Eager, AWaitingReaderGoesFirst) {
  Gate gate;
  WriteFile(Raw("0.data"), Gate::Recording());
  for (int i = 1; i <= 5; ++i) Add(fmt::format("{}.data", i), i);
  const Mount mount(source_, "eager,debuginfod,jobs=1");
  gate.AwaitArrival();
  Background reader("cat " + mount / "5.data > /dev/null");
  ASSERT_TRUE(Eventually([&] { return WaitingReaders(mount) == 1; }));
  EXPECT_EQ(AttributeOf(mount / "5.data", "state"), "queued");

  gate.Open();
  EXPECT_EQ(reader.Wait(), 0);
  ASSERT_TRUE(BecomesIdle(mount));
  EXPECT_THAT(mount.Log(), testing::ContainsRegex("5.data: unwound.*1.data: unwound"));
}

TEST_F(Eager, ProfilesOutliveTheirBinariesAndArchivedOnesTheirRecordings) {
  REQUIRE_PERF();
  const Mount mount(source_, "eager,archive=" + box_ / "archive");
  box_.Compile("app");
  box_.Record("raw/run.data", "./app");
  ASSERT_TRUE(Eventually([&] { return OpenErrno(box_ / "archive/run.data") == 0; }));
  EXPECT_EQ(mount.Unwinds(), 1);

  box_.RunOrDie("rm -r app .debug");
  EXPECT_THAT(ReadFile(mount / ".views/run.data/stacks.folded"),
              HasSubstr("main;outer;middle;leaf"));
  EXPECT_TRUE(ReadFile(box_ / "archive/run.data") == ReadFile(mount / "run.data"));
  box_.RunOrDie("rm raw/run.data");
  EXPECT_THAT(box_.RunOrDie(Unwindfs("perf report --stdio -i archive/run.data")),
              HasSubstr("middle"));
}

using Archiving = Served;

TEST_F(Archiving, WithoutEagerTakesWhatHasBeenRead) {
  const std::string view = Add("read.data");
  Add("unread.data");
  const Mount mount(source_, "cache-size=1,archive=" + box_ / "archive");
  ReadFile(mount / "read.data");
  ASSERT_TRUE(ComesToHold(box_ / "archive/read.data", view));
  EXPECT_THAT(NamesIn(box_ / "archive"), ElementsAre("read.data"));
  EXPECT_EQ(box_.RunOrDie("stat -c %a archive archive/read.data"), "700\n400\n");
  EXPECT_EQ(std::filesystem::last_write_time(box_ / "archive/read.data"),
            std::filesystem::last_write_time(Raw("read.data")));
}

TEST_F(Archiving, KeepsTheViewOfAnEarlierRecordingOfTheSameName) {
  const std::string first = Add("perf.data", 1);
  const Mount mount(source_, "eager,archive=" + box_ / "archive");
  ASSERT_TRUE(ComesToHold(box_ / "archive/perf.data", first));

  const auto mtime = std::filesystem::last_write_time(Raw("perf.data"));
  const std::string second = Add("perf.data", 2);
  std::filesystem::last_write_time(Raw("perf.data"), mtime);
  ASSERT_TRUE(ComesToHold(box_ / "archive/perf.data", second));
  Add("perf.data", 2);
  const std::string witness = Add("witness.data");
  ASSERT_TRUE(ComesToHold(box_ / "archive/witness.data", witness));
  ASSERT_TRUE(BecomesIdle(mount));
  EXPECT_EQ(ReadFile(box_ / "archive/perf.data.~1~"), first);
  EXPECT_THAT(NamesIn(box_ / "archive"), ElementsAre("perf.data", "perf.data.~1~", "witness.data"));
}

TEST_F(Archiving, AFailureShowsInStatusLeavesNoPartAndIsMadeGood) {
  const std::string view = Add("web/run.data");
  box_.RunOrDie("mkdir archive elsewhere; ln -s ../elsewhere archive/web");
  Mount mount(source_, "eager,archive=" + box_ / "archive");
  ASSERT_TRUE(Eventually([&] { return !StatusOf(mount)["failures"].empty(); }));
  EXPECT_THAT(mount.StatusJson(), HasSubstr("web/run.data: cannot archive"));
  EXPECT_THAT(NamesIn(box_ / "elsewhere"), testing::IsEmpty());
  EXPECT_EQ(ReadFile(mount / "web/run.data"), view);

  mount.Stop();
  box_.RunOrDie("rm archive/web");
  mount.Start();
  EXPECT_TRUE(ComesToHold(box_ / "archive/web/run.data", view));
}

}  // namespace
}  // namespace unwindfs
