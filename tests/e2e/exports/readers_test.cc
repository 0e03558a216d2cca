// Each export, opened with someone else's reader.
#include <algorithm>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/mount.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::UnorderedElementsAreArray;

constexpr const char* kTwoEvents = "-e cpu-clock -e page-faults -F 999";

TEST_F(Exports, FoldedStacksHavePerfsWeightsInFlamegraphPl) {
  REQUIRE_PERF();
  REQUIRE(access(kFlamegraphPl, R_OK) == 0, kFlamegraphPl);
  RecordSpinner(kTwoEvents);
  const auto totals = PerfTotals("raw.data");
  ASSERT_EQ(totals.size(), 2);
  for (const auto& [event, counted] : totals) {
    const std::string option = event.starts_with("cpu-clock") ? "" : "--event page-faults";
    const std::string svg = RunOrDie(fmt::format("perl {} {} | tr -d ,", kFlamegraphPl,
                                                 Export("folded", "stacks.folded", option)));
    EXPECT_THAT(svg, HasSubstr(fmt::format("all ({} samples 100", counted.weight)));
    EXPECT_THAT(ExportedText("flamegraph", option),
                HasSubstr(fmt::format(" {}: {} samples, ", event, counted.samples)));
  }
  EXPECT_THAT(ExportedText("folded"), HasSubstr(";main;shapes::Spinner<int>::Outer;shapes::Spinner<"
                                                "int>::Middle;shapes::Spinner<int>::Leaf "));
}

TEST_F(Exports, PprofHasPerfsWeightsLinesInlinesAndLabels) {
  REQUIRE_PERF();
  REQUIRE_TOOL("go");
  RecordSpinner("-e cpu-clock/period=1000000/ -e page-faults/period=3/");
  const std::string build_id = RunOrDie("perf buildid-list -i spinner | tr -d '\\n'");
  Export("pprof", "profile.pb.gz");
  RunOrDie("rm spinner");
  const auto totals = PerfTotals("raw.data");
  ASSERT_EQ(totals.size(), 2);
  for (const auto& [event, counted] : totals) {
    const bool is_time = event.starts_with("cpu-clock");
    const std::string top =
        RunOrDie(fmt::format("go tool pprof -top -sample_index={} -unit={} profile.pb.gz", event,
                             is_time ? "ns" : "count"));
    EXPECT_THAT(top, HasSubstr(fmt::format(" of {}{} total", counted.weight, is_time ? "ns" : "")));
    EXPECT_THAT(top, HasSubstr(fmt::format("{}: {} samples", event, counted.samples)));
    EXPECT_THAT(top, HasSubstr("File: spinner"));
  }
  EXPECT_THAT(RunOrDie("go tool pprof -top -lines profile.pb.gz"),
              HasSubstr("shapes::Spinner<int>::Leaf " + path() + "/spinner.c:7 (inline)"));
  EXPECT_THAT(RunOrDie("go tool pprof -raw profile.pb.gz"),
              AllOf(HasSubstr("/spinner " + build_id), HasSubstr("comm:[spinner]"),
                    HasSubstr(fmt::format("tid:[{}", Script("raw.data").at(0).tid))));
}

// Without the difference in time, which depends on the order of simultaneous events.
std::string SortedTrace(const std::string& directory) {
  return "babeltrace2 --no-delta --clock-seconds " + directory + " | sort";
}

TEST_F(Exports, CtfEqualsPerfsOwnExportOfTheView) {
  REQUIRE_PERF();
  REQUIRE_TOOL("babeltrace2");
  REQUIRE(Run("perf record -e sched:sched_switch -o probe.data true").status == 0, "tracepoints");
  Compile("spinner", kSpinnerProgram, "-O2 -w", "g++ -x c++");
  Record("raw.data", "sh -c './spinner & ./spinner; wait'",
         "-e cpu-clock/period=1000000/ -e sched:sched_switch -e sched:sched_process_exec -e "
         "raw_syscalls:sys_enter --sample-cpu -m 4M --call-graph dwarf,1024");
  for (const std::string policy : {"standard", "anonymous"}) {
    const std::string options = "--keep-payload=raw_syscalls:sys_enter --policy " + policy;
    RunOrDie("perf data convert --all --to-ctf perfs-" + policy + " -i " +
             Export("perf", "view.data", options));
    const std::string trace = RunOrDie(SortedTrace(Export("ctf", policy, options)));
    EXPECT_EQ(SplitOn(trace), SplitOn(RunOrDie(SortedTrace("perfs-" + policy))));
    for (const char* word : {"perf_comm:", "perf_fork:", "perf_exit:", "perf_mmap2:", "prev_comm",
                             "args = [", "perf_callchain = [ [0]"}) {
      EXPECT_THAT(trace, HasSubstr(word));
    }
    EXPECT_EQ(std::stoull(RunOrDie(SortedTrace(policy) + " | grep -c perf_ip")),
              CountSamples("raw.data"));
  }
}

