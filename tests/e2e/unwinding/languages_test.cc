// Languages other than C, and their JIT compilers.
#include <set>

#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {
namespace {

// A pattern for a C++ function. A perf that was built without libiberty, as Debian 13's is, prints
// its parameters, and a template's return type.
std::string CxxName(const std::string& name) { return "(void )?" + name + "(\\([^;]*\\))?"; }

TEST_F(KnownGraph, CxxThroughACatchBlockAndADestructor) {
  REQUIRE_TOOL("g++");
  Build("app", R"(
    FRAME void leaf() { Spin(); }
    struct Guard { FRAME ~Guard() { leaf(); } };
    struct Shape { virtual void Draw() = 0; };
    struct Circle : Shape { FRAME void Draw() override { Guard guard; throw 1; } };
    template <typename T> FRAME void Try(T* shape) { try { shape->Draw(); } catch (int) { leaf(); } }
    int main() { Circle circle; REPEAT(Try<Shape>(&circle)); })",
        "", "g++ -x c++");
  EXPECT_TRUE(HaveChain(Run("./app").In(CxxName("leaf")),
                        kToMain + ";" + CxxName("Try<Shape>") + "(;" + CxxName("Circle::Draw") +
                            ";" + CxxName("Guard::~Guard") + ")?;" + CxxName("leaf")));
}

TEST_F(KnownGraph, Rust) {
  REQUIRE_TOOL("rustc");
  WriteFile(box_ / "app.rs", R"(
    static mut SINK: u64 = 0;
    #[inline(never)] #[no_mangle] fn leaf() {
      let mut i = 0;
      while i < 500000 { unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), i) } i += 1 }
    }
    #[inline(never)] #[no_mangle] fn middle() { leaf(); unsafe { SINK += 1 } }
    #[inline(never)] #[no_mangle] fn outer() { for _ in 0..1000 { middle() } }
    fn main() { outer(); unsafe { SINK += 1 } })");
  // rustup's rustc needs the real HOME.
  ShellOrDie("cd " + Quote(box_.path()) + " && rustc -O app.rs");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"),
                        kToMain + ";[^;]*lang_start.*;app::main[^;]*;outer;middle;leaf"));
}

TEST_F(KnownGraph, Go) {
  REQUIRE_TOOL("go");
  WriteFile(box_ / "app.go", R"(package main
var sink int
//go:noinline
func leaf() { for i := 0; i < 500000; i++ { sink += i } }
//go:noinline
func middle() { leaf() }
//go:noinline
func outer(done chan bool) { for i := 0; i < 500; i++ { middle() }; done <- true }
func main() { done := make(chan bool, 1); outer(done); <-done; go outer(done); <-done }
)");
  box_.RunOrDie("GO111MODULE=off CGO_ENABLED=0 GOTOOLCHAIN=local go build -o app app.go");
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("main.leaf"),
                        "runtime.goexit[^;]*;(runtime.main;main.main|main.main.[^;]*);main.outer;"
                        "main.middle;main.leaf"));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot], profile.In("main.leaf").size() * 99 / 100);
}

// Collects garbage, grows stacks, yields, asks the vdso for the time, calls C, and faults.
constexpr std::string_view kGoRuntimeProgram = R"(package main
// static volatile long sink;
// __attribute__((noinline)) void in_c(void) { for (int i = 0; i < 500000; i++) sink += i; }
import "C"
import ("runtime"; "syscall"; "time")
type node struct{ next *node }
var sink int
var live *node
//go:noinline
func grow(n int) int { if n == 0 { return 0 }; return grow(n-1) + 1 }
//go:noinline
func spin() { for i := 0; i < 500000; i++ { sink += i } }
//go:noinline
func fault(p *int) int { return *p }
//go:noinline
func rescue() { recover(); spin() }
//go:noinline
func risk() { defer rescue(); sink += fault(nil) }
func used() int64 { var u syscall.Rusage; syscall.Getrusage(0, &u); return u.Utime.Nano() + u.Stime.Nano() }
//go:noinline
func repeat(f func()) { for end := used() + 80e6; used() < end; { f() } }
func main() {
  for i := 0; i < 200000; i++ { live = &node{live} }
  repeat(runtime.GC)
  repeat(func() { done := make(chan int); go func() { done <- grow(5000) }(); <-done })
  repeat(func() { for i := 0; i < 1000; i++ { runtime.Gosched() } })
  repeat(func() { for i := 0; i < 1000; i++ { time.Now() } })
  repeat(func() { C.in_c() })
  repeat(risk)
}
)";

// The parameter is a command that is run on the program.
class GoRuntime : public KnownGraph, public testing::WithParamInterface<const char*> {};

// Without that section its table is not read, as that of Go before 1.18 is not.
INSTANTIATE_TEST_SUITE_P(ByTableAndBySymbols, GoRuntime,
                         testing::Values("true", "sed -i s/.go.buildinfo/.go.other.one/g"));

