// `unwindfs record --every`, with the real perf.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <string>

#include "tests/support/known_binary.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Shell functions. `start` leaves the recorder's pid in $recorder, and `cut` closes a window that
// has samples of its own.
constexpr std::string_view kRecorderFunctions = R"sh(
  await() { for _ in {1..6000}; do eval "$1" && return; sleep 0.01; done; echo "never: $1" >&2; exit 9; }
  count() { find h -name '*.data' 2>/dev/null | wc -l; }
  ticks() { awk '{print $14 + $15}' /proc/$1/stat; }
  let_run() { local from=$(ticks $1); await "(( \$(ticks $1) > $from + 30 ))"; }
  start() { $u record --every=1d -o h "$@" 2>log & recorder=$!; await 'grep -q recording: log'; }
  cut() { local before=$(count); kill -USR2 $recorder; await "(( \$(count) > $before ))"; }
  stop() { kill $recorder; wait $recorder; }
  trap 'kill -9 $(jobs -p) 2>/dev/null' EXIT
)sh";

class RecordEvery : public testing::Test, protected PerfSandbox {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    Compile("chain");
  }

  CommandResult Script(const std::string& script, const std::string& wrapper = "") {
    WriteFile(*this / "script.sh",
              fmt::format("u={}{}{}", Quote(UnwindfsPath()), kRecorderFunctions, script));
    return PerfSandbox::Run(wrapper + " bash -o pipefail script.sh");
  }
  std::string Output(const std::string& script, const std::string& wrapper = "") {
    const CommandResult result = Script(script, wrapper);
    EXPECT_EQ(result.status, 0) << result.err << PerfSandbox::Run("cat log").out;
    return result.out;
  }
  // The start of a script under which perf is this one. It has the real one in $real.
  std::string WithPerf(const std::string& script) {
    WriteFile(*this / "bin/perf", "#!/bin/bash\nreal=" + RunOrDie("command -v perf") + script);
    return "chmod +x bin/perf; path=$PATH; PATH=$PWD/bin:$PATH\n";
  }
  // The same for a perf that writes this stream.
  std::string WithStream(const RecordingBuilder& builder) {
    WriteFile(*this / "stream", builder.Build({.pipe = true}));
    return WithPerf("cat stream; echo >&0");
  }
};

TEST_F(RecordEvery, PerfFindsInTheWindowsExactlyTheSamplesOfTheStreamConvertedWhole) {
  const std::string printed = Output(WithPerf("$real \"$@\" | tee stream") + R"(
    $u record -q --every=1s -F 499 -o h -- sh -c './chain 700 & ./chain 700; wait; ./chain 900' || exit
    PATH=$path; $u convert -q stream -o whole.data && $u convert -q h -o joined.data || exit
    list() { for file; do perf script -i $file --ns -F comm,tid,time,period,ip,sym,dso --no-inline |
      awk -v RS= '{gsub(/[ \t\n]+/, " "); print}'; done | sort; }
    list whole.data >whole; list h/*/*.data >cut; list joined.data >joined
    diff whole cut >&2 && diff whole joined >&2 && echo $(count) $(grep -c 'leaf.*middle.*outer.*main' cut))");
  size_t end = 0;
  EXPECT_GE(std::stoi(printed, &end), 2);
  EXPECT_GT(std::stoi(printed.substr(end)), 500);
}

TEST_F(RecordEvery, ASampleInTheMiddleOfAnExecKeepsItsFrameInTheOldProgram) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout}).KernelMmap();
  const auto sample_called_from = [&](uint64_t address) {
    const uint64_t ip = kTestKernelBase + 0x100;
    builder.Sample({.ip = ip,
                    .mode = perf::CpuMode::kKernel,
                    .callchain = {perf::kContextKernel, ip, perf::kContextUser, address}});
  };
  builder.Comm("old")
      .Mmap("/old", 0x1000, 0x1000)
      .Mmap("/unused", 0x3000, 0x1000)
      .Comm("new", true);
  sample_called_from(0x1100);
  builder.Mmap("/new", 0x5000, 0x1000);
  sample_called_from(0x1100);
  sample_called_from(0x5100);
  Output(WithStream(builder) + R"($u record -q --every=1d -o h -- true
    PATH=$path; $u convert -q stream --comm new -o selected.data)");
  for (const std::string file : {"h/*/*.data", "selected.data"}) {
    EXPECT_EQ(Output("perf script -F ip,dso -i " + file + " | grep -o '(/.*)' | xargs"),
              "(/old) (/old) (/new)\n")
        << file;
    EXPECT_THAT(Output("perf script --show-mmap-events -i " + file), Not(HasSubstr("/unused")));
  }
}

