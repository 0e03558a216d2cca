// Real programs whose code has no unwind tables, and JIT code that is not in anonymous memory.
#include "convert/explain/explain.h"
#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {
namespace {

class NoTables : public KnownGraph {};

TEST_F(NoTables, EachCompilersCode) {
  REQUIRE_TOOL("clang");
  for (const std::string compiler : {"gcc -O0", "gcc -O2 -m32", "clang -O2"}) {
    Build("app", kPlainProgram,
          compiler.substr(compiler.find(' ')) + " -fno-asynchronous-unwind-tables",
          compiler.substr(0, compiler.find(' ')) + " -x c");
    const KnownProfile profile = Run("./app");
    EXPECT_TRUE(HaveChain(profile.In("leaf"), kPlainChain)) << compiler;
    EXPECT_GE(profile.report.analysed_frames, 3 * profile.In("leaf").size()) << compiler;
    EXPECT_THAT(explain::ExplainText(profile.report, {}), testing::HasSubstr("by analysing"));
    EXPECT_THAT(explain::ReportJson(profile.report, {}),
                testing::HasSubstr("\"analysed_frames\": " +
                                   std::to_string(profile.report.analysed_frames)));
  }
}

// `thunk` follows a call of __stack_chk_fail, and its caller's frame is full of another's return
// address, or of zeros.
TEST_F(NoTables, AFunctionDoesNotGetTheFrameOfOneThatEndsInACall) {
  for (const std::string word : {"saved", "0"}) {
    Build(
        "app", R"(
      static void* saved;
      FRAME void note(void) { saved = __builtin_return_address(0); }
      void (*volatile pointer)(void) = note;
      FRAME void guarded(void) { char text[16]; sink += read(-1, text, sizeof text); }
      FRAME void thunk(void) { Spin(); pointer(); }
      FRAME void innocent(void) { pointer(); sink++; }
      FRAME void idle(void) {}
      __attribute__((no_stack_protector)) FRAME void caller(void) {
        void* volatile words[200];
        for (int i = 0; i < 200; i++) words[i] = WORD;
        REPEAT(thunk());
      }
      int main(void) { guarded(); innocent(); pointer = idle; caller(); sink++; })",
        "-include unistd.h -fno-toplevel-reorder -fstack-protector-strong -foptimize-sibling-calls "
        "-fno-asynchronous-unwind-tables -DWORD=" +
            word);
    EXPECT_TRUE(HaveChain(Run("./app").In("thunk"), kToMain + ";caller;thunk")) << word;
  }
}

TEST_F(NoTables, AnI386MainThatNeverReturns) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    int main(void) { puts(""); REPEAT(leaf()); exit(0); })",
        "-include stdio.h -include stdlib.h -m32 -fno-asynchronous-unwind-tables");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), kToMain + ";leaf"));
}

TEST_F(NoTables, AnInterpreterThatNeverReturns) {
  for (const std::string machine : {"", "-m32"}) {
    box_.RunOrDie("gcc -O2 -fno-asynchronous-unwind-tables -o app " + machine + " " +
                  Quote(SourcePath("tests/bench/programs/interpreter.c")));
    // A few samples in a thousand end in the cold part, so a short run could have over 1% by
    // chance.
    const KnownProfile profile = Run("./app 8000");
    EXPECT_TRUE(HaveChain(profile.In("Interpret[^;]*"), kToMain + ";Interpret[^;]*")) << machine;
    EXPECT_TRUE(HaveChain(profile.In("Spread"), kToMain + ";Interpret[^;]*;Spread")) << machine;
  }
}

TEST_F(NoTables, MuslsThreadsSignalsAndMemcpy) {
  REQUIRE_TOOL("musl-gcc");
  for (const std::string flags : {"-static", ""}) {
    Build("app", R"(
      static char from[1 << 20], to[1 << 20];
      static volatile size_t size = sizeof to;
      FRAME void copy(void) { memcpy(to, from, size); sink += to[sink % 2]; }
      FRAME void leaf(void) { Spin(); }
      FRAME void handler(int signal) { REPEAT(leaf()); }
      FRAME void* thread(void* unused) { REPEAT(copy()); return 0; }
      int main(void) {
        pthread_t id;
        pthread_create(&id, 0, thread, 0);
        pthread_join(id, 0);
        signal(SIGUSR1, handler);
        raise(SIGUSR1);
      })",
          flags + " -fno-asynchronous-unwind-tables", "musl-gcc -x c");
    const KnownProfile profile = Run("./app", "--call-graph dwarf,16384");
    EXPECT_TRUE(HaveChain(profile.In(".*memcpy.*"), kToThread + ";thread;copy;[^;]+")) << flags;
    EXPECT_TRUE(HaveChain(profile.In("leaf"), "_start;[^;]+;main(;[^;]+){2,3};handler;leaf"))
        << flags;
    EXPECT_GE(profile.report.stops[Stop::kReachedRoot],
              (profile.In(".*memcpy.*").size() + profile.In("leaf").size()) * 99 / 100);
  }
}

TEST_F(NoTables, CodeInAMemfdOrInAFileThatIsNotElfIsJitCode) {
  // push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
  WriteFile(box_ / "Library.dll",
            std::string("MZ").append(4094, ' ') + "\x55\x48\x89\xe5\xff\xd7\x5d\xc3");
  Build("app", R"(
    #include <fcntl.h>
    #include <sys/sendfile.h>
    FRAME void leaf(void) { Spin(); }
    int main(int argc, char** argv) {
      int fd = open("Library.dll", O_RDONLY), copy = memfd_create("vmem", 0);
      sendfile(copy, fd, 0, 8192);
      void (*method)(void (*)(void)) = mmap(0, 8, PROT_READ | PROT_EXEC,
          argc > 1 ? MAP_SHARED : MAP_PRIVATE, argc > 1 ? copy : fd, 4096);
      REPEAT(method(leaf));
    })");
  for (const std::string command : {"./app", "./app memfd"}) {
    EXPECT_TRUE(HaveChain(Run(command).In("leaf"), kToMain + ";[^;]+;leaf")) << command;
  }
}

}  // namespace
}  // namespace unwindfs
