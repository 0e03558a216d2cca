// `unwindfs record` with an old or stubborn perf, with few rights, and on programs that hang or
// vanish.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Each of two threads takes one lock, and then waits for the other's.
constexpr std::string_view kDeadlockProgram = R"(#include <pthread.h>
pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t both;
volatile int sink;
#define LOCK(a, b) pthread_mutex_lock(&a); pthread_barrier_wait(&both); \
  fclose(fopen(#a, "w")); pthread_mutex_lock(&b); sink++
__attribute__((noipa)) void* transfer(void* p) { LOCK(first, second); return p; }
__attribute__((noipa)) void reconcile(void) { LOCK(second, first); }
int main(void) {
  pthread_t thread;
  pthread_barrier_init(&both, 0, 2);
  pthread_create(&thread, 0, transfer, 0);
  reconcile();
  return sink;
})";

class RecordConditions : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void SetUp() override { REQUIRE_PERF(); }

  static std::string Unwindfs(const std::string& arguments) {
    return Quote(UnwindfsPath()) + " " + arguments;
  }
  // Gives the start of a command line under which perf is this script. It has the real one in
  // $real.
  std::string WithPerf(const std::string& script) {
    RunOrDie("mkdir -p bin");
    WriteFile(*this / "bin/perf", "#!/bin/bash\nreal=" + RunOrDie("command -v perf") + script);
    return "chmod +x bin/perf; PATH=$PWD/bin:$PATH; ";
  }
  // The start of a command line that runs ./unwindfs as a user without rights.
  std::string AsStranger() {
    chmod(path().c_str(), 0777);
    RunOrDie("cp " + Quote(UnwindfsPath()) + " .");
    return "setpriv --reuid=54329 --regid=54329 --clear-groups ";
  }
  static bool StrangersMayRecord() {
    return geteuid() == 0 && std::stoi(ReadFile("/proc/sys/kernel/perf_event_paranoid")) <= 2;
  }
  // Runs the command once process $hung is deadlocked.
  CommandResult RunBesideDeadlock(const std::string& command, const std::string& flags = "-O2") {
    Compile("hung", kDeadlockProgram, flags + " -pthread -include stdio.h");
    return Run(R"(rm -f first second; ./hung & hung=$!; trap 'kill $hung' EXIT
      until [[ -e first && -e second && $(cut -d' ' -f3 /proc/$hung/task/*/stat | xargs) = 'S S' ]]
      do sleep 0.01; done; )" +
               command);
  }
  // In milliseconds, of the stacks that have that text.
  double WallOf(const std::string& text) {
    std::istringstream folded(
        RunOrDie(Unwindfs("convert -q perf.data --event wall --format folded -o -")));
    double ms = 0;
    for (std::string line; std::getline(folded, line);) {
      if (line.find(text) != std::string::npos) ms += std::stod(line.substr(line.rfind(' '))) / 1e6;
    }
    return ms;
  }
  nlohmann::json Report() {
    return nlohmann::json::parse(RunOrDie(Unwindfs("explain --json perf.data")));
  }
};

TEST_F(RecordConditions, ThreadsThatWereAlreadyBlockedHaveTheirStacksAndAreNotWoken) {
  REQUIRE(geteuid() == 0, "root");
  for (const char* options : {"", "--raw", "--policy anonymous"}) {
    const CommandResult result = RunBesideDeadlock(
        fmt::format("switches() {{ grep ctxt /proc/$hung/task/*/status; }}; before=$(switches); "
                    "{} {} -p $hung -- sleep 0.2 && [[ $before = \"$(switches)\" ]]",
                    Unwindfs("record -q --wall"), options));
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_GE(WallOf(";main;reconcile;"), 200) << options;
    EXPECT_GE(WallOf(";transfer;"), 200) << options;
    EXPECT_EQ(CountSamples(*this / "perf.data"), 2);
  }
  RunOrDie(Unwindfs("audit perf.data"));
}

TEST_F(RecordConditions, ABlockedThreadsChainGoesOnThroughFunctionsThatKeepAFramePointer) {
  REQUIRE(geteuid() == 0, "root");
  for (const char* flags : {"-O0", "-O2 -fno-omit-frame-pointer"}) {
    RunBesideDeadlock(Unwindfs("record --wall -p $hung sleep 0.1"), flags);
    EXPECT_GE(WallOf(";main;reconcile;"), 100) << flags;
    EXPECT_EQ(Report()["root_share"], 1) << flags;
  }
}

