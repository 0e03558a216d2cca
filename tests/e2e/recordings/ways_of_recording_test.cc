// Each way to run `perf record`, converted by the program and read back by perf.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kProgramChain = "main;outer;middle;leaf";
constexpr const char* kRecord = "perf record --no-bpf-event -F 999";
constexpr const char* kDwarfClock = "-e cpu-clock --call-graph dwarf";

// The samples in `leaf`, of which there must be some, all have the whole chain.
void ExpectProgramChains(const std::vector<ScriptSample>& samples, const std::string& program) {
  size_t in_leaf = 0;
  for (const ScriptSample& sample : samples) {
    const std::vector<ScriptFrame> frames = sample.UserFrames();
    // Under -a, other tests' programs are sampled too.
    if (frames.empty() || frames[0].dso != program || frames[0].symbol != "leaf") continue;
    ++in_leaf;
    EXPECT_THAT(sample.UserChain(), testing::EndsWith(std::string(kProgramChain)));
  }
  EXPECT_GE(in_leaf, 5);
}

class RecordedProgram : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    // With frame pointers, for the events that follow them.
    program_ = box_.Compile("app", kChainProgram, "-O0 -g -fno-omit-frame-pointer");
  }

  void Convert(const std::string& arguments) const {
    box_.RunOrDie(UnwindfsPath() + " convert " + arguments);
  }

  void ExpectGoodView(const std::string& raw, const std::string& view) const {
    EXPECT_EQ(box_.CountSamples(view), box_.CountSamples(raw));
    ExpectProgramChains(box_.Script(view), program_);
    EXPECT_THAT(box_.RunOrDie("cat " + view), Not(HasSubstr(std::string(kStackSecret))));
    box_.RunOrDie(UnwindfsPath() + " audit " + view);
  }

  PerfSandbox box_;
  std::string program_;
};

struct WayOfRecording {
  std::string name;
  std::string options;
  bool secret_is_legible = true;  // False when it is compressed, or no stack is copied.
  std::string output = "-o raw.data";
};

void PrintTo(const WayOfRecording& way, std::ostream* out) { *out << way.name; }

WayOfRecording DwarfWay(std::string name, std::string_view options, bool legible = true) {
  return {std::move(name), fmt::format("{} {}", kDwarfClock, options), legible};
}

class WaysOfRecording : public RecordedProgram,
                        public testing::WithParamInterface<WayOfRecording> {};

TEST_P(WaysOfRecording, KeepsEverySampleAndItsChainButNoSecret) {
  const WayOfRecording& way = GetParam();
  const CommandResult recorded =
      box_.Run(fmt::format("{} {} {} -- ./app 60", kRecord, way.options, way.output));
  REQUIRE(recorded.status == 0, "a perf that may record so: " + recorded.err);
  if (way.secret_is_legible) box_.RunOrDie(fmt::format("grep -rq {} raw.data", kStackSecret));
  Convert("raw.data -o view.data");
  ExpectGoodView("raw.data", "view.data");

  Convert("raw.data -o anonymous.data --policy=anonymous");
  EXPECT_EQ(box_.CountSamples("anonymous.data"), box_.CountSamples("view.data"));
  const CommandResult audit = box_.Run(UnwindfsPath() + " audit --policy=anonymous anonymous.data");
  EXPECT_EQ(audit.status, 0) << audit.out << audit.err;
}

