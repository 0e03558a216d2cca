// Address spaces that change while perf records.
#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {
namespace {

// Two of these with different NAME and PAD have their code at the same addresses, and different
// frames.
constexpr std::string_view kVariant = R"(
  FRAME void NAME(void) { Spin(); }
  FRAME void work(void) { volatile char pad[PAD]; pad[0] = 0; REPEAT(NAME()); }
  int main(int argc, char** argv) { work(); if (argc > 1) execv(argv[1], argv + 1); })";

class Processes : public KnownGraph {
 protected:
  void BuildVariants(const std::string& flags) const {
    Build("first", kVariant, flags + " -DNAME=in_first -DPAD=24");
    Build("second", kVariant, flags + " -DNAME=in_second -DPAD=88");
  }
  static void ExpectVariants(const KnownProfile& profile) {
    EXPECT_TRUE(HaveChain(profile.In("in_first"), kToMain + ";work;in_first"));
    EXPECT_TRUE(HaveChain(profile.In("in_second"), kToMain + ";work;in_second"));
  }
};

TEST_F(Processes, ForkWithoutExecAndAParentThatExitsFirst) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void child(void) { REPEAT(leaf()); }
    int main(void) { if (fork() != 0) wait(0); else if (fork() == 0) child(); })");
  // The pipe keeps the shell waiting for the orphan.
  EXPECT_TRUE(HaveChain(Run("sh -c './app | cat'").In("leaf"), kToMain + ";child;leaf"));
}

TEST_F(Processes, ExecOverTheSameAddresses) {
  BuildVariants("-no-pie");
  ExpectVariants(Run("./first ./second"));
}

TEST_F(Processes, APidThatIsUsedAgain) {
  REQUIRE(
      Shell("unshare -pf --mount-proc sh -c 'echo 99 >/proc/sys/kernel/ns_last_pid'").status == 0,
      "a pid namespace");
  BuildVariants("-no-pie");
  WriteFile(box_ / "twice.sh",
            "for program in first second; do echo 99 >/proc/sys/kernel/ns_last_pid; ./$program; "
            "done; true");
  box_.RunOrDie("unshare -pf --mount-proc perf record --no-bpf-event -o raw.data " + kDwarfOptions +
                " sh twice.sh");
  const KnownProfile profile = Convert(box_ / "raw.data");
  ExpectVariants(profile);
  EXPECT_EQ(profile.In("in_first").at(0).pid, profile.In("in_second").at(0).pid);
}

TEST_F(Processes, ALeaderThatExitsFirst) {
  Build("app", R"(
    static pthread_t leader;
    FRAME void leaf(void) { Spin(); }
    FRAME void* thread(void* unused) { pthread_join(leader, 0); REPEAT(leaf()); return 0; }
    int main(void) { pthread_t id; leader = pthread_self(); pthread_create(&id, 0, thread, 0); pthread_exit(0); })");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), kToThread + ";thread;leaf"));
}

TEST_F(Processes, DlopenAndDlcloseOverTheSameAddresses) {
  BuildVariants("-shared -fPIC");
  Build("app", R"(
    int main(int argc, char** argv) {
      void (*work[2])(void);
      for (int i = 0; i < 2; i++) {
        void* library = dlopen(argv[i + 1], RTLD_NOW);
        (work[i] = dlsym(library, "work"))();
        dlclose(library);
      }
      return (long)work[0] >> 12 != (long)work[1] >> 12;
    })");
  ExpectVariants(Run("./app ./first ./second"));
}

TEST_F(Processes, AMappingThatSplitsAnother) {
  Build("app", R"(
    #define PAGE __attribute__((aligned(4096)))
    FRAME PAGE void before(void) { Spin(); }
    FRAME PAGE void hole(void) {}
    FRAME PAGE void after(void) { before(); }
    int main(void) {
      mmap(hole, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
      REPEAT(after());
    })",
        "-fno-toplevel-reorder");
  EXPECT_TRUE(HaveChain(Run("./app").In("before"), kToMain + ";after;before"));
}

// perf makes up a FORK and the mappings of each running thread, all at time 0.
TEST_F(Processes, AttachingToAProcessThatIsAlreadyRunning) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void* thread(void* unused) { puts("ready"); fflush(stdout); getchar(); REPEAT(leaf()); _exit(0); }
    int main(void) { pthread_t id; alarm(100); pthread_create(&id, 0, thread, 0); pause(); })");
  for (const std::string options : {"", "-z"}) {
    // perf's own command sets the program going, and ends when that does.
    box_.RunOrDie(
        fmt::format("rm -f in out; mkfifo in out; ./app <in >out & exec 3>in 4<out; read -r <&4; "
                    "perf record --no-bpf-event -o raw.data -p $! {} {} -- sh -c 'echo >&3; cat "
                    "<&4' || test $? = 143",
                    kDwarfOptions, options));
    EXPECT_TRUE(HaveChain(Convert(box_ / "raw.data").In("leaf"), kToThread + ";thread;leaf"))
        << options;
  }
}

}  // namespace
}  // namespace unwindfs
