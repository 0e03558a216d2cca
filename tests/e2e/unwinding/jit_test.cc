// JIT code that its runtime describes: in a jitdump, or as Python's trampolines.
#include <fmt/core.h>

#include <sstream>

#include "tests/e2e/unwinding/named_graph.h"
#include "tests/support/trailer_parts.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

// A runtime in small. Compile() puts code on the one page that it has, and logs that with a line
// and, given the size of its frame, with an unwind table.
const std::string kSmallRuntime = R"(
  FRAME void leaf(void) { Spin(); }
  FRAME void other_leaf(void) { Spin(); sink++; }
  static void (*code)(void (*)(void));
  FRAME void outer(void (*callee)(void)) { code(callee); }
  static FILE* dump;
  static void Log(long kind, const void* fields, size_t size, const void* rest, size_t rest_size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    fwrite((long[]){kind | (16 + size + rest_size) << 32, now.tv_sec * 1000000000 + now.tv_nsec}, 16, 1, dump);
    fwrite(fields, size, 1, dump), fwrite(rest, rest_size, 1, dump), fflush(dump);
  }
  static void Compile(const char* name, long line, const char* instructions, int frame_size) {
    if (!dump) {
      code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      dump = fopen("jit-1.dump", "w+");
      fwrite((long[]){0x4A695444 | 1L << 32, 40 | 62L << 32, 0, 0, 0}, 40, 1, dump);
      mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    }
    char text[48] = {0};  // The name, and then the code, which ends with a constant.
    strcpy(text, name), memcpy(text + 16, instructions, 16), strcpy(text + 32, getenv("CONSTANT"));
    memcpy(code, text + 16, 32);
    Log(2, (long[]){(long)code, 1, (long)code, line}, 32, "/home/someone/app.src", 22);
    const int table[] = {20, 0, 0x527a01, 0x1107801, 0x8070c1b, 0x190, 16, 28, -64, 32, 0xe00 | frame_size << 16};
    if (frame_size) Log(4, (long[]){sizeof table, 0, 0}, 24, table, sizeof table);
    Log(0, (long[]){0, (long)code, (long)code, 32, line}, 40, text, sizeof text);
  }
  // These call their argument. The first keeps a frame pointer, and the second clears it.
  #define WITH_POINTER "\x55\x48\x89\xe5\xff\xd7\x5d\xc3........"
  #define WITHOUT_POINTER "\x55\x57\x57\x31\xed\xff\xd7\x5f\x5f\x5d\xc3....."
)";
const std::string kRunSmallRuntime = "env CONSTANT=SECRET-4be1a7 ./app";

class JitDumps : public NamedGraph {
 protected:
  void RecordReuse(const std::string& options) const {
    Build("app", kSmallRuntime + R"(int main(void) {
      Compile("unused", 10, WITH_POINTER, 0);
      Compile("first", 11, WITH_POINTER, 0); REPEAT(outer(leaf));
      Compile("second", 22, WITH_POINTER, 0); REPEAT(outer(other_leaf));
    })");
    box_.Record("raw.data", kRunSmallRuntime, kDwarfOptions + " " + options);
  }
  static void ExpectBothNames(const KnownProfile& profile) {
    EXPECT_TRUE(HaveChain(profile.In("leaf"), kToMain + ";outer;first;leaf"));
    EXPECT_TRUE(HaveChain(profile.In("other_leaf"), kToMain + ";outer;second;other_leaf"));
  }
};

TEST_F(JitDumps, NameAReusedAddressAsOfEachSample) {
  REQUIRE_TOOL("go");
  RecordReuse("-k mono");
  ExpectBothNames(Named("--cache cache"));
  EXPECT_THAT(Lines(), testing::AllOf(HasSubstr("first /home/someone/app.src:11"),
                                      HasSubstr("second /home/someone/app.src:22")));
  EXPECT_THAT(Lines("--policy anonymous"), HasSubstr("second app.src:22"));
  EXPECT_THAT(Export("folded"),
              testing::AllOf(HasSubstr(";first;leaf "), HasSubstr(";second;other_leaf ")));
  box_.RunOrDie("rm jit-1.dump");
  ExpectBothNames(Named("--cache cache --policy anonymous"));
}

