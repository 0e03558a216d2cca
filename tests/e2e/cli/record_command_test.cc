// `unwindfs record`, with the real perf.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/support/perf_tools.h"
#include "tests/support/trailer_parts.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

// Spins, or with a second argument sleeps, under 40 KiB of frames.
constexpr std::string_view kDeepProgram = R"(
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
__attribute__((noipa)) void spin(int ms) {
  while (clock() < ms * 1000) for (volatile int i = 0; i < 100000; ++i) {}
}
__attribute__((noipa)) int dive(int depth, int ms, int sleeps) {
  volatile char frame[1000];
  frame[0] = 0;
  if (depth > 0) return dive(depth - 1, ms, sleeps) + frame[0];
  if (sleeps) while (ms-- > 0) usleep(1000); else spin(ms);
  return 0;
}
int main(int argc, char** argv) { return dive(40, atoi(argv[1]), argc > 2) + (argc > 9); }
)";

class RecordCommand : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_PERF(); }

  static std::string Record(const std::string& arguments) {
    return Quote(UnwindfsPath()) + " record " + arguments;
  }
  nlohmann::json Explain(const std::string& path) const {
    return nlohmann::json::parse(box_.RunOrDie(Quote(UnwindfsPath()) + " explain --json " + path));
  }
  // Of the samples of one event in perf.data, as perf reads them.
  double ShareUnderMain(std::string_view event) const {
    std::vector<ScriptSample> samples = box_.Script(box_ / "perf.data");
    std::erase_if(samples,
                  [&](const ScriptSample& each) { return !each.event.starts_with(event); });
    EXPECT_GT(samples.size(), 50U);
    const auto rooted = std::ranges::count_if(samples, [](const ScriptSample& each) {
      return each.UserChain().find("main;dive;") != std::string::npos;
    });
    return static_cast<double>(rooted) / static_cast<double>(samples.size());
  }

  PerfSandbox box_;
};

TEST_F(RecordCommand, WritesWholeStacksThatPerfReads) {
  box_.Compile("app", kDeepProgram);
  EXPECT_THAT(box_.Run(Record("./app 200")).err, HasSubstr("wrote perf.data: "));
  EXPECT_GT(ShareUnderMain("cpu-clock"), 0.9);
  EXPECT_THAT(box_.RunOrDie("perf evlist"), Not(HasSubstr("anchor")));
  EXPECT_EQ(box_.Run(Quote(UnwindfsPath()) + " audit perf.data").status, 0);
  EXPECT_THAT(box_.RunOrDie("rm app; " + Quote(UnwindfsPath()) + " top perf.data"),
              HasSubstr(" main\n"));
}

TEST_F(RecordCommand, WorksWithTheNewestPerf) {
  REQUIRE_EXTRA_TOOL("perf");
  box_.Compile("app", kDeepProgram);
  box_.RunOrDie(fmt::format("PATH={}:$PATH {}", Quote(ExtraToolBin("perf")), Record("./app 200")));
  EXPECT_GT(ShareUnderMain("cpu-clock"), 0.9);
}

TEST_F(RecordCommand, WallRecordsTheStackAtEachSwitch) {
  REQUIRE(geteuid() == 0, "root");
  box_.Compile("app", kDeepProgram);
  box_.RunOrDie(Record("--wall -- ./app 150 sleeps"));
  EXPECT_GT(ShareUnderMain("context-switches"), 0.9);
  EXPECT_GT(ParseView(ReadFile(box_ / "perf.data")).Count(perf::RecordType::kSwitch), 250U);
}

TEST_F(RecordCommand, LeavesTheCommandItsStreamsLimitsAndStatus) {
  const std::string script =
      "cat; echo to-stderr >&2; ulimit -Sa; grep ^Sig[BI] /proc/self/status; ls /proc/self/fd; "
      "env | grep -v ^_=; exit 42";
  const auto run = [&](const std::string& prefix) {
    return box_.Run(fmt::format("ulimit -Sn 500; echo typed | env --default-signal {} bash -c {}",
                                prefix, Quote(script)));
  };
  const CommandResult plain = run("");
  const CommandResult recorded = run(Record("-q --"));
  EXPECT_EQ(recorded.status, 42);
  EXPECT_EQ(recorded.out, plain.out);
  EXPECT_EQ(recorded.err, "to-stderr\n");
  EXPECT_EQ(box_.Run(Record("sh -c 'kill -KILL $$'")).status, 128 + 9);
  box_.RunOrDie("test -s perf.data.old");
}

TEST_F(RecordCommand, DoesNotTakeACommandThatIsSlowToExitForOneThatRunsOn) {
  const std::string large = "dd if=/dev/zero of=/dev/null bs=400M count=1 status=none";
  const CommandResult result = box_.Run(Record("-q --raw -- " + large));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
}

