// What is found through processes that still run, and whose files are trusted.
#include <fmt/core.h>
#include <unistd.h>

#include <sstream>

#include "tests/e2e/unwinding/known_graph.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kAsOtherUser = "setpriv --reuid=65534 --regid=65534 --clear-groups ";

// It works for each line of its input, and lives until that is closed.
constexpr std::string_view kServerMain = R"(
int Serve(void (*work)(void)) {
  do { puts("ready"); fflush(stdout); if (getchar() == EOF) return 0; clock_t until = clock() + 80000; while (clock() < until) work(); } while (1);
}
)";

// The lines of folded stacks, as if perf had named their frames.
std::vector<ScriptSample> SamplesInFolded(const std::string& folded) {
  constexpr uint64_t kPeriodNs = 500'000;
  std::vector<ScriptSample> samples;
  std::istringstream lines(folded);
  for (std::string line; std::getline(lines, line);) {
    ScriptSample sample;
    std::istringstream frames(line.substr(0, line.rfind(' ')));
    std::getline(frames, sample.comm, ';');
    for (std::string name; std::getline(frames, name, ';');) {
      sample.frames.insert(sample.frames.begin(), {.symbol = name});
    }
    samples.insert(samples.end(), std::stoull(line.substr(line.rfind(' '))) / kPeriodNs, sample);
  }
  return samples;
}

class Running : public KnownGraph {
 protected:
  void SetUp() override {
    KnownGraph::SetUp();
    box_.RunOrDie("chmod 755 . && mkfifo in out && cp " + Quote(UnwindfsPath()) + " unwindfs");
  }

  static std::string Work(int pad) {
    return fmt::format(R"(
      FRAME void leaf(void) {{ Spin(); }}
      FRAME void middle(void) {{ volatile char pad[{}]; pad[0] = 0; leaf(); sink += pad[0]; }})",
                       pad);
  }
  void BuildServer(const std::string& name, int pad = 40) const {
    Build(name, Work(pad) + std::string(kServerMain) + "int main(void) { return Serve(middle); }");
  }

  // Starts `server`, runs `before`, records it, runs `after`, and converts while it still runs.
  std::string Folded(const std::string& server, const std::string& before,
                     const std::string& after = ":", const std::string& options = "",
                     const std::string& as = "") const {
    return box_.RunOrDie(
        fmt::format("set -e; {} <in >out & pid=$!; exec 3>in 4<out; read -r <&4; {}; "
                    "perf record --no-bpf-event -N -o raw.data -p $pid {} {} -- "
                    "sh -c 'echo >&3; read -r line <&4' >&2; {}; "
                    "{} ./unwindfs convert raw.data --callchains user --format folded -o -",
                    server, before, kDwarfOptions, options, after, as));
  }
  static testing::AssertionResult IsWhole(const std::string& folded) {
    return HaveChain(KnownProfile{.samples = SamplesInFolded(folded)}.In("leaf"),
                     kToMain + ";Serve;middle;leaf");
  }
};

TEST_F(Running, AProgramIsUsedAfterItIsReplacedDeletedOrRenamed) {
  BuildServer("model");
  BuildServer("other", 56);
  const auto fresh = [this] { box_.RunOrDie("rm -f app; cp model app; cp other new"); };
  fresh();
  EXPECT_TRUE(IsWhole(Folded("./app", "mv new app")));
  fresh();
  EXPECT_TRUE(IsWhole(Folded("./app", ":", "rm app", "-B")));
  fresh();
  EXPECT_TRUE(IsWhole(Folded("./app", ":", "mv app old; mv new app", "--buildid-mmap")));
}

TEST_F(Running, ADeletedLibraryIsUsed) {
  REQUIRE(geteuid() == 0, "root");
  Build("libwork.so", Work(40), "-shared -fPIC");
  Build("app", std::string(kServerMain) + R"(
    int main(void) { return Serve(dlsym(dlopen("./libwork.so", RTLD_NOW), "middle")); })");
  EXPECT_TRUE(IsWhole(Folded("./app", "rm libwork.so")));
}