INSTANTIATE_TEST_SUITE_P(
    , WaysOfRecording,
    testing::Values(
        DwarfWay("Plain", ""),
        WayOfRecording{"LargestStack", "-e cpu-clock --call-graph dwarf,65528 -m 1024"},
        DwarfWay("EverySampleField",
                 "-d -W --phys-data --data-page-size --code-page-size --all-cgroups --namespaces "
                 "--sample-cpu --sample-identifier -I -R -s --transaction --switch-events -k mono"),
        DwarfWay("NoTimes", "--no-timestamp --per-thread"),
        WayOfRecording{"GroupRead", "-e '{cpu-clock,task-clock}:S' --call-graph dwarf"},
        WayOfRecording{"DwarfWithFramePointers",
                       "-e cpu-clock/call-graph=dwarf/ -e task-clock/call-graph=fp/"},
        WayOfRecording{"FramePointersAlone", "-e cpu-clock -g", false},
        DwarfWay("Tracepoints", "-e sched:sched_switch -e sched:sched_process_exec"),
        DwarfWay("DummyEvent", "-e dummy:u"),
        WayOfRecording{"SavedPipe", kDwarfClock, true, "-o - > raw.data"},
        WayOfRecording{"SavedPipeWithTracepoints",
                       "-e cpu-clock -e sched:sched_process_exec --call-graph dwarf", true,
                       "-o - > raw.data"},
        DwarfWay("Compressed", "-z", false), DwarfWay("Threads", "--threads"),
        DwarfWay("CompressedThreads", "--threads -z", false),
        DwarfWay("Overwrite", "--overwrite -m 512"),
        DwarfWay("TailSynthesize", "--tail-synthesize"), DwarfWay("BuildIdMmap", "--buildid-mmap"),
        DwarfWay("NoBuildIds", "-B -N"), DwarfWay("SystemWide", "-a"),
        DwarfWay("UserCallchains", "--user-callchains"), DwarfWay("AllUser", "--all-user")),
    testing::PrintToStringParamName());

TEST_F(RecordedProgram, AttachedToARunningProcess) {
  for (const char* options : {"", "--tail-synthesize", "--overwrite -m 512"}) {
    SCOPED_TRACE(options);
    // The second program bounds the recording by CPU time, which the first gets as much of.
    box_.RunOrDie(
        fmt::format("./app 60000 & pid=$!; trap 'kill $pid' EXIT; "
                    "until [ /proc/$pid/exe -ef app ]; do sleep 0.01; done; "
                    "{} {} {} -p $pid -o raw.data -- ./app 100",
                    kRecord, kDwarfClock, options));
    Convert("raw.data -o view.data");
    ExpectGoodView("raw.data", "view.data");
  }
}

TEST_F(RecordedProgram, WithNoCallchainsIsStillRewritten) {
  box_.Record("raw.data", "./app 60 ARGUMENT-SECRET", "-e cpu-clock -F 999");
  Convert("raw.data -o view.data");
  EXPECT_EQ(box_.RunOrDie("perf script -i view.data"), box_.RunOrDie("perf script -i raw.data"));
  // Debian's perf 7.3 records its own path, and no arguments.
  if (box_.Run("perf report --header-only -i raw.data | grep 'cmdline.* record '").status == 0) {
    EXPECT_THAT(ReadFile(box_ / "raw.data"), HasSubstr("ARGUMENT-SECRET"));
  }
  EXPECT_THAT(ReadFile(box_ / "view.data"), Not(HasSubstr("ARGUMENT-SECRET")));
}

TEST_F(RecordedProgram, APayloadIsShownAsRemovedUnlessItIsKept) {
  const CommandResult recorded =
      box_.Run("perf record --no-bpf-event -e sched:sched_process_exec -o raw.data -- ./app 1");
  REQUIRE(recorded.status == 0, "the scheduler's tracepoints: " + recorded.err);
  const auto trace = [&](const std::string& options) {
    Convert("raw.data -o view.data " + options);
    return box_.RunOrDie("perf script -F trace -i view.data");
  };
  EXPECT_EQ(trace(""), "[payload removed]\n");
  EXPECT_THAT(ReadFile(box_ / "view.data"), HasSubstr("field:char filename[4];"));
  EXPECT_THAT(trace("--keep-payload=sched:sched_process_exec"), HasSubstr("filename=./app pid="));
  EXPECT_EQ(trace("--keep-payload=sched:sched_process_exec --policy=anonymous"),
            "[payload removed]\n");
}

