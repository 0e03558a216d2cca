// JIT code that its runtime describes: in a jitdump, or as Python's trampolines.
#include <fmt/core.h>

#include "tests/e2e/unwinding/named_graph.h"

namespace unwindfs {
namespace {

class PythonTrampolines : public NamedGraph {
 protected:
  void ExpectFunctions(const std::string& python, const std::string& options = "") const {
    WriteFile(box_ / "app.py", R"(import os, time
def leaf():
    for i in range(100000): pass
def middle():
    end = time.process_time() + 0.1
    while time.process_time() < end: leaf()
def outer():
    child = os.fork()
    middle()
    if child: os.wait(); open("pids", "w").write(f"{child} {os.getpid()}")
outer())");
    std::vector<ScriptSample> samples =
        RunAndName(python + " -S app.py", "--call-graph dwarf,16384 " + options).samples;
    box_.RunOrDie("for pid in $(<pids); do rm -f /tmp/perf-$pid.map /tmp/jit-$pid.dump; done");
    std::erase_if(samples, [](const ScriptSample& sample) {
      return sample.UserChain().find("py::leaf") == std::string::npos;
    });
    // Of the C functions, only the two ends are the same in every build.
    for (ScriptSample& sample : samples) {
      std::erase_if(sample.frames, [](const ScriptFrame& frame) {
        return !frame.symbol.starts_with("py::") && frame.symbol != "_start" &&
               frame.symbol != "Py_RunMain";
      });
    }
    EXPECT_TRUE(HaveChain(
        samples,
        "_start;Py_RunMain;py::<module>[^;]*;py::outer[^;]*;py::middle[^;]*;py::leaf[^;]*"))
        << python;
  }
};

TEST_F(PythonTrampolines, WithoutAFramePointer) {
  REQUIRE_EXTRA_TOOL("python3.12");
  ExpectFunctions(ExtraToolBin("python3.12") + "/python3 -X perf");
}

TEST_F(PythonTrampolines, WithAFramePointerOrInAJitDump) {
  REQUIRE_EXTRA_TOOL("python3.14");
  ExpectFunctions(ExtraToolBin("python3.14") + "/python3 -X perf");
}

TEST_F(PythonTrampolines, AreNotCodeThatHasOnlyTheirNameOrTheirSize) {
  const auto run = [this](const std::string& name, const std::string& instructions) {
    Build("app", R"(
      FRAME void leaf(void) { Spin(); }
      FRAME void outer(void (*code)()) { code(leaf, 0, 0, leaf); }
      int main(void) {
        char* code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[40];
        memcpy(code, INSTRUCTIONS, 11);
        sprintf(path, "/tmp/perf-%d.map", getpid());
        dprintf(fileno(fopen(path, "w")), "%lx b %s\n", (long)code, NAME);
        symlink(path, "map");
        REPEAT(outer((void*)code));
      })",
          fmt::format("-ffixed-rbp -DNAME='\"{}\"' -DINSTRUCTIONS='\"{}\"'", name, instructions));
    const KnownProfile profile = RunAndName("./app");
    box_.RunOrDie("rm $(readlink map) map");
    return profile.In("leaf");
  };
  const std::string real = R"(\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3)";
  const std::string pushes_more = R"(\x57\x57\x57\x90\xff\xd1\x48\x83\xc4\x18\xc3)";
  EXPECT_TRUE(HaveChain(run("py::f", real), kToMain + ";outer;py::f;leaf"));
  EXPECT_TRUE(HaveChain(run("py::f", pushes_more), "py::f;leaf"));
  EXPECT_TRUE(HaveChain(run("lua::f", pushes_more), "lua::f;leaf"));
}

}  // namespace
}  // namespace unwindfs
