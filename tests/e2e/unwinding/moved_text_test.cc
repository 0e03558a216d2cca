// Code that is moved onto anonymous pages at its own address, and JIT code that only takes its
// place.
#include "tests/e2e/unwinding/named_graph.h"

namespace unwindfs {
namespace {

// `middle` and `leaf` have a page to themselves. Replace() puts other bytes at an address.
const std::string kHotPage = R"(
  #define HOT __attribute__((noinline, section("hot")))
  asm(".section hot, \"ax\"; .balign 4096; .text");
  HOT void leaf(void) { Spin(); }
  HOT void middle(void) { volatile char pad[40]; pad[0] = 0; leaf(); sink += pad[0]; }
  asm(".section hot_end, \"ax\"; .balign 4096; .fill 4096; .text");
)";
const std::string kReplacePage = R"(
  void leaf(void), middle(void);
  FRAME void outer(void (*code)(void)) { code(); }
  static void Replace(void* page, const void* bytes, size_t size) {
    mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(page, bytes, size);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
  }
  static void Move(void* page) {
    void* copy = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Replace(page, memcpy(copy, page, 4096), 4096);
  }
  // Pushes an address of code, clears the frame pointer, and counts down.
  #define OTHER_CODE "\x55\x57\x31\xed\xb9\x20\xa1\x07\0\xff\xc9\x75\xfc\x5f\x5d\xc3"
)";

TEST_F(NamedGraph, MovedTextOfTheProgram) {
  Build("app",
        kHotPage + kReplacePage +
            "int main(void) { Move(leaf); if (fork()) wait(0); else REPEAT(outer(middle)); }");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), kPlainChain));
  EXPECT_TRUE(HaveChain(Named("--policy anonymous").In("leaf"), kPlainChain));
  EXPECT_EQ(box_.Run(Quote(UnwindfsPath()) + " audit view.data").status, 0);
}

TEST_F(NamedGraph, MovedTextOfALibrary) {
  Build("libhot.so", kHotPage, "-shared -fPIC -Wl,-Bsymbolic");
  Build("app", kReplacePage + R"(int main(void) {
    void* library = dlopen("./libhot.so", RTLD_NOW);
    void* entry = dlsym(library, "middle");
    Move(dlsym(library, "leaf"));
    REPEAT(outer(entry));
  })");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), kPlainChain));
}

TEST_F(NamedGraph, TextThatWasMovedBeforeTheRecordingBegan) {
  Build("app", kHotPage + kReplacePage + R"(
    int main(void) {
      Move(leaf);
      if (!fork()) return execl("/bin/sh", "sh", "-c", "exec perf record -q -o raw.data -p $PPID $OPTIONS sh -c 'touch on; until [ -e off ]; do sleep 0.05; done'", NULL);
      while (access("on", F_OK) && !waitpid(-1, 0, WNOHANG)) usleep(10000);
      REPEAT(outer(middle));
      fclose(fopen("off", "w"));
      wait(0);
    })");
  box_.RunOrDie("OPTIONS=" + Quote(kDwarfOptions) + " ./app");
  EXPECT_TRUE(HaveChain(Convert(box_ / "raw.data").In("leaf"), kPlainChain));
}

TEST_F(NamedGraph, JitCodeWhereALibraryWasIsNotThatLibrarys) {
  Build("libhot.so", kHotPage, "-shared -fPIC");
  Build("app", kReplacePage + R"(int main(void) {
    void* library = dlopen("./libhot.so", RTLD_NOW);
    void* page = dlsym(library, "leaf");
    dlclose(library);
    Replace(page, OTHER_CODE, sizeof OTHER_CODE);
    REPEAT(outer(page));
  })");
  const KnownProfile profile = RunAndName("./app");
  EXPECT_THAT(profile.In("leaf"), testing::IsEmpty());
  EXPECT_GE(profile.Library("//anon").stops[Stop::kNoUnwindInfo], profile.samples.size() / 2);
}

TEST_F(NamedGraph, OtherCodeInThePlaceOfTheProgramsGetsNoCaller) {
  Build(
      "app",
      kHotPage + kReplacePage +
          "int main(void) { Replace(leaf, OTHER_CODE, sizeof OTHER_CODE); REPEAT(outer(leaf)); }");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), "leaf"));
}

}  // namespace
}  // namespace unwindfs