TEST_F(RecordedProgram, PipedStraightFromPerfAndOnToPerf) {
  box_.RunOrDie(fmt::format("{} {} -o - -- ./app 60 | tee raw.data | {} convert - -o view.data",
                            kRecord, kDwarfClock, UnwindfsPath()));
  ExpectGoodView("raw.data", "view.data");
  Convert("raw.data -o - | tee piped.data | perf script --no-inline -i - > script.txt");
  EXPECT_TRUE(ParseView(ReadFile(box_ / "piped.data")).is_pipe);
  ExpectGoodView("raw.data", "piped.data");
  EXPECT_EQ(ReadFile(box_ / "script.txt"), box_.RunOrDie("perf script --no-inline -i view.data"));
}

TEST_F(RecordedProgram, EachFileOfSwitchOutput) {
  // A small buffer makes perf switch as it goes. Of two files from one centisecond, it keeps one.
  box_.Record("raw.data", "./app 300",
              fmt::format("{} -F 999 -m 512K --switch-output=300K", kDwarfClock));
  std::istringstream files(box_.RunOrDie("ls raw.data.*"));
  std::vector<ScriptSample> samples;
  size_t count = 0;
  for (std::string raw; files >> raw; ++count) {
    Convert(raw + " -o view.data");
    EXPECT_EQ(box_.CountSamples("view.data"), box_.CountSamples(raw));
    box_.RunOrDie(UnwindfsPath() + " audit view.data");
    for (const ScriptSample& sample : box_.Script("view.data")) samples.push_back(sample);
  }
  EXPECT_GE(count, 2);
  ExpectProgramChains(samples, program_);
}

TEST_F(RecordedProgram, AKilledRecorderIsSalvaged) {
  box_.RunOrDie(fmt::format(
      "./app 60000 & pid=$!; trap 'kill $pid' EXIT; "
      "until [ /proc/$pid/exe -ef app ]; do sleep 0.01; done; "
      "{} {} -p $pid -o raw.data & recorder=$!; "
      "until [ \"$(stat -c %s raw.data)\" -gt 400000 ]; do kill -0 $recorder || exit; sleep 0.02; "
      "done; kill -KILL $recorder; wait $recorder; truncate -s -100 raw.data",
      kRecord, kDwarfClock));
  EXPECT_THAT(box_.RunOrDie(UnwindfsPath() + " convert raw.data -o view.data 2>&1"),
              HasSubstr("salvaged"));
  ExpectProgramChains(box_.Script("view.data"), program_);
  EXPECT_THAT(ReadFile(box_ / "view.data"), Not(HasSubstr(std::string(kStackSecret))));
}

TEST_F(RecordedProgram, EveryContainerIsOneFileInTheMount) {
  REQUIRE_FUSE();
  // Without -N the last run would link the program into perf's cache and so change its ctime, which
  // is all that vouches for it in the two recordings that have no build ids.
  const std::string record = fmt::format("{} {} -N", kRecord, kDwarfClock);
  box_.RunOrDie(
      fmt::format("mkdir source; {0} -o - -- ./app 40 > source/pipe; "
                  "{0} -z -o source/zstd -- ./app 40; "
                  "{0} --threads -o source/threads -- ./app 40; "
                  "mkdir -p source/kcore/kcore_dir; cp source/zstd source/kcore/data; "
                  "cp /proc/kallsyms source/kcore/kcore_dir; "
                  "echo KCORE-SECRET > source/kcore/kcore_dir/kcore",
                  record));
  const Mount mount(box_ / "source");
  EXPECT_EQ(box_.RunOrDie("find " + mount.path() + " -mindepth 1 -printf '%y %f\\n' | sort"),
            "f kcore\nf pipe\nf threads\nf zstd\n");
  for (const std::string name : {"kcore", "pipe", "threads", "zstd"}) {
    SCOPED_TRACE(name);
    ExpectGoodView(name == "kcore" ? "source/zstd" : "source/" + name, mount / name);
    Convert("source/" + name + " -o view.data");
    EXPECT_TRUE(ReadFile(mount / name) == ReadFile(box_ / "view.data"));
    EXPECT_THAT(ReadFile(mount / name), Not(HasSubstr("KCORE-SECRET")));
  }
}

