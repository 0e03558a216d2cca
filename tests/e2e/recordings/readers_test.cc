// Other programs work on views.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Readers : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    box_.Compile("app");
  }

  void MakeView(const std::string& name) const {
    box_.Record("raw.data", "./app 60");
    box_.RunOrDie(UnwindfsPath() + " convert raw.data -o " + name);
  }

  // What a command prints for the recording and for its view, without the comments.
  void ExpectSameOutput(const std::string& command, const std::string& expected) const {
    const auto run = [&](const char* file) {
      return box_.RunOrDie(fmt::format("{} -i {} | grep -v '^#'", command, file));
    };
    const std::string output = run("view.data");
    EXPECT_THAT(output, ContainsRegex(expected));
    EXPECT_EQ(output, run("raw.data"));
  }

  PerfSandbox box_;
};

TEST_F(Readers, ReportScriptAndAnnotate) {
  MakeView("view.data");
  ExpectSameOutput("perf report --stdio --no-children -g none", "% +app +app +\\[\\.\\] leaf");
  ExpectSameOutput("perf script -G", "cpu-clock: +[0-9a-f]+ leaf\\+0x");
  ExpectSameOutput("perf annotate --stdio -s leaf", "sink \\+= i");
  EXPECT_THAT(box_.RunOrDie("perf report --stdio --no-children -g folded,caller -i view.data"),
              HasSubstr("main;outer;middle;leaf"));
}

TEST_F(Readers, Diff) {
  MakeView("before.data");
  MakeView("after.data");
  EXPECT_THAT(box_.RunOrDie("perf diff before.data after.data"),
              ContainsRegex("[0-9]% .* app +\\[\\.\\] leaf"));
}

TEST_F(Readers, SchedLatencyAndTimehist) {
  const CommandResult recorded = box_.Run(
      "perf sched record --no-bpf-event --call-graph dwarf,1024 -o raw.data -- "
      "sh -c './app 10; ./app 10'");
  REQUIRE(recorded.status == 0, "the scheduler's tracepoints: " + recorded.err);
  box_.RunOrDie(UnwindfsPath() + " convert raw.data -o view.data");
  // Tracepoints hold the host's pids. In another pid namespace, perf cannot give them names.
  const bool has_host_pids = Shell("readlink /proc/self/ns/pid").out == "pid:[4026531836]\n";
  const std::string task = has_host_pids ? "app" : ":[0-9]+";
  ExpectSameOutput("perf sched latency", task + ":\\(?[0-9]+\\)? +\\| +[0-9.]+ ms");
  ExpectSameOutput("perf sched timehist --no-call-graph", "app\\[[0-9]+\\]");
}

TEST_F(Readers, HotspotPerfparser) {
  const std::string parser = Shell("ls /usr/lib/*/libexec/hotspot-perfparser | tr -d '\\n'").out;
  REQUIRE(!parser.empty(), "hotspot");
  MakeView("view.data");
  const uint64_t samples = box_.CountSamples("raw.data");
  EXPECT_THAT(box_.RunOrDie(parser + " --print-stats --input view.data"),
              HasSubstr(fmt::format("samples: {}\n", samples)));
  // Its output is binary, and names a function only if some frame is in it.
  const std::string stream = box_.RunOrDie(parser + " --input view.data");
  for (const char* caller : {"middle", "outer"}) EXPECT_THAT(stream, HasSubstr(caller));
}

}  // namespace
}  // namespace unwindfs