TEST_P(GoRuntime, ChainsEndWhereItSwitchesStacks) {
  REQUIRE_TOOL("go");
  WriteFile(box_ / "app.go", kGoRuntimeProgram);
  box_.RunOrDie("GO111MODULE=off CGO_ENABLED=1 GOTOOLCHAIN=local go build -o app app.go");
  box_.RunOrDie(std::string(GetParam()) + " app");
  const KnownProfile profile = Run("./app");

  const testing::Matcher<std::string> is_last = testing::MatchesRegex(
      "runtime.(systemstack|morestack|mcall|asmcgocall|nanotime1|goexit|mstart)(.abi0)?");
  std::set<std::string> seen;
  for (const ScriptSample& sample : profile.samples) {
    const std::vector<ScriptFrame> frames = sample.UserFrames();
    for (const ScriptFrame& frame : frames) {
      if (!is_last.Matches(frame.symbol)) continue;
      ASSERT_EQ(&frame, &frames.back()) << sample.UserChain();
      seen.insert(frame.symbol.substr(0, frame.symbol.find(".abi0")));
    }
  }
  EXPECT_THAT(seen, testing::IsSupersetOf({"runtime.systemstack", "runtime.morestack",
                                           "runtime.mcall", "runtime.nanotime1"}));
  EXPECT_TRUE(HaveChain(profile.In("in_c"), "runtime.asmcgocall[^;]*;([^;]*Cfunc_in_c;)?in_c"));
  // A chain that lacks its callers does not count as complete.
  EXPECT_GE(profile.report.stops[Stop::kBadUnwindInfo], profile.In("in_c").size());
  // The fault is at the first instruction of its function.
  EXPECT_TRUE(HaveChain(profile.In("main.spin"),
                        "runtime.goexit[^;]*;runtime.main;main.main;main.repeat;main.risk;"
                        "main.fault;runtime.sigpanic;(runtime[^;]*;)+main.rescue;main.spin"));
}

TEST_F(KnownGraph, CodeGeneratedAtRunTime) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void outer(void (*code)(void (*)(void))) { code(leaf); }
    int main(void) {
      char* code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);  // Makes a frame, and calls its argument.
      REPEAT(outer((void*)code));
    })");
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kToMain + ";outer;\\[unknown\\];leaf"));
  EXPECT_GE(profile.report.jit_frames, profile.In("leaf").size());
  EXPECT_LE(profile.report.jit_frames, profile.samples.size());
}

// Runtimes write the names of their code to /tmp/perf-PID.map.
void RemoveJitMap(const KnownProfile& profile) {
  if (!profile.samples.empty())
    unlink(("/tmp/perf-" + std::to_string(profile.samples.back().pid) + ".map").c_str());
}

TEST_F(KnownGraph, Node) {
  REQUIRE_TOOL("node");
  WriteFile(box_ / "app.js", R"(
    let sink = 0;
    function leaf() { for (let i = 0; i < 500000; i++) sink = (sink + i) | 0; }
    function middle() { leaf(); sink++; }
    function outer() { for (let i = 0; i < 200; i++) middle(); }
    outer();)");
  const KnownProfile profile =
      Run("node --no-turbo-inlining --perf-basic-prof --interpreted-frames-native-stack app.js",
          "-F 500 --call-graph dwarf,16384");
  RemoveJitMap(profile);
  EXPECT_TRUE(HaveChain(profile.In(".*[*]leaf.*"),
                        "_start;.*;" + CxxName("node::Start") + ";.*;" +
                            CxxName("v8::Function::Call") +
                            ";.*[*~^]outer[^;]*;[^;]*[*~^]middle[^;]*;[^;]*[*]leaf[^;]*"));
  EXPECT_GT(profile.report.jit_frames, 0);
}

// A runtime's own dump has thousands of functions, and perf takes half a minute over it.
TEST_F(KnownGraph, TheOutputOfPerfInject) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void outer(void (*code)(void (*)(void))) { code(leaf); }
    int main(void) {
      char* code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
      char name[40];
      sprintf(name, "jit-%d.dump", getpid());
      FILE* dump = fopen(name, "w+");
      mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
      struct timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      const long time = now.tv_sec * 1000000000 + now.tv_nsec, pid = getpid();
      const long words[] = {0x4A695444 | 1L << 32, 40 | 62L << 32, pid << 32, time, 0,  // The header.
                            72L << 32, time, pid | pid << 32, (long)code, (long)code, 8, 0};
      fwrite(words, sizeof words, 1, dump);
      fwrite("written", 8, 1, dump);
      fwrite(code, 8, 1, dump);
      fflush(dump);
      REPEAT(outer((void*)code));
    })");
  // Without build ids, only its inode and times tell that a function's file is the one to name it.
  for (const char* options : {" -k mono", " -k mono -B"}) {
    SCOPED_TRACE(options);
    box_.Record("raw.data", "./app", kDwarfOptions + options);
    box_.RunOrDie("perf inject --jit -i raw.data -o jit.data");
    const KnownProfile profile = Convert(box_ / "jit.data");
    EXPECT_TRUE(HaveChain(profile.In("leaf"), kToMain + ";outer;written;leaf"));
    EXPECT_GE(profile.report.jit_frames, 30);
    EXPECT_THAT(box_.RunOrDie(Quote(UnwindfsPath()) + " convert jit.data --format folded -o -"),
                testing::HasSubstr(";outer;written;leaf "));
  }
}

TEST_F(KnownGraph, Java) {
  REQUIRE_TOOL("javac");
  WriteFile(box_ / "App.java", R"(
    public class App {
      static int sink;
      static void leaf() { for (int i = 0; i < 200000; i++) sink += i; }
      static void middle() { leaf(); sink++; }
      static void outer() { for (int i = 0; i < 1000; i++) middle(); }
      public static void main(String[] arguments) { outer(); }
    })");
  box_.RunOrDie("javac App.java");
  const KnownProfile profile =
      Run("java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
          "-XX:-Inline "
          "-Xcomp -XX:TieredStopAtLevel=1 '-XX:CompileCommand=compileonly,App::*' -XX:-UsePerfData "
          "App");
  RemoveJitMap(profile);
  EXPECT_TRUE(HaveChain(profile.In(".*App.leaf.*"),
                        kToThread + "(;[^;]+)+;[^;]*App.main[^;]*;[^;]*App.outer[^;]*;[^;]*App."
                                    "middle[^;]*;[^;]*App.leaf[^;]*"));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot], profile.In(".*App.leaf.*").size() * 99 / 100);
}

}  // namespace
}  // namespace unwindfs