TEST_F(JitDumps, GiveAProfileOnlyTheNamesThatWereHitAndNoCode) {
  RecordReuse("-k mono");
  ASSERT_THAT(ReadFile(box_ / "jit-1.dump"), HasSubstr("SECRET-4be1a7"));
  for (const char* output : {"view.data", "view.data.symbols.tar.zst --format symbols"}) {
    box_.RunOrDie(Quote(UnwindfsPath()) + " convert raw.data --cache cache -o " + output);
  }
  const std::string profile = box_.RunOrDie("zstd -dc view.data.symbols.tar.zst") +
                              TrailerParts::Of(ReadFile(box_ / "view.data")).body;
  EXPECT_THAT(profile, testing::AllOf(HasSubstr("second"), Not(HasSubstr("unused")),
                                      Not(HasSubstr("SECRET"))));
  EXPECT_EQ(box_.Run("grep -r SECRET-4be1a7 cache").out, "");
  // A map has no times, so perf would show one function under the other's name.
  const uint64_t hit_as_both = std::stoull(
      box_.RunOrDie(Quote(UnwindfsPath()) + R"( convert view.data --format script -o - | awk '
          $2 ~ /^first[+]/ { first[$1] } $2 ~ /^second[+]/ && $1 in first { ++count[$1] }
          END { for (at in count) print count[at], at }' | sort -n | tail -n 1 | cut -d' ' -f2)"),
      nullptr, 16);
  std::istringstream lines(
      box_.RunOrDie("tar -xOf view.data.symbols.tar.zst --wildcards '*.map' || true"));
  std::string name;
  for (uint64_t start = 0, size = 0; lines >> std::hex >> start >> size >> name;) {
    EXPECT_FALSE(start <= hit_as_both && hit_as_both < start + size) << name;
  }

  box_.RunOrDie("rm jit-1.dump app; mv view.data raw.data");
  ExpectBothNames(Named());
}

TEST_F(JitDumps, OnAnotherClockLeaveAReusedAddressWithoutAName) {
  RecordReuse("");
  EXPECT_TRUE(HaveChain(Named().In("(other_)?leaf"), kToMain + ";outer;\\[unknown\\];[^;]+"));
}

TEST_F(JitDumps, AreTheMappedFileOrOneUnderSymfs) {
  RecordReuse("-k mono");
  box_.RunOrDie(
      "cp --parents $PWD/jit-1.dump $(mktemp -d image.XXX); cp jit-1.dump copy; mv copy "
      "jit-1.dump; mv image.* image");
  EXPECT_TRUE(HaveChain(Named().In("leaf"), kToMain + ";outer;\\[unknown\\];leaf"));
  ExpectBothNames(Named("--symfs image"));
}

TEST_F(JitDumps, UnwindByTheTableOfTheirTimeUnlessItLeadsNowhere) {
  Build("app", kSmallRuntime + R"(int main(void) {
    Compile("lying", 1, WITHOUT_POINTER, 16); REPEAT(outer(other_leaf));
    Compile("true", 2, WITHOUT_POINTER, 32);
    if (!fork()) { usleep(20000); REPEAT(outer(leaf)); return 0; }
    Compile("later", 3, WITH_POINTER, 16);  // The child still has the code before.
    wait(0);
  })");
  const KnownProfile profile = RunAndName(kRunSmallRuntime, "-k mono");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kToMain + ";outer;true;leaf"));
  EXPECT_TRUE(HaveChain(profile.In("other_leaf"), "lying;other_leaf"));
  EXPECT_EQ(profile.report.jit_frames, 0);
}

TEST_F(JitDumps, OfNode) {
  REQUIRE_TOOL("node");
  REQUIRE_TOOL("go");
  WriteFile(box_ / "app.js", R"(let sink = 0;
    function leaf() {
      for (let i = 0; i < 500000; i++) sink = (sink + i) | 0;
    }
    function middle() { leaf(); sink++; }
    function outer() { for (let i = 0; i < 200; i++) middle(); }
    outer();)");
  const KnownProfile profile = RunAndName(
      "node --no-turbo-inlining --perf-prof --perf-prof-unwinding-info "
      "--interpreted-frames-native-stack app.js",
      "-k mono -F 1000 --call-graph dwarf,16384");
  EXPECT_TRUE(
      HaveChain(profile.In(".*[*]leaf.*"),
                "_start;.*;node::Start;.*[*~^]outer[^;]*;[^;]*[*~^]middle[^;]*;[^;]*[*]leaf[^;]*"));
  EXPECT_THAT(Lines(), testing::ContainsRegex("[*]leaf [^\n]*app.js:3[^0-9]"));
}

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
  ExpectFunctions(ExtraToolBin("python3.14") + "/python3 -X perf_jit", "-k mono");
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