TEST_F(RecordEvery, AHostIsSampledAt19HzWithWholeStacksAndCgroupsButNotWhileIdle) {
  REQUIRE(geteuid() == 0, "root");
  const std::string arguments =
      Output(WithPerf("echo \"$@\" >arguments; exec $real \"$@\"") +
             "$u record -q -a --every=1d -o h -- ./chain 500 && cat arguments");
  EXPECT_THAT(arguments, HasSubstr("--call-graph=dwarf,65528"));
  const std::string events = Output("perf evlist -v -i h/*/*.data");
  EXPECT_THAT(events, ContainsRegex("^cpu-clock: .*sample_freq }: 19,.*CGROUP.*exclude_idle: 1"));
  EXPECT_THAT(Output("$u top h --comm chain --cgroup ."), HasSubstr("leaf"));
  EXPECT_THAT(Output("perf script -i h/*/*.data --show-task-events --show-mmap-events"),
              Not(HasSubstr("/sbin/init")));
}

TEST_F(RecordEvery, BothPoliciesPassTheirAuditAndWaitsAreInEveryWindow) {
  REQUIRE(geteuid() == 0, "root");
  for (const std::string policy : {"standard", "anonymous"}) {
    EXPECT_THAT(Output(fmt::format(R"(rm -rf h; sleep 600 & sleeper=$!
      await "grep -q 'sleep. S' /proc/$sleeper/stat"
      start --wall --policy={0} -p $sleeper; cut; cut; stop
      for file in h/*/*; do $u audit --policy={0} $file >audit || exit; done
      $u top $(ls h/*/* | sed -n 2p) --event off-cpu)",
                                   policy)),
                HasSubstr("nanosleep"));
  }
}

TEST_F(RecordEvery, AWindowInWhichEveryThreadWaitedIsAddedToTheOthers) {
  REQUIRE(geteuid() == 0, "root");
  for (const std::string policy : {"standard", "anonymous"}) {
    Output("policy=" + policy +
           R"sh(; rm -rf h log; ./chain 600000 & chain=$!; sleep 600 & sleeper=$!
      await "grep -q 'sleep. S' /proc/$sleeper/stat"
      start --wall -F 199 --policy=$policy -p $chain,$sleeper
      let_run $chain; kill -9 $chain; wait $chain; cut; cut; stop)sh");
    EXPECT_THAT(Output("$u top h"), HasSubstr("leaf"));
    EXPECT_THAT(Output("$u convert h --format folded -o -"), HasSubstr("leaf"));
  }
}