TEST_F(Exports, AGroupSampledThroughItsLeaderCountsAsInPerf) {
  REQUIRE_PERF();
  REQUIRE_TOOL("babeltrace2");
  RecordSpinner("-e '{cpu-clock,page-faults}:S' -c 1000000");
  const auto totals = PerfTotals("raw.data");
  ASSERT_EQ(totals.size(), 2);
  for (const auto& [event, counted] : totals) {
    Export("folded", "stacks.folded", "--event " + event);
    EXPECT_EQ(std::stoull(RunOrDie("awk '{sum += $NF} END {printf \"%.0f\", sum}' stacks.folded")),
              counted.weight);
  }
  RunOrDie("perf data convert --all --to-ctf perfs -i " + Export("perf", "view.data"));
  EXPECT_EQ(RunOrDie(SortedTrace(Export("ctf", "ctf"))), RunOrDie(SortedTrace("perfs")));
}

TEST_F(Exports, CtfTakesOddFieldsAndManyCpus) {
  REQUIRE_TOOL("babeltrace2");
  const std::string fields =
      "\tfield:short struct;\toffset:8;\tsize:2;\tsigned:1;\n"
      "\tfield:u16 perf_ip;\toffset:10;\tsize:2;\tsigned:0;\n"
      "\tfield:__data_loc u32[] mask;\toffset:12;\tsize:4;\tsigned:0;\n"
      "\tfield:u64 beyond;\toffset:400;\tsize:8;\tsigned:0;\n";
  RecordingBuilder builder;
  builder
      .Event({.name = "odd:event",
              .type = perf::kTypeTracepoint,
              .config = 9,
              .sample_type = kPlainLayout | perf::kSampleCpu | perf::kSampleRaw})
      .RawFeature(perf::Feature::kTracingData, BuildTracingData({{9, "odd", "event", fields}}));
  const std::string raw = Pack().U64(9).U16(0xfffe).U16(7).U32(2 << 16 | 16).U32(0xbbaa).str();
  for (uint32_t sample = 0; sample < 5000; ++sample) {
    builder.Cpu(sample % 2 == 0 ? 0 : sample % 300).Sample({.ip = 1, .raw = raw});
  }
  WriteFile(*this / "raw.data", builder.Build());
  const auto lines =
      SplitOn(RunOrDie("babeltrace2 " + Export("ctf", "ctf", "--keep-payload=odd:event")));
  ASSERT_EQ(lines.size(), 5000);
  EXPECT_THAT(lines[299], AllOf(HasSubstr("cpu_id = 299"),
                                HasSubstr("struct = -2, perf_ip_dupl_1 = 7, mask_len = 2, mask = [ "
                                          "[0] = 0xAA, [1] = 0xBB ], beyond = 0")));
}

// Each sample's header, then its frames from the leaf to main.
std::vector<std::string> UpToMain(const std::string& script) {
  std::vector<std::string> samples;
  std::string sample;
  for (const std::string& line : SplitOn(script)) {
    if (line.starts_with('\t')) {
      sample.append("\n").append(line);
    } else {
      sample = line;
    }
    if (line.find(" main+0x") != std::string::npos && sample.find("Outer") != std::string::npos) {
      samples.push_back(sample);
    }
  }
  return samples;
}