// A program that is in the kernel about half of the time.
class KernelAndUser : public RecordedProgram {
 protected:
  struct Frames {
    size_t samples = 0;
    size_t with_kernel_callers = 0;
    size_t with_main = 0;
  };

  void Record(std::string_view options) {
    box_.Compile("reader", R"(
      #include <fcntl.h>
      #include <time.h>
      #include <unistd.h>
      static char buffer[1 << 20];
      int main(void) {
        const int fd = open("/dev/urandom", O_RDONLY);
        while (clock() < CLOCKS_PER_SEC / 10 && read(fd, buffer, sizeof buffer) > 0) {
          for (volatile int i = 0; i < 1000000; i++) {}
        }
      })");
    box_.Record("raw.data", "./reader", fmt::format("{} -F 999 {}", kDwarfClock, options));
  }

  Frames FramesOf(const std::string& view) const {
    Frames frames;
    for (const ScriptSample& sample : box_.Script(view)) {
      ++frames.samples;
      if (sample.frames.size() > 1 && sample.frames[1].is_kernel()) ++frames.with_kernel_callers;
      if (sample.UserChain().find(";main") != std::string::npos) ++frames.with_main;
    }
    EXPECT_EQ(frames.samples, box_.CountSamples("raw.data"));
    return frames;
  }

  uint64_t ExcludedIn(const std::string& view) const {
    return ParseView(box_.RunOrDie("cat " + view)).events.at(0).attr.flags &
           (perf::kAttrExcludeCallchainUser | perf::kAttrExcludeCallchainKernel);
  }
};

TEST_F(KernelAndUser, FiltersKeepOnePartOfEachChain) {
  REQUIRE_FUSE();
  Record("");
  Convert("raw.data -o all.data");
  const Frames all = FramesOf("all.data");
  REQUIRE(all.with_kernel_callers > 0, "the right to sample the kernel");
  EXPECT_GT(all.with_main, all.samples / 2);

  Convert("raw.data -o user.data --callchains=user");
  EXPECT_EQ(FramesOf("user.data").with_kernel_callers, 0);
  EXPECT_EQ(FramesOf("user.data").with_main, all.with_main);
  EXPECT_EQ(ExcludedIn("user.data"), perf::kAttrExcludeCallchainKernel);

  Convert("raw.data -o kernel.data --callchains=kernel");
  EXPECT_EQ(FramesOf("kernel.data").with_kernel_callers, all.with_kernel_callers);
  EXPECT_EQ(FramesOf("kernel.data").with_main, 0);
  EXPECT_EQ(ExcludedIn("kernel.data"), perf::kAttrExcludeCallchainUser);

  box_.RunOrDie("mkdir source; cp -p raw.data source");
  const Mount mount(box_ / "source", "buildid-dir=" + box_ / ".debug");
  for (const std::string name : {"user.data", "kernel.data"}) {
    EXPECT_TRUE(ReadFile(mount / (".views/raw.data/" + name)) == ReadFile(box_ / name)) << name;
  }
}

TEST_F(KernelAndUser, UserCallchainsHasNoKernelFramesAndSaysSo) {
  Record("--user-callchains");
  Convert("raw.data -o view.data");
  const Frames frames = FramesOf("view.data");
  EXPECT_EQ(frames.with_kernel_callers, 0);
  EXPECT_GT(frames.with_main, frames.samples / 2);
  EXPECT_EQ(ExcludedIn("view.data"), perf::kAttrExcludeCallchainKernel);
}

// The attrs cannot show --kernel-callchains, and perf itself shows the user frames all the same.
TEST_F(KernelAndUser, KernelCallchainsAndAllKernelKeepBothParts) {
  for (const char* option : {"--kernel-callchains", "--all-kernel"}) {
    SCOPED_TRACE(option);
    Record(option);
    Convert("raw.data -o view.data");
    const Frames frames = FramesOf("view.data");
    REQUIRE(frames.with_kernel_callers > 0, "the right to sample the kernel");
    EXPECT_GT(frames.with_main, frames.samples / 2);
    EXPECT_EQ(ExcludedIn("view.data"), 0);
  }
}

}  // namespace
}  // namespace unwindfs