TEST_F(Running, ALibraryInAMemfdIsUsedWithoutPrivileges) {
  REQUIRE(geteuid() == 0, "root");
  Build("libwork.so", Work(40), "-shared -fPIC");
  Build("libother.so", Work(56), "-shared -fPIC");
  Build("app", std::string(kServerMain) + R"(
    #include <fcntl.h>
    #include <sys/sendfile.h>
    int Copy(const char* from) { int fd = memfd_create("plugin", 0); sendfile(fd, open(from, O_RDONLY), 0, 1 << 20); return fd; }
    int main(void) {
      char path[40];
      Copy("libother.so");
      sprintf(path, "/proc/self/fd/%d", Copy("libwork.so"));
      return Serve(dlsym(dlopen(path, RTLD_NOW), "middle"));
    })");
  EXPECT_TRUE(IsWhole(
      Folded(kAsOtherUser + "./app", "rm lib*.so", "chown 65534 raw.data", "", kAsOtherUser)));
}

TEST_F(Running, AProgramIsUsedOnlyIfTheRecordingsOwnerMayReadIt) {
  REQUIRE(geteuid() == 0, "root");
  BuildServer("model");
  box_.RunOrDie("cp model app");
  EXPECT_THAT(Folded("./app", "rm app", "chown 65534 raw.data"), Not(HasSubstr("middle")))
      << "the process is root's";
  box_.RunOrDie("cp model app");
  EXPECT_THAT(Folded(kAsOtherUser + "./app", "chmod 711 app; rm app", "chown 65534 raw.data"),
              Not(HasSubstr("middle")))
      << "the file is unreadable";
}

TEST_F(Running, ALibraryThatWasWrittenBeforeItWasDeletedIsNotUsed) {
  Build("libwork.so", Work(40), "-shared -fPIC");
  Build("app", std::string(kServerMain) + R"(
    int main(void) { return Serve(dlsym(dlopen("./libwork.so", RTLD_NOW), "middle")); })");
  EXPECT_THAT(Folded("./app", ":", "echo >>libwork.so; rm libwork.so", "-B"),
              Not(HasSubstr("middle")));
}

TEST_F(Running, AJitMapIsFoundUnderThePidOfItsOwnNamespaceAndItsOwnUser) {
  REQUIRE(geteuid() == 0 && Shell("unshare -mpf true").status == 0, "namespaces");
  Build("app", Work(40) + std::string(kServerMain) + R"(
    extern char __start_jit[], __stop_jit[];
    __attribute__((section("jit"))) void model(void) { for (volatile int i = 0; i < 500000; i++); }
    int main(void) {
      char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      memcpy(code, __start_jit, __stop_jit - __start_jit);
      __builtin___clear_cache(code, code + 4096);
      FILE* map = fopen("/tmp/perf-1.map", "w");
      fprintf(map, "%lx 1000 compiled\n", (long)code);
      fclose(map);
      return Serve((void (*)(void))code);
    })",
        "-fno-stack-protector");
  const std::string container =
      "unshare -mpf sh -c 'mount -t tmpfs none /tmp; exec " + kAsOtherUser + "./app'";
  const std::string inside = "pid=$(pgrep -P $pid)";
  const auto count = [](const std::string& folded) {
    return KnownProfile{.samples = SamplesInFolded(folded)}.In("compiled").size();
  };
  EXPECT_GE(
      count(Folded(container, inside, "mkdir -p image/tmp; cp /proc/$pid/root/tmp/* image/tmp")),
      30);
  const std::string convert = "./unwindfs convert raw.data --format folded -o - ";
  EXPECT_EQ(count(box_.RunOrDie(convert)), 0);
  EXPECT_GE(count(box_.RunOrDie(convert + "--symfs out --symfs image")), 30);
}

TEST_F(Running, ARecordingThatRootGivesAwayKeepsItsChains) {
  REQUIRE(geteuid() == 0, "root");
  Build("app", kPlainProgram);
  box_.Record("first.data", "./app", kDwarfOptions + " -B");
  box_.Record("second.data", "./app");
  box_.RunOrDie("chmod 700 .debug; chown 65534 first.data");
  const auto explain = [this] { return box_.RunOrDie("./unwindfs explain first.data"); };
  EXPECT_TRUE(HaveChain(
      KnownProfile{.samples = SamplesInFolded(box_.RunOrDie(
                       "./unwindfs convert first.data --callchains user --format folded -o -"))}
          .In("leaf"),
      kPlainChain));
  EXPECT_THAT(explain(), HasSubstr("app is unverified"));

  box_.RunOrDie("echo >>app");
  EXPECT_THAT(explain(), testing::AllOf(HasSubstr("app (changed)"), Not(HasSubstr("not found"))));
}

}  // namespace
}  // namespace unwindfs
