// Languages other than C, and their JIT compilers.
#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {
namespace {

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
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"),
                        kToMain + ";Try<Shape>(;Circle::Draw;Guard::~Guard)?;leaf"));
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
  const Profile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("main.leaf"),
                        "runtime.goexit[^;]*;(runtime.main;main.main|main.main.[^;]*);main.outer;"
                        "main.middle;main.leaf"));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot], profile.In("main.leaf").size() * 99 / 100);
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
  const Profile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kToMain + ";outer;\\[unknown\\];leaf"));
  EXPECT_GE(profile.report.jit_frames, profile.In("leaf").size());
  EXPECT_LE(profile.report.jit_frames, profile.samples.size());
}

// Runtimes write the names of their code to /tmp/perf-PID.map.
void RemoveJitMap(const Profile& profile) {
  if (!profile.samples.empty())
    unlink(("/tmp/perf-" + std::to_string(profile.samples.back().pid) + ".map").c_str());
}

class Node : public KnownGraph {
 protected:
  void SetUp() override {
    KnownGraph::SetUp();
    REQUIRE_TOOL("node");
    WriteFile(box_ / "app.js", R"(
      let sink = 0;
      function leaf() { for (let i = 0; i < 500000; i++) sink = (sink + i) | 0; }
      function middle() { leaf(); sink++; }
      function outer() { for (let i = 0; i < 500; i++) middle(); }
      outer();)");
  }

  // Callers that are still interpreted have no names of their own.
  const std::string chain_ = kToMain + ";node::Start.*;v8::Function::Call;.*[*~^]leaf[^;]*";
  const std::string node_ = "node --no-turbo-inlining ";
};

TEST_F(Node, ReturnsToCfiBelowTheScript) {
  const Profile profile = Run(node_ + "--perf-basic-prof app.js", "--call-graph dwarf,16384");
  RemoveJitMap(profile);
  EXPECT_TRUE(HaveChain(profile.In(".*[*~^]leaf.*"), chain_));
  EXPECT_GT(profile.report.jit_frames, 0);
}

TEST_F(Node, AfterPerfInject) {
  box_.Record("raw.data", node_ + "--perf-prof --interpreted-frames-native-stack app.js",
              kDwarfOptions + ",16384 -k mono");
  box_.RunOrDie("perf inject --jit -i raw.data -o jit.data");
  EXPECT_TRUE(
      HaveChain(Convert(box_ / "jit.data").In(".*[*~^]leaf.*"),
                kToMain + ";node::Start.*[*~^]outer[^;]*;[^;]*[*~^]middle[^;]*;.*[*~^]leaf[^;]*"));
}

TEST_F(KnownGraph, Java) {
  REQUIRE_TOOL("javac");
  WriteFile(box_ / "App.java", R"(
    public class App {
      static volatile int sink;
      static void leaf() { for (int i = 0; i < 50000; i++) sink += i; }
      static void middle() { leaf(); sink++; }
      static void outer() { for (int i = 0; i < 500; i++) middle(); }
      public static void main(String[] arguments) { outer(); }
    })");
  box_.RunOrDie("javac App.java");
  const Profile profile =
      Run("java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
          "-XX:-Inline "
          "-Xcomp -XX:TieredStopAtLevel=1 -XX:CompileOnly=App::* -XX:-UsePerfData App");
  RemoveJitMap(profile);
  EXPECT_TRUE(HaveChain(profile.In(".*App.leaf.*"),
                        kToThread + "(;[^;]+)+;[^;]*App.main[^;]*;[^;]*App.outer[^;]*;[^;]*App."
                                    "middle[^;]*;[^;]*App.leaf[^;]*"));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot], profile.In(".*App.leaf.*").size() * 99 / 100);
}

}  // namespace
}  // namespace unwindfs