TEST_F(RecordEvery, ALaterWindowNamesAProcessWhoseBinaryWasReplacedAndIsGoneByItsEnd) {
  REQUIRE(geteuid() == 0, "root");
  EXPECT_THAT(Output(R"(./chain 600000 & chain=$!; sleep 600 & start -F 199 -p $chain,$!
    cut; cp /bin/true other; mv other chain; cut; let_run $chain; kill -9 $chain; wait $chain; stop
    cp $(ls h/*/* | tail -1) last.data; rm -r h
    $u perf script -i last.data -F ip,sym --no-inline | awk -v RS= '{$1=$1; print}')"),
              ContainsRegex("leaf .* middle .* outer .* main"));
}

TEST_F(RecordEvery, AContainerThatIsGoneKeepsTheNamesOfItsBinaryAndOfItsJitCode) {
  REQUIRE(geteuid() == 0, "root");
  Compile("jit", R"(#include <stdio.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    __attribute__((noipa)) void interpret(void (*code)(long)) { for (;;) code(100000); }
    int main(void) {
      char path[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memcpy(code, "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3", 11);
      sprintf(path, "/tmp/perf-%d.map", getpid());
      FILE* map = fopen(path, "w");
      fprintf(map, "%lx b compiled_loop\n", (long)code);
      fclose(map);
      interpret((void*)code);
    })");
  EXPECT_THAT(Output(R"(start -a -F 199
    unshare -mpf sh -c 'exec 3<jit; mount -t tmpfs none /tmp; cat <&3 >/tmp/inside
      chmod +x /tmp/inside; exec /tmp/inside' & outer=$!
    await 'inside=$(pgrep -P $outer -x inside)'; cut
    for _ in 1 2 3 4 5; do let_run $inside; done; kill -9 $inside; wait $outer; stop
    $u convert -q $(ls h/*/* | tail -1) --pid $inside --format folded -o -)"),
              ContainsRegex("interpret;compiled_loop"));
}

TEST_F(RecordEvery, AContainersShortProcessesHaveTheirBinariesThroughTheirParent) {
  REQUIRE(geteuid() == 0, "root");
  const std::string stops =
      Output(R"sh(mkdir inside; $u record -q -a -F 199 --every=1d -o h -- unshare -m sh -c '
    mount -t tmpfs none inside; for n in 1 2 3 4 5 6; do cp chain inside/brief$n; inside/brief$n 20; done
    until ls h/*/*; do kill -USR2 $PPID; sleep 1; done' >/dev/null || exit
    $u explain --json $(ls h/*/* | head -1))sh");
  int found = 0;
  const nlohmann::json report = nlohmann::json::parse(stops);
  for (const nlohmann::json& library : report["libraries"]) {
    if (library["path"].get<std::string>().find("/inside/brief") == std::string::npos) continue;
    EXPECT_EQ(library["status"], "verified");
    ++found;
  }
  EXPECT_GT(found, 0);
}

