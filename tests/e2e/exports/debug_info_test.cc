// Names from debug information in each of its wrappings, and the advice when there are none.
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>

#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// main calls Run, and all else is inlined into that. Each leaf spins alike.
constexpr std::string_view kScopesProgram = R"(#include <time.h>
#define INLINE __attribute__((always_inline))
#define SPIN(n) for (int i = 0; i < 300000; i++) sink = sink + i * n
static volatile unsigned long sink;
namespace app {
namespace {
template <typename T> struct Ring { INLINE void step() { SPIN(3); } };
struct Star { void step(); };
inline INLINE void Star::step() { SPIN(5); }
}
extern "C" inline INLINE void in_c() { SPIN(7); }
__attribute__((noinline)) void Run() {
  Ring<int>().step();
  Star().step();
  in_c();
  []() INLINE { SPIN(9); }();
  []() INLINE { SPIN(11); }();
}
}
int main() { while (clock() < CLOCKS_PER_SEC / 8) app::Run(); })";

class DebugInfo : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_PERF(); }

  void Record(const std::string& command = "./app") const {
    box_.Record("raw.data", command, "-e cpu-clock:u -F 2000 --call-graph dwarf");
  }
  void BuildAndRecord(const std::string& flags) const {
    box_.Compile("app", kScopesProgram, "-O1 -g -Wl,--build-id " + flags, "g++ -x c++");
    Record();
  }
  CommandResult Fold(const std::string& loader = "") const {
    return box_.Run(loader + Quote(UnwindfsPath()) + " convert raw.data --format folded -o -");
  }
  std::string Explain(const std::string& options = "") const {
    return box_.RunOrDie(Quote(UnwindfsPath()) + " explain raw.data " + options);
  }

  // The newest perf comes with the libdw of Debian 13, and with the loader that its libc needs.
  static std::string WithNewerLibdw() {
    return "unshare -m sh -ec 'loader=$(basename $0/ld-linux-*.so.?); "
           "mount --bind $0/$loader /usr/lib/${0##*/}/$loader; LD_LIBRARY_PATH=$0 exec \"$@\"' " +
           ExtraToolBin("perf") + "/../root/usr/lib/*-linux-gnu ";
  }

  // At least 99% of the weight in Run is in one of its five leaves, and each has some.
  static testing::AssertionResult HasEachLeaf(const std::string& folded) {
    std::map<std::string, uint64_t> weights;
    uint64_t total = 0;
    std::istringstream lines(folded);
    for (std::string line; std::getline(lines, line);) {
      const size_t run = line.find(";main;app::Run");
      if (run == std::string::npos) continue;
      const uint64_t weight = std::stoull(line.substr(line.rfind(' ')));
      weights[line.substr(run + 6, line.rfind(' ') - run - 6)] += weight;
      total += weight;
    }
    uint64_t right = 0;
    for (const std::string leaf :
         {"app::(anonymous namespace)::Ring<int>::step", "app::(anonymous namespace)::Star::step",
          "in_c", "app::Run::{lambda@16:4}::operator()", "app::Run::{lambda@17:4}::operator()"}) {
      const uint64_t weight = weights["app::Run;" + leaf];
      if (weight == 0) return testing::AssertionFailure() << leaf << " is not in\n" << folded;
      right += weight;
    }
    if (right * 100 >= total * 99) return testing::AssertionSuccess();
    return testing::AssertionFailure() << folded;
  }

  // Debian 12's libdw cannot read it, and a later one can.
  void ExpectLeavesOrWarning(const std::string& reason) const {
    const CommandResult own = Fold();
    if (!HasEachLeaf(own.out)) {
      EXPECT_THAT(own.out, HasSubstr(";main;app::Run "));
      EXPECT_THAT(own.err, ContainsRegex("app has no .*" + reason + ", which libdw 0.18. cannot"));
    }
    REQUIRE_EXTRA_TOOL("perf");
    REQUIRE(Shell("unshare -m true").status == 0, "a mount namespace");
    const CommandResult newer = Fold(WithNewerLibdw());
    EXPECT_TRUE(HasEachLeaf(newer.out)) << newer.err;
    EXPECT_THAT(newer.err, Not(HasSubstr("app has no")));
  }

  PerfSandbox box_;
};

TEST_F(DebugInfo, InlinedFunctionsKeepTheirScope) {
  for (const char* flags : {"", "-flto", "-gsplit-dwarf"}) {
    BuildAndRecord(flags);
    const CommandResult result = Fold();
    EXPECT_TRUE(HasEachLeaf(result.out)) << flags;
    EXPECT_THAT(result.err, Not(HasSubstr("app has no"))) << flags;
  }
  box_.RunOrDie("for dwo in *.dwo; do rm $dwo; mkfifo $dwo; done");
  EXPECT_THAT(Fold().err, HasSubstr("app has no inlined frames: its .dwo files are missing"));
}

TEST_F(DebugInfo, InCompressedSectionsIsRead) {
  for (const std::string method : {"zlib", "zlib-gnu", "zstd"}) {
    BuildAndRecord("-Wl,--compress-debug-sections=" + method);
    EXPECT_TRUE(HasEachLeaf(Fold().out)) << method;
  }
}

TEST_F(DebugInfo, InAPackageIsReadOrExplained) {
  REQUIRE_TOOL("dwp");
  // binutils packages only DWARF 4, in which an empty range at the start of .text ends its list.
  BuildAndRecord("-gdwarf-4 -gsplit-dwarf -ffunction-sections");
  box_.RunOrDie("dwp -e app -o app.dwp && rm *.dwo");
  ExpectLeavesOrWarning("in a .dwp file");
}