TEST_F(RecordCommand, KeepsTheRecordingAtCtrlC) {
  box_.Compile("app");
  // `timeout` makes a process group, all of which gets the signal, as from a terminal.
  for (const char* signal : {"INT", "TERM"}) {
    const CommandResult result = box_.Run(
        fmt::format("rm -f perf.data*; timeout 60 {}",
                    Record(fmt::format("sh -c './app 100; kill -{} 0; exec sleep 60'", signal))));
    EXPECT_THAT(result.err, HasSubstr("wrote perf.data"));
    EXPECT_GT(box_.CountSamples(box_ / "perf.data"), 100U);
  }
}

TEST_F(RecordCommand, PassesPerfsOptionsOn) {
  box_.Compile("app");
  box_.RunOrDie("./app 60000 >/dev/null & trap 'kill $!' EXIT; " +
                Record("-p $! -e task-clock -k mono -TF499 -qo attached.data -- sleep 0.3"));
  EXPECT_THAT(box_.RunOrDie("perf evlist -F -i attached.data"),
              testing::ContainsRegex("^task-clock.*sample_freq=499"));
  const std::vector<ScriptSample> samples = box_.Script(box_ / "attached.data");
  ASSERT_FALSE(samples.empty());
  for (const ScriptSample& sample : samples) EXPECT_NE(sample.comm, "sleep");
}

TEST_F(RecordCommand, WritesNoStackToAnyFile) {
  box_.Compile("app");
  // A file may have no name, so the command also searches those that the recorder's processes hold.
  // A small buffer makes perf write before then.
  WriteFile(box_ / "search", R"sh(
    ./app 300
    for pid in $PPID $(grep -l "^PPid:.$PPID\$" /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3); do
      for fd in /proc/$pid/fd/*; do [ ! -f $fd ] || cat $fd; done
    done > held 2>/dev/null
    exit 0)sh");
  const std::string find = fmt::format("grep -rlF {} . || true", kStackSecret);
  box_.RunOrDie("TMPDIR=$PWD " + Record("-m 1M sh search"));
  WriteFile(box_ / "names", TrailerParts::Of(ReadFile(box_ / "perf.data")).body);
  EXPECT_GT(box_.CountSamples(box_ / "perf.data"), 50U);
  EXPECT_EQ(box_.RunOrDie(find), "");

  box_.RunOrDie(Record("--raw -m 1M -o raw.data sh search"));
  EXPECT_EQ(box_.RunOrDie("{ " + find + "; } | sort"), "./held\n./raw.data\n");
}

TEST_F(RecordCommand, RawKeepsTheAnchorsForLater) {
  box_.Compile("app", kDeepProgram);
  box_.RunOrDie(Record("--raw ./app 300"));
  const nlohmann::json report = Explain("perf.data");
  EXPECT_GT(report["root_share"], 0.9);
  EXPECT_GT(report["stitched"]["samples"], 300);
}

TEST_F(RecordCommand, GivesTheOutputToWhoeverCalledSudo) {
  REQUIRE(geteuid() == 0, "root");
  for (const char* arguments : {"true", "--raw -o raw.data true"}) {
    box_.RunOrDie("SUDO_UID=1234 SUDO_GID=4321 " + Record(arguments));
  }
  EXPECT_EQ(box_.RunOrDie("stat -c %u:%g perf.data raw.data | uniq"), "1234:4321\n");
}

TEST_F(RecordCommand, SaysWhatToDoAndRunsNothingWhenItCannotRecord) {
  WriteFile(box_ / "perf.data", "earlier");
  const auto expect_failure = [this](const std::string& command, int status, const char* text) {
    const CommandResult result = box_.Run(command);
    EXPECT_EQ(result.status, status) << command;
    EXPECT_THAT(result.err, HasSubstr(text));
    EXPECT_EQ(result.out, "");
    EXPECT_EQ(ReadFile(box_ / "perf.data"), "earlier");
  };
  expect_failure("PATH=/nowhere " + Record("/bin/echo ran"), 1, "install linux-perf");
  expect_failure(Record("-e no-such-event echo ran"), 1, "no-such-event");
  expect_failure(Record("-o missing/out echo ran"), 1, "missing/out: cannot create it");
  expect_failure(Record("./no-such-program"), 1, "cannot run ./no-such-program");
  expect_failure(Record("-F 99"), 2, "something to record");
  expect_failure(Record("-o - echo ran"), 2, "stdout belongs to the command");
  expect_failure(Record("--switch-output=1s echo ran"), 2, "--switch-output");
  expect_failure(Record("--overwrite echo ran"), 2, "--overwrite");
  expect_failure("ln -s perf.data link; " + Record("-o link echo ran"), 1, "follows no link");
  if (std::stoi(ReadFile("/proc/sys/kernel/perf_event_paranoid")) != 2 || geteuid() != 0) return;
  chmod(box_.path().c_str(), 0777);
  box_.RunOrDie("cp " + Quote(UnwindfsPath()) + " .");
  const std::string as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups ./unwindfs ";
  expect_failure(as_nobody + "record -a echo ran", 1, "sysctl kernel.perf_event_paranoid=0");
  expect_failure(as_nobody + "record --wall echo ran", 1, "sysctl kernel.perf_event_paranoid=1");
  EXPECT_EQ(box_.RunOrDie(as_nobody + "record echo ran"), "ran\n");
}

}  // namespace
}  // namespace unwindfs