TEST_F(RecordEvery, AKillLosesTheOpenWindowAloneAndARestartOverwritesNothing) {
  EXPECT_EQ(Output(R"(./chain 600000 & chain=$!
    start -p $chain; let_run $chain; cut; let_run $chain; kill -9 $recorder; wait $recorder
    find h -type f | wc -l; first=$(echo h/*/*); cp $first copy
    for ahead in {0..60}; do name=h/$(date -u -d "$ahead sec" +%F/%H%M%S).data
      mkdir -p ${name%/*}; [[ -e $name ]] || echo mine >$name; done
    start -p $chain; let_run $chain; stop || exit
    cmp $first copy && grep -rL mine h | grep -c _2.data)"),
            "1\n1\n");
}

TEST_F(RecordEvery, FailsIfPerfDiesAndKeepsWhatItHadWritten) {
  REQUIRE(geteuid() == 0, "root");
  for (const char* signal : {"KILL", "TERM"}) {
    EXPECT_EQ(Output(fmt::format(
                  R"(rm -rf h; start -a; kill -{} $(pgrep -P $recorder -f call-graph) || exit
      wait $recorder; echo $? $(count))",
                  signal)),
              "1 1\n");
  }
}

TEST_F(RecordEvery, AFullDiskCostsItsWindowsAndRecordingGoesOn) {
  REQUIRE(geteuid() == 0, "root");
  EXPECT_THAT(Output(R"(mkdir h; mount -t tmpfs -o size=1m none h; ./chain 600000 & chain=$!
    start -p $chain; head -c 2M /dev/zero >h/filler; kill -USR2 $recorder; await 'grep -q lost log'
    rm h/filler; let_run $chain; stop || exit; find h -type f | wc -l; cat log)",
                     "unshare -m"),
              ContainsRegex("^1\n.*window is lost.*No space left.*1 window in h, and lost 1"));
}

TEST_F(RecordEvery, ABinaryOnAFilesystemThatHangsCostsOnlyItsOwnFrames) {
  REQUIRE_FUSE();
  const TempDir source;
  const Mount hung(source.path());
  const KnownBinary known(*this / "known.so");
  RecordingBuilder builder;
  known.MapInto(builder.Comm("app"));
  builder.Mmap(hung / "lib.so", 0x1000, 0x1000, {.build_id = std::string(40, '7')});
  builder.Sample({.ip = 0x1010}).Sample(KnownBinary::Sample());
  kill(hung.pid(), SIGSTOP);
  const CommandResult result = Script(WithStream(builder) + "$u record --every=1d -p 1 -o h");
  kill(hung.pid(), SIGCONT);
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("lib.so does not answer"));
  EXPECT_THAT(Output("$u convert -q h --format folded -o -"),
              HasSubstr("root;outer;middle;leaf 1"));
}

TEST_F(RecordEvery, KeepDeletesTheOldestWindowsAndNoOtherFile) {
  const std::string others = R"(
    mkdir -p h/2001-01-0{1,2,3} h/notes; for to in 2001-01-01/000000 2001-01-02/{000000,000000_2} \
      2001-01-03/{copy,0000000} notes/000000; do cp window h/$to.data; done
    echo text >h/2001-01-03/000001.data; cp plain.data h/2001-01-03/000002.data
    ln -s ../../window h/2001-01-03/000003.data; ln -sfn notes h/2001-01-04
    old() { find h -path 'h/2001*.data' -o -path 'h/notes/*' | sort | xargs; }
  )";
  const std::string kept =
      "h/2001-01-03/0000000.data h/2001-01-03/000001.data h/2001-01-03/000002.data "
      "h/2001-01-03/000003.data h/2001-01-03/copy.data h/notes/000000.data\n";
  Output(
      "$u record -q --every=1d -o h -- true && cp h/*/* window && $u record -q -o plain.data true");
  EXPECT_THAT(Output(others + "$u record -q --every=1d -o h -- true; old"),
              HasSubstr("h/2001-01-01/000000.data"));
  EXPECT_EQ(Output(others + "$u record -q --every=1d --keep=30d -o h -- true; old"), kept);
  EXPECT_EQ(Output("ls h | grep -c 2001; ls h/20[2-9]*/* | wc -l"), "2\n3\n");
  EXPECT_EQ(Output(others + "$u record -q --every=1d --keep-size=1K -o h -- true; old"), kept);
  EXPECT_EQ(Output("ls h/20[2-9]*/* | wc -l"), "1\n");
  // The clock is behind this one.
  EXPECT_EQ(
      Output("mkdir h/2199-01-01; cp window h/2199-01-01/000000.data; "
             "$u record -q --every=1d --keep-size=1K -o h -- true; ls -d h/2[1-9]* h/20[2-9]*/* "
             "2>/dev/null | grep -o '^....'; true"),
      "h/20\n");
}

TEST_F(RecordEvery, ShareJoinsTheWindowsOfTwoRunsIntoOneAnonymousFile) {
  const auto samples = [this](const std::string& arguments) {
    return nlohmann::json::parse(Output("$u top --json " + arguments))["samples"].get<int>();
  };
  Output(R"(for _ in 1 2; do $u record -q --every=1s -F 199 -o h -- sh -c './chain 600; awk "BEGIN {
    for (i = 0; i < 2e6; i++);}"' || exit; done
    $u share -q h --comm chain -o part.tar.zst && $u share -q h -o all.tar.zst &&
      $u audit --policy=anonymous all.tar.zst)");
  EXPECT_EQ(samples("part.tar.zst"), samples("h --comm chain"));
  EXPECT_EQ(samples("all.tar.zst"), samples("h"));
  Output("$u convert -q h/*/*.data -o named.data");
  EXPECT_EQ(samples("named.data"), samples("h"));
  EXPECT_THAT(Output("$u perf report -i h --comm chain --stdio"), HasSubstr("leaf"));

  const CommandResult mixed = Script("$u record -q -o h/other.data true; $u convert h -o x.data");
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, HasSubstr("Only the windows of `record --every` can be joined"));
}

TEST_F(RecordEvery, AJoinedProfileCountsOnceBesideItsWindows) {
  // Four windows, of which each has a sample of two processes, and twice the weight of the last.
  RecordingBuilder stream;
  stream.Event({.sample_type = kFramePointerLayout}).Clock(1'798'207'200'000'000'000, 0);
  stream.Task(1).At(0).Comm("odd").Task(2).At(0).Comm("even");
  for (uint64_t window = 0; window < 4; ++window) {
    stream.At(window * 1'000'000'000 + 1000);
    for (const uint32_t pid : {1, 2}) stream.Task(pid).Sample({.period = 1U << window});
  }
  Output(WithStream(stream) + R"($u record -q --every=1s -o h -- sleep 0.2 || exit
    set -e; n=0; for window in h/*/*.data; do cp $window w$((n++)); done
    $u convert -q h -o all; $u share -q h -o all.tar.zst; $u audit all
    $u convert -q w0 w1 -o early; $u convert -q w1 w2 -o middle; $u convert -q w2 w3 -o late
    $u convert -q h --pid 1 -o odd; $u convert -q all --pid 2 -o even
    $u convert -q w0 w3 -o ends; $u share -q ends -o ends.tar.zst; set +e)");
  for (const auto& [inputs, total] : {std::pair("all h", 30),
                                      {"h all.tar.zst", 30},
                                      {"w1 all", 30},
                                      {"early late w3", 30},
                                      {"early middle all", 30},
                                      {"early middle late", 30},
                                      {"odd h even", 30},
                                      {"odd even", 30},
                                      {"early w1 w2", 14},
                                      {"even", 15}}) {
    EXPECT_EQ(
        Output(fmt::format(
            R"($u top --json {0} | grep -o '"total": *[0-9]*' | tr -dc '0-9\n' | sort -n | tail -1
      $u convert -q {0} --format folded -o - | awk '{{sum += $NF}} END {{print sum}}'
      $u convert -q {0} --format rows -o - | zcat | sed 's/.*"weight"://' | awk '{{sum += $1}} END {{print sum}}')",
            inputs)),
        fmt::format("{0}\n{0}\n{0}\n", total))
        << inputs;
  }
  EXPECT_EQ(Output("$u top ends --by time --step 1s | grep -c 'no recording'"), "2\n");
  for (const char* inputs : {"early middle", "odd w1"}) {
    const CommandResult result = Script(fmt::format("$u top {}", inputs));
    EXPECT_EQ(result.status, 1) << inputs;
    EXPECT_THAT(result.err, HasSubstr("must not count twice")) << inputs;
  }
}

TEST_F(RecordEvery, WhatCannotWorkIsRefusedWithItsCause) {
  WriteFile(*this / "file", "");
  for (const auto& [options, cause] :
       {std::pair("--every=5m", "needs a directory"),
        {"--every=0 -o h", "from 1s to 1d"},
        {"--every=often -o h", "expected a duration"},
        {"--keep=1d", "add --every"},
        {"--every=5m --raw -o h", "cannot be --raw"},
        {"--every=5m --keep=0 -o h", "no window"},
        {"--every=5m -o file", "Not a directory"},
        {"--every=5m -o h -e '{cpu-clock,page-faults}:S'", "running counts"}}) {
    const CommandResult result = Script(fmt::format("$u record {} -- true", options));
    EXPECT_NE(result.status, 0) << options;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace unwindfs