TEST_F(DebugInfo, IsAdvisedOnlyWhenItIsNotInstalled) {
  // A return that never runs keeps the leaf's instructions from telling its caller.
  box_.Compile("app", R"(#include <time.h>
    __attribute__((noinline)) void leaf(void) {
      asm volatile("push $1; mov $500000, %%ecx; 1: dec %%ecx; jnz 1b; jz 2f; ret; 2: pop %%rcx" ::: "rcx");
    }
    int main(void) { while (clock() < CLOCKS_PER_SEC / 16) leaf(); })",
               "-O1 -g -Wl,--build-id");
  box_.RunOrDie(
      "objcopy -R .eh_frame -R .eh_frame_hdr app; objcopy --only-keep-debug app app.debug; "
      "strip app; objcopy --add-gnu-debuglink=app.debug app");
  Record();
  EXPECT_THAT(Explain(), testing::AllOf(HasSubstr("app that has no unwind information: build it"),
                                        Not(ContainsRegex("app[^\n]*debug file"))));
  box_.RunOrDie("rm -f app.debug .debug/.build-id/*/*/debug");
  EXPECT_THAT(Explain(),
              ContainsRegex("% of frames have no name in [^\n]*app: install its debug file"));
}

TEST_F(DebugInfo, OfDiscardedCodeIsNeverUsed) {
  // The linker leaves the rows and the inlined calls of `unused` at 0, from where they reach
  // `leaf`.
  constexpr std::string_view kProgram = R"(volatile unsigned long sink;
#define FOUR(x) x x x x
static inline __attribute__((always_inline)) void never(void) { FOUR(FOUR(FOUR(sink += 3;))) }
void unused(void) { FOUR(FOUR(never();)) }
__attribute__((noinline)) void leaf(void) { for (long i = 0; i < 40000000; i++) sink += i; }
int main(void) { leaf(); return sink == 1; })";
  REQUIRE_TOOL("go");
  for (const char* flags : {"-gdwarf-5", "-gdwarf-4 -fuse-ld=gold"}) {
    box_.Compile("app", kProgram,
                 std::string("-O2 -ffunction-sections -Wl,--gc-sections ") + flags);
    Record();
    const std::string raw = box_.RunOrDie(
        Quote(UnwindfsPath()) + " convert raw.data -o app.pb.gz && go tool pprof -raw app.pb.gz");
    EXPECT_THAT(raw,
                testing::AllOf(ContainsRegex(" leaf [^ ]*c:5"), ContainsRegex(" main [^ ]*c:6"),
                               Not(ContainsRegex("never|app.c:[34]"))));
  }
}

TEST_F(DebugInfo, AdviceOnJitCodeNamesItsRuntime) {
  // Its copied loop has a frame, and no frame pointer to follow.
  box_.Compile("model", R"(#include <string.h>
    #include <sys/mman.h>
    #include <time.h>
    extern char __start_jit[], __stop_jit[];
    __attribute__((section("jit"))) void model(void) { for (volatile int i = 0; i < 500000; i++); }
    int main(void) {
      char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memcpy(code, __start_jit, __stop_jit - __start_jit);
      __builtin___clear_cache(code, code + 4096);
      while (clock() < CLOCKS_PER_SEC / 16) ((void (*)(void))code)();
    })",
               "-O1 -fomit-frame-pointer -fno-stack-protector -mno-red-zone");
  const auto advice_for = [this](const std::string& name) {
    box_.RunOrDie("cp model " + name);
    Record("./" + name);
    return Explain();
  };
  EXPECT_THAT(advice_for("java"),
              testing::AllOf(HasSubstr("PreserveFramePointer"), HasSubstr("Compiler.perfmap")));
  EXPECT_THAT(nlohmann::json::parse(Explain("--json"))["advice"].dump(),
              HasSubstr("PreserveFramePointer"));
  EXPECT_THAT(advice_for("python3.12"),
              testing::AllOf(HasSubstr("for Python, its /tmp/perf-PID.map is gone"),
                             Not(HasSubstr("java"))));
  EXPECT_THAT(advice_for("node"), HasSubstr("no name in JIT code of node: run node with --perf-"));
  EXPECT_THAT(advice_for("nodeinfo"),
              testing::AllOf(HasSubstr("an unknown runtime"), Not(HasSubstr("java"))));
}

TEST_F(DebugInfo, APlainPythonIsToldOfItsFlag) {
  REQUIRE_TOOL("python3");
  Record("python3 -c 'sum(i * i for i in range(500000))'");
  EXPECT_THAT(Explain(), ContainsRegex("samples are in Python, .* with -X perf"));
}

TEST(FramePointerChain, NamesTheTrampolineThatASignalHandlerReturnsTo) {
  REQUIRE_PERF();
  const PerfSandbox box;
  box.Compile("app", R"(
      #include <signal.h>
      void handler(int number) { for (volatile long i = 0; i < 100000000; i++) {} }
      int main(void) { signal(SIGUSR1, handler); return raise(SIGUSR1); })",
              "-O0 -static");
  box.Record("raw.data", "./app", "-e cpu-clock:u -F 999 -g");
  EXPECT_THAT(box.RunOrDie(Quote(UnwindfsPath()) + " convert raw.data --format folded -o -"),
              HasSubstr("__restore_rt;handler "));
}

}  // namespace
}  // namespace unwindfs