TEST_F(Exports, ScriptHasTheInlineFramesOfPerfScript) {
  REQUIRE_PERF();
  REQUIRE_TOOL("addr2line");
  RecordSpinner("-e cpu-clock:u -c 1000000 --sample-cpu");
  const std::string script = ExportedText("script");
  const std::vector<std::string> samples = UpToMain(script);
  WriteFile(*this / "ours.txt", script);
  // The layout is that of perf 6.1. A later one has wider columns, addresses in place of offsets in
  // the file, which agree within a page, and may have the parameters of functions.
  const std::string filter =
      RunOrDie("perf --version").starts_with("perf version 6.1.")
          ? "cat"
          : R"(sed -E 's/^\t *[0-9a-f]*([0-9a-f]{3}) /\t\1 /; s/ +/ /g; s/\(int\)\+/+/')";
  EXPECT_EQ(UpToMain(RunOrDie(filter + " <ours.txt")),
            UpToMain(RunOrDie("perf script --inline -i raw.data | " + filter)));
  EXPECT_THAT(samples,
              Contains(ContainsRegex("::Leaf.* .inlined.\n.*::Middle.* .inlined.\n.*::Outer")));
  const auto lines = SplitOn(script);
  EXPECT_EQ(std::count(lines.begin(), lines.end(), ""), CountSamples("raw.data"));
}

TEST_F(Exports, BuildIdsAreAsPerfListsThem) {
  REQUIRE_PERF();
  REQUIRE_FUSE();
  RecordSpinner();
  RunOrDie("mkdir source && mv raw.data source");
  for (const char* options : {"policy=standard", "policy=anonymous"}) {
    const Mount mount(*this / "source", options);
    const std::string listed = ReadFile(mount / ".views/raw.data/buildids.txt");
    EXPECT_THAT(listed, HasSubstr("spinner\n"));
    EXPECT_THAT(SplitOn(listed),
                UnorderedElementsAreArray(SplitOn(RunOrDie(
                    "perf buildid-list -i " + Quote(mount / "raw.data") + " | grep '^[0-9a-f]'"))));
  }
}

TEST_F(Exports, HostileNamesStayTextInEveryFormat) {
  for (const char* tool : {"gcc", "go", "babeltrace2", "xmllint", "zstd"}) REQUIRE_TOOL(tool);
  const std::string nasty = "<script>\"';\n\xff]]>&\\";
  const std::string shown = R"(<script>"';\x0a\xff]]>&\)";
  Compile("lib", "void victim(void) {}",
          "-shared -nostdlib -Wl,--build-id=0xabcd1234,-z,separate-code");
  const std::string library = *this / ("lib" + nasty);
  RunOrDie("objcopy --redefine-sym " + Quote("victim=f" + nasty) + " lib && mv lib " +
           Quote(library));
  RecordingBuilder builder;
  builder.Event({.name = "e" + nasty, .sample_type = kFramePointerLayout})
      .Comm("c;\n\xff\"<")
      .Mmap(library, 0x10000, 0x4000, {.build_id = "abcd1234"})
      .Sample({.ip = 0x11000, .period = 3, .callchain = {perf::kContextUser, 0x11000, 0x13fff}});
  WriteFile(*this / "raw.data", builder.Build());

  EXPECT_EQ(ExportedText("folded"),
            R"(c:\x0a\xff"<;lib<script>"':\x0a\xff]]>&\+0x3fff;f<script>"':\x0a\xff]]>&\ 3)"
            "\n");
  const auto script = SplitOn(ExportedText("script"));
  ASSERT_EQ(script.size(), 4);
  EXPECT_EQ(script[1], fmt::format("\t{:>16} f{}+0x0 ({}/lib{})", 1000, shown, path(), shown));

  const std::string xpath = "xmllint " + Export("flamegraph", "graph.svg") + " --xpath ";
  EXPECT_EQ(RunOrDie(xpath + "'count(//*[local-name()=\"script\"])'"), "1\n");
  EXPECT_THAT(RunOrDie(xpath + "'string(//*[@id=\"frames\"])'"),
              HasSubstr("f" + shown + " (1 samples"));
  EXPECT_THAT(RunOrDie("go tool pprof -top " + Export("pprof", "p.pb.gz")),
              AllOf(HasSubstr("  f" + shown + "\n"), HasSubstr("Type: e" + shown)));
  EXPECT_THAT(RunOrDie("go tool pprof -top " + Export("cpu-pprof", "cpu.pprof")),
              HasSubstr("  f" + shown + "\n"));
  const std::string trace = RunOrDie("babeltrace2 " + Export("ctf", "ctf"));
  EXPECT_EQ(SplitOn(trace).size(), 3);
  EXPECT_THAT(trace, AllOf(HasSubstr(" e" + shown + ": "), Not(HasSubstr("\xff"))));
  RunOrDie("tar xf " + Export("symbols", "s.tar.zst"));
  EXPECT_EQ(RunOrDie("nm -j symbols/.build-id/ab/cd1234/elf"), "f" + shown + "\n");
}

}  // namespace
}  // namespace unwindfs