TEST_F(RecordConditions, ABlockedThreadHasItsStackAfterTheFirstOneHasExited) {
  REQUIRE(geteuid() == 0, "root");
  Compile("hung", R"(
      __attribute__((noipa)) void* linger(void* p) { pause(); return p; }
      int main(void) { pthread_t id; pthread_create(&id, 0, linger, 0); pthread_exit(0); })",
          "-O2 -pthread -include pthread.h -include unistd.h");
  RunOrDie(R"(./hung & hung=$!; trap 'kill $hung' EXIT
      until [[ $(cut -d' ' -f3 /proc/$hung/task/*/stat | sort | xargs) = 'S Z' ]]
      do sleep 0.01; done; )" +
           Unwindfs("record -q --wall -p $hung -- sleep 0.2"));
  EXPECT_GE(WallOf(";linger;"), 200);
  EXPECT_EQ(WallOf(";linger;"), WallOf("hung;"));
}

TEST_F(RecordConditions, OneThreadThatWasAskedForComesWithoutTheOthers) {
  REQUIRE(geteuid() == 0, "root");
  RunBesideDeadlock(Unwindfs("record --wall -t $(ls /proc/$hung/task | grep -vx $hung) sleep 0.1"));
  EXPECT_GE(WallOf(";transfer;"), 100);
  EXPECT_EQ(WallOf(";transfer;"), WallOf("hung;"));
}

TEST_F(RecordConditions, WithoutTheRightToTraceABlockedThreadHasNoStack) {
  REQUIRE(geteuid() == 0, "root");
  const CommandResult result =
      RunBesideDeadlock(AsStranger() +
                        "--inh-caps=+perfmon,+sys_admin --ambient-caps=+perfmon,+sys_admin "
                        "./unwindfs record --wall -p $hung sleep 0.1");
  EXPECT_THAT(result.err, ContainsRegex("2 of the threads .* CAP_SYS_PTRACE"));
  EXPECT_GE(WallOf(";[blocked]"), 200);
  EXPECT_EQ(WallOf("transfer"), 0);
}

TEST_F(RecordConditions, ItsOwnStartIsNotInTheProfile) {
  RunOrDie(Unwindfs(geteuid() == 0 ? "record -F 20000 --wall true" : "record -F 20000 true"));
  const std::string records =
      RunOrDie("perf script --show-task-events --show-mmap-events --show-switch-events");
  EXPECT_THAT(records, HasSubstr("exec: true"));
  EXPECT_THAT(records, Not(ContainsRegex("unwindfs-held|/unwindfs[)\n]|libsqlite")));
}

// The buffers have room for the switches of other tests too, since lost records would end a wait.
// Each CPU gets one, so they share a fixed amount.
std::string RecordWholeMachine() {
  const uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
  return fmt::format("record --wall -a -F 99 -m {}K -- ", std::bit_floor((512 << 10) / cpus));
}

TEST_F(RecordConditions, AHangShowsInARecordingOfTheWholeMachine) {
  REQUIRE(geteuid() == 0, "root");
  ASSERT_EQ(RunBesideDeadlock(Unwindfs(RecordWholeMachine() + "sleep 0.3")).status, 0);
  EXPECT_GE(WallOf(";transfer;"), 300);
  EXPECT_GE(WallOf(";reconcile;"), 300);
}

TEST_F(RecordConditions, AHangShowsInAChildThatTheRecorderInherited) {
  REQUIRE(geteuid() == 0, "root");
  // The shell becomes the recorder, so the command has to end the child.
  RunBesideDeadlock("exec " + Unwindfs(RecordWholeMachine() + "sh -c \"sleep 0.3; kill $hung\""));
  EXPECT_GE(WallOf(";transfer;"), 300);
  EXPECT_GE(WallOf(";reconcile;"), 300);
}

TEST_F(RecordConditions, KeepsTheChainsOfProgramsThatAreDeletedOrWrittenOver) {
  Compile("one");
  Compile("other", kChainProgram, "-O1 -Wl,--build-id=none");
  // Too few samples to fill a buffer, or to get through the sorter.
  RunOrDie(
      Unwindfs("record -F 199 sh -c 'cp one app; ./app 300; cp other app; ./app 300; rm app'"));
  const nlohmann::json report = Report();
  EXPECT_GT(report["stacks"], 50);
  EXPECT_EQ(report["stops"]["no_binary"], 0);
  EXPECT_GT(report["root_share"], 0.8);
}

TEST_F(RecordConditions, StepsOverPythonFunctionsThatAreFirstCalledLate) {
  REQUIRE_EXTRA_TOOL("python3.12");
  WriteFile(*this / "late.py", R"(import os, time
def spin(until):
    while time.process_time() < until: sum(range(9999))
def late(): spin(0.9)
spin(0.5)
late()
open('pid', 'w').write(str(os.getpid())))");
  RunOrDie(Unwindfs("record -F 3999 --call-graph dwarf,32768 " +
                    Quote(ExtraToolBin("python3.12") + "/python3") + " -X perf late.py") +
           "; rm /tmp/perf-$(cat pid).map");
  EXPECT_GT(Report()["root_share"], 0.9);
}

TEST_F(RecordConditions, DoesWithoutWhatAKernelOrPerfBefore512Lacks) {
  Compile("app");
  for (const char* refusal :
       {"Failed: no support to record build id in mmap events, update your kernel.",
        "  Error: unknown option `buildid-mmap'"}) {
    for (const char* options : {"", "--raw"}) {
      WriteFile(*this / "perf.data", "earlier");
      RunOrDie(WithPerf(fmt::format("[[ $* = *--buildid-mmap* ]] || exec $real \"$@\"\n"
                                    "echo {} >&2; exit 129",
                                    Quote(refusal))) +
               Unwindfs(fmt::format("record {} ./app 60", options)));
      EXPECT_GT(Report()["root_share"], 0.8);
      EXPECT_EQ(ReadFile(*this / "perf.data.old"), "earlier");
    }
  }
}

TEST_F(RecordConditions, WorksBesideTheSameUsersOtherRecording) {
  REQUIRE(StrangersMayRecord(), "root, and kernel.perf_event_paranoid of 2 or less");
  const std::string record = AsStranger() + "./unwindfs record -q ";
  RunOrDie("echo earlier >raw.data; chown 54329 raw.data; ulimit -l 8192; " + record +
           "sh -c './unwindfs record -o second.data true && "
           "./unwindfs record --raw -o raw.data true'");
  EXPECT_EQ(ReadFile(*this / "raw.data.old"), "earlier\n");
}

TEST_F(RecordConditions, WorksAsRootOfAUserNamespace) {
  REQUIRE(StrangersMayRecord(), "root, and kernel.perf_event_paranoid of 2 or less");
  const std::string inside = AsStranger() + "unshare -r ";
  if (Run(inside + "true").status != 0) GTEST_SKIP() << "needs user namespaces";
  RunOrDie(inside + "./unwindfs record true");
  if (std::stoi(ReadFile("/proc/sys/kernel/perf_event_paranoid")) < 1) return;
  EXPECT_THAT(Run(inside + "./unwindfs record -a true").err, HasSubstr("in a user namespace"));
}

TEST_F(RecordConditions, WorksWithBranchesAndAio) {
  RunOrDie(Unwindfs("record -b -e cpu-clock/branch_type=no/ true"));
  RunOrDie("timeout 60 " + Unwindfs("record --aio true"));
  const CommandResult result = Run(Unwindfs("record -b -e cpu-clock echo ran"));
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, "");
}

TEST_F(RecordConditions, EndsOnSigtermWhilePerfIsStarting) {
  const CommandResult result = Run(WithPerf("trap '' INT TERM; kill $PPID; sleep 600") +
                                   "timeout -s KILL 60 " + Unwindfs("record echo ran"));
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("stopped before the recording began"));
}

TEST_F(RecordConditions, EndsOnSigtermAndKeepsTheProfileWhenPerfWillNotEnd) {
  Compile("app");
  const CommandResult result =
      Run(WithPerf("trap '' INT TERM; $real \"$@\"; sleep 600") + "timeout -s KILL 60 " +
          Unwindfs("record sh -c './app 50; kill $PPID; exec sleep 600'"));
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("perf would not end"));
  EXPECT_GT(CountSamples(*this / "perf.data"), 10);
}

}  // namespace
}  // namespace unwindfs
