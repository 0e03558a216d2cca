// Each form of unwind information, from each toolchain.
#include <sstream>

#include "tests/e2e/unwinding/known_graph.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

struct Toolchain {
  std::string name;
  std::string tool;  // That it needs besides gcc.
  std::string flags;
  std::string then = "true";  // Runs on ./app.
  std::string compiler = "gcc -x c";
};

void PrintTo(const Toolchain& toolchain, std::ostream* out) { *out << toolchain.name; }

const std::string kDebugFrameOnly = "-g -fno-asynchronous-unwind-tables ";
const std::string kZstd = "-Wl,--compress-debug-sections=zstd";

std::string SplitDebugFile(const std::string& compression) {
  return "objcopy --only-keep-debug --compress-debug-sections=" + compression +
         " app app.dbg && strip -g app && objcopy --add-gnu-debuglink=app.dbg app";
}

class Toolchains : public KnownGraph, public testing::WithParamInterface<Toolchain> {};

TEST_P(Toolchains, GiveTheWholeChain) {
  REQUIRE_TOOL(GetParam().tool);
  // A linker leaves a section as it is when compressing does not make it smaller.
  std::string source(kPlainProgram);
  for (int index = 0; index < 30; ++index)
    source += "void unused" + std::to_string(index) + "(void) {}\n";
  Build("app", source, GetParam().flags, GetParam().compiler);
  box_.RunOrDie(GetParam().then);
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kPlainChain));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot], profile.In("leaf").size() * 99 / 100);
}

INSTANTIATE_TEST_SUITE_P(
    , Toolchains,
    testing::Values(
        Toolchain{"Bfd", "ld.bfd", "-fuse-ld=bfd"}, Toolchain{"Gold", "ld.gold", "-fuse-ld=gold"},
        Toolchain{"Lld", "ld.lld", "-fuse-ld=lld"}, Toolchain{"Mold", "mold", "-fuse-ld=mold"},
        Toolchain{"Clang", "clang", "", "true", "clang -x c"},
        Toolchain{"NotPie", "gcc", "-no-pie"}, Toolchain{"Static", "gcc", "-static"},
        Toolchain{"StaticPie", "gcc", "-static-pie"},
        Toolchain{"FramePointers", "gcc", "-O0 -fno-omit-frame-pointer"},
        Toolchain{"NoEhFrameHeader", "gcc", "-Wl,--no-eh-frame-hdr"},
        Toolchain{"NoBuildId", "gcc", "-Wl,--build-id=none"},
        Toolchain{"ShortBuildId", "ld.lld", "-fuse-ld=lld -Wl,--build-id=fast"},
        // In these _start is in .eh_frame, and the rest in .debug_frame.
        Toolchain{"DebugFrame", "gcc", kDebugFrameOnly},
        Toolchain{"CompressedDebugFrame", "gcc", kDebugFrameOnly + "-gz=zlib"},
        Toolchain{"GnuCompressedDebugFrame", "gcc", kDebugFrameOnly + "-gz=zlib-gnu"},
        Toolchain{"ZstdDebugFrame", "gcc", kDebugFrameOnly + kZstd},
        Toolchain{"I386ZstdDebugFrame", "gcc", kDebugFrameOnly + kZstd + " -m32"},
        Toolchain{"SeparateZstdDebugFrame", "objcopy", kDebugFrameOnly, SplitDebugFile("zstd")},
        Toolchain{"SeparateDebugFrame", "objcopy", kDebugFrameOnly, SplitDebugFile("zlib")},
        Toolchain{"SeparateDebugFrameWithoutBuildId", "objcopy",
                  kDebugFrameOnly + "-Wl,--build-id=none", SplitDebugFile("zlib")},
        Toolchain{"I386", "gcc", "-m32"}, Toolchain{"I386Static", "gcc", "-m32 -static"},
        Toolchain{"I386DebugFrame", "gcc", kDebugFrameOnly + "-m32"}),
    testing::PrintToStringParamName());

// A timer seldom stops in a stub of one instruction, so a breakpoint does.
TEST_F(KnownGraph, PltStubsOfEachLinker) {
  for (const std::string flags : {"-fuse-ld=bfd", "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt",
                                  "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold", "-m32"}) {
    // In a program that is not position-independent, a function's address is that of its stub.
    Build("app", R"(
      FRAME void calls(void) { for (int i = 0; i < 50; i++) getpid(); }
      int main(int argc, char** argv) { if (argc > 1) printf("%p", getpid); else calls(); })",
          flags + " -fno-pie -no-pie");
    const std::string stub = box_.RunOrDie("./app address");
    const KnownProfile profile =
        Convert(box_.Record("raw.data", "./app", "-e mem:" + stub + ":xu -c 1 --call-graph dwarf"));
    EXPECT_TRUE(HaveChain(profile.samples, kToMain + ";calls;[^;]+")) << flags;
  }
}

TEST_F(KnownGraph, RealignedStacksAndVariableFrames) {
  for (const std::string flags : {"-O2", "-O2 -m32"}) {
    Build("app", R"(
      FRAME void leaf(volatile char* a, volatile char* b) { *a = *b; }
      FRAME void realigned(int size) {
        _Alignas(256) volatile char aligned[256];
        volatile char variable[size];
        leaf(aligned, variable);
      }
      FRAME void outer(int size) {
        volatile char* bytes = __builtin_alloca(size);
        for (int i = 0; i < 100000; i++) realigned(size + *bytes % 2);
      }
      int main(int argc, char** argv) { REPEAT(outer(argc * 100)); })",
          flags + " -fno-ipa-cp -fno-ipa-sra");
    // The functions are so short that most samples are in prologues and epilogues.
    EXPECT_TRUE(HaveChain(Run("./app").In("leaf|realigned"), kToMain + ";outer;realigned(;leaf)?"))
        << flags;
  }
}

TEST_F(KnownGraph, OpenSslsAssembly) {
  Build("app", R"(
    #include <openssl/sha.h>
    static unsigned char data[1 << 18], digest[64];
    FRAME void hash(void) {
      SHA256_CTX narrow;
      SHA256_Init(&narrow), SHA256_Update(&narrow, data, sizeof data), SHA256_Final(digest, &narrow);
      SHA512_CTX wide;
      SHA512_Init(&wide), SHA512_Update(&wide, data, sizeof data), SHA512_Final(digest, &wide);
    }
    int main(void) { REPEAT(hash()); _exit(0); })",
        "-Wno-deprecated-declarations -lcrypto");
  // The best code for this processor; that for AVX2, by hiding the SHA instructions; and plain
  // code.
  for (const std::string command :
       {"./app", "env OPENSSL_ia32cap=:~0x20000000 ./app", "env OPENSSL_ia32cap=0:0 ./app"}) {
    std::vector<ScriptSample> samples = Run(command).samples;
    std::erase_if(samples, [](const ScriptSample& sample) {
      return sample.frames.empty() || sample.frames[0].dso.find("libcrypto") == std::string::npos;
    });
    EXPECT_TRUE(HaveChain(samples, kToMain + ";hash;SHA(256|512)_[A-Za-z]+(;[^;]+)?")) << command;
  }
}

TEST_F(KnownGraph, TheCodeThatGccAddsToEachLibrary) {
  Build("libempty.so", "", "-shared -fPIC");
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    void __cxa_finalize(void* library) { REPEAT(leaf()); }
    int main(void) { dlclose(dlopen("./libempty.so", RTLD_NOW)); _exit(0); })",
        "-rdynamic");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"),
                        kToMain + ";[^;]*dlclose.*;__do_global_dtors_aux;__cxa_finalize;leaf"));
}

TEST_F(KnownGraph, CallsThatNeverReturn) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME _Noreturn void last(void) { REPEAT(leaf()); _exit(0); }
    FRAME void doomed(void) { last(); }
    FRAME void neighbour(void) { sink++; }
    int main(void) { neighbour(); doomed(); })",
        "-falign-functions=1");
  EXPECT_TRUE(HaveChain(Run("./app").In("leaf"), kToMain + ";doomed;last;leaf"));
}

constexpr std::string_view kSignalProgram = R"(
  static volatile int done;
  FRAME void leaf(void) { Spin(); }
  FRAME void handler(int signal) { REPEAT(leaf()); done = 1; }
  FRAME void interrupted(void) { while (!done) {} }
  int main(void) {
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = FLAGS}, 0);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 20000}}, 0);
    interrupted();
  })";

TEST_F(KnownGraph, SignalFrames) {
  for (const std::string flags :
       {"-DFLAGS=0", "-DFLAGS=0 -static", "-DFLAGS=0 -m32", "-DFLAGS=SA_SIGINFO -m32"}) {
    Build("app", kSignalProgram, flags);
    // The registers that the kernel saves take up to 11 KiB. With -N there is no 32-bit vdso.
    for (const std::string options : {"-N", ""}) {
      EXPECT_TRUE(HaveChain(Run("./app", options + " --call-graph dwarf,16384").In("leaf"),
                            kToMain + ";interrupted;[^;]+;handler;leaf"))
          << flags << options;
    }
  }
}

std::vector<ScriptSample> InVdso(const KnownProfile& profile) {
  std::vector<ScriptSample> samples = profile.samples;
  std::erase_if(samples, [](const ScriptSample& sample) {
    return sample.UserFrames().empty() || !sample.UserFrames()[0].dso.starts_with("[vdso");
  });
  return samples;
}

TEST_F(KnownGraph, TheVdsoWithAndWithoutACopyOrABuildId) {
  constexpr std::string_view kProgram = R"(
    FRAME void clocks(void) { struct timespec t; for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &t); }
    int main(void) { REPEAT(clocks()); })";
  Build("app", kProgram);
  for (const std::string options : {"-N", "-B", ""}) {
    EXPECT_TRUE(
        HaveChain(InVdso(Run("./app", options)), kToMain + "(;clocks|;[^;]*clock)(;[^;]+){2,4}"))
        << options;
  }
  Build("app", kProgram, "-m32");
  EXPECT_TRUE(HaveChain(InVdso(Run("./app")), kToMain + "(;clocks|;[^;]*clock)(;[^;]+){2,6}"));
}

TEST_F(KnownGraph, I386SystemCallsWithoutACopyOfTheVdso) {
  Build("app", R"(
    FRAME void calls(void) { for (int i = 0; i < 100000; i++) { static char data[256]; getentropy(data, 256); } }
    int main(void) { calls(); _exit(0); })",
        "-m32");
  std::vector<ScriptSample> in_kernel = InVdso(Run("./app", "-N"));
  std::erase_if(in_kernel,
                [](const ScriptSample& sample) { return !sample.frames[0].is_kernel(); });
  EXPECT_TRUE(HaveChain(in_kernel, kToMain + ";calls;getentropy;[^;]+|.*_exit.*"));
}

TEST_F(KnownGraph, ThreadsAndCoroutines) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void* thread(void* unused) { REPEAT(leaf()); return 0; }
    FRAME void other_leaf(void) { Spin(); sink++; }
    FRAME void coroutine(void) { REPEAT(other_leaf()); }
    int main(void) {
      pthread_t id;
      pthread_create(&id, 0, thread, 0);
      pthread_join(id, 0);
      static char stack[1 << 16];
      ucontext_t back, context;
      getcontext(&context);
      context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack / 2};
      context.uc_link = &back;
      makecontext(&context, coroutine, 0);
      swapcontext(&back, &context);
    })");
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kToThread + ";thread;leaf"));
  EXPECT_TRUE(HaveChain(profile.In("other_leaf"), "[^;]+;coroutine;other_leaf"));
  EXPECT_GE(profile.report.stops[Stop::kReachedRoot],
            profile.In("leaf|other_leaf").size() * 99 / 100);
}

TEST_F(KnownGraph, ADamagedZstdDebugFrameIsAsGoodAsNone) {
  Build("app", kPlainProgram, kDebugFrameOnly + kZstd);
  std::string image = ReadFile(box_ / "app");
  const std::string_view magic = "\x28\xb5\x2f\xfd";
  for (size_t at = 0; (at = image.find(magic, at)) != std::string::npos;) image[at] = 0;
  WriteFile(box_ / "app", image);
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("leaf"), kPlainChain));
  EXPECT_GE(profile.report.analysed_frames, profile.In("leaf").size());
}

// With CLONE_VFORK the parent sleeps in the system call, which posix_spawn makes with clone3.
constexpr std::string_view kCloningProgram = R"(
  #include <sched.h>
  #include <spawn.h>
  static int idle(void* unused) { return 0; }
  FRAME void spawn(void) { pid_t pid; posix_spawn(&pid, "/nowhere", 0, 0, (char*[]){"x", 0}, 0); }
  FRAME void start(void) { static char stack[1 << 16]; waitpid(clone(idle, stack + sizeof stack / 2, CLONE_VFORK | SIGCHLD, 0), 0, 0); }
  int main(void) { for (int i = 0; i < 40; i++) spawn(), start(); })";

TEST_F(KnownGraph, CloneInTheParent) {
  for (const std::string flags : {"", "-static", "-m32 -static"}) {
    Build("app", kCloningProgram, flags);
    const KnownProfile profile = Convert(box_.Record(
        "raw.data", "./app", "-e context-switches -c 1 --no-inherit --call-graph dwarf"));
    EXPECT_TRUE(HaveChain(profile.In("[_A-Z]*clone3"),
                          kToMain + ";spawn;[^;]*posix_spawn[^;]*(;[^;]+){2,4}"))
        << flags;
    EXPECT_TRUE(HaveChain(profile.In("[_A-Z]*clone"), kToMain + ";start;[^;]+")) << flags;
  }
}

// Prints the address after each of the two system calls, in hex.
const std::string kListCloneReturns = R"(objdump -d app --no-show-raw-insn | awk '
  /^[0-9a-f]+ </ { is_clone = /<_*clone3?>/ }
  is_next { sub(":", "", $1); print $1; is_next = is_clone = 0 }
  is_clone && /syscall$|int +.0x80/ { is_next = 1 }')";

// Both sides have the same stack here, so only the call's result tells them apart.
TEST_F(KnownGraph, CloneInABuiltRecordingHasACallerOnlyInTheParent) {
  for (const bool is_32 : {false, true}) {
    const std::string app = Build("app", kCloningProgram, is_32 ? "-m32 -static" : "-static");
    const uint64_t in_start = std::stoull(
        box_.RunOrDie("objdump --disassemble=_start app | awk '/hlt/ { print $1; exit }'"), nullptr,
        16);
    RecordingBuilder builder(is_32 ? TestArch::kX86_32 : TestArch::kX86_64);
    builder.Comm("app").Mmap(
        app, is_32 ? 0x804'8000 : 0x40'0000, ReadFile(app).size(),
        {.build_id = box_.RunOrDie(R"(readelf -n app | awk '/Build ID/ { printf "%s", $3 }')")});
    std::istringstream returns(box_.RunOrDie(kListCloneReturns));
    for (uint64_t ip = 0; returns >> std::hex >> ip;) {
      for (const uint64_t result : {77, 0}) {
        builder.Sample({.ip = ip, .regs = {{0, result}}, .stack = std::vector(8, in_start)});
      }
    }
    WriteFile(box_ / "raw.data", builder.Build());
    const KnownProfile profile = Convert(box_ / "raw.data");
    std::vector<std::string> chains;
    for (const ScriptSample& sample : profile.samples) chains.push_back(sample.UserChain());
    const auto parent = testing::MatchesRegex("_start;_*clone3?");
    const auto child = testing::MatchesRegex("_*clone3?");
    EXPECT_THAT(chains, testing::ElementsAre(parent, child, parent, child)) << is_32;
    EXPECT_EQ(profile.report.stops[Stop::kReachedRoot], 4) << is_32;
  }
}

TEST_F(KnownGraph, CloneInTheChild) {
  for (const std::string flags : {"-static", "-m32 -static"}) {
    Build("app", kCloningProgram, flags);
    const std::string events =
        box_.RunOrDie(kListCloneReturns + " | xargs printf -- '-e mem:0x%s:xu '");
    const KnownProfile profile =
        Convert(box_.Record("raw.data", "./app", events + "-c 1 --call-graph dwarf"));
    std::vector<ScriptSample> children = profile.samples;
    std::erase_if(children, [](const ScriptSample& sample) {
      return sample.UserChain().starts_with("_start;");
    });
    // A busy machine can lose some of the 80 samples of each side.
    EXPECT_TRUE(HaveChain(children, "_*clone3?")) << flags;
    EXPECT_GE(profile.samples.size() - children.size(), 30) << flags;
    EXPECT_EQ(profile.report.stops[Stop::kReachedRoot], profile.samples.size()) << flags;
  }
}

TEST_F(KnownGraph, TheEntriesOfCoroutinesAreRoots) {
  const std::string body = R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void coroutine(void) { REPEAT(leaf()); _exit(0); }
    static _Alignas(16) char stack[1 << 16];
    #define TOP (stack + sizeof stack / 2))"
                           "\n";
  const std::string with_boost = R"(
    void* make_fcontext(void* top, size_t size, void (*entry)(void));
    void jump_fcontext(void* context, void* argument);
    int main(void) { jump_fcontext(make_fcontext(TOP, sizeof stack / 2, coroutine), 0); })";
  const std::string with_glibc = R"(
    int main(void) {
      ucontext_t context;
      getcontext(&context);
      context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = TOP - stack};
      makecontext(&context, coroutine, 0);
      setcontext(&context);
    })";
  const std::string with_marker = R"(
    int main(void) { asm volatile("mov %0, %%rsp; push %1; jmp coroutine" :: "r"(TOP), "r"(MARKER)); })";
  // Where the library has its local labels, perf names the entry after the nearest.
  const std::string boost_entry = "(make_fcontext|trampoline);";
  const struct {
    std::string start;
    std::string flags;
    std::string entry;
    Stop stop = Stop::kReachedRoot;
  } cases[] = {{with_boost, "-lboost_context", boost_entry},
               {with_boost, "-static -lboost_context", boost_entry},
               {with_glibc, "-static", "[^;]+;"},
               {with_glibc, "-m32", "[^;]+;"},
               {with_marker, "-DMARKER=0xdeaddeaddeaddead", ""},
               {with_marker, "-DMARKER=0xdeaddeaddeadbeef", "", Stop::kLeftCode}};
  for (const auto& one : cases) {
    Build("app", body + one.start, one.flags);
    const KnownProfile profile = Run("./app");
    EXPECT_TRUE(HaveChain(profile.In("leaf"), one.entry + "coroutine;leaf")) << one.flags;
    EXPECT_GE(profile.report.stops[one.stop], profile.In("leaf").size() * 99 / 100) << one.flags;
  }
}

TEST_F(KnownGraph, FarMoreFramesThanPerfKeeps) {
  Build("app", R"(
    FRAME void leaf(void) { Spin(); }
    FRAME void down(int depth) { if (depth) down(depth - 1); else REPEAT(leaf()); }
    int main(void) { down(999); })");
  std::string chain;
  for (int depth = 0; depth < 1000; ++depth) chain += ";down";
  std::vector<ScriptSample> samples = Run("./app", "--call-graph dwarf,65528 -F 999").In("leaf");
  ASSERT_GE(samples.size(), 30);
  for (const ScriptSample& sample : samples) {
    ASSERT_THAT(sample.UserChain(), testing::AllOf(testing::StartsWith("_start;"),
                                                   testing::EndsWith(";main" + chain + ";leaf")));
  }
  const KnownProfile cut = Run("./app");
  ASSERT_GE(cut.In("leaf").size(), 30);
  EXPECT_GE(cut.report.stops[Stop::kStackCopyExhausted], cut.In("leaf").size() * 99 / 100);
}

TEST_F(KnownGraph, ASecretPushedByAssemblyWithoutCfiIsNotAFrame) {
  // `lying` has CFI, which does not mention the push.
  Build("app", R"(
    #define BODY "movabs $0x5ec2e75ec2e7, %rax; push %rax; push %rax; mov $500000, %ecx; 1: dec %ecx; jnz 1b; pop %rax; pop %rax; ret\n"
    asm(".text\n.type bare, @function\nbare:" BODY ".size bare, .-bare\n"
        ".type lying, @function\nlying: .cfi_startproc\n" BODY ".cfi_endproc\n.size lying, .-lying");
    void bare(void), lying(void);
    int main(void) { REPEAT(bare()); REPEAT(lying()); })",
        "-fno-omit-frame-pointer");
  const KnownProfile profile = Run("./app");
  EXPECT_TRUE(HaveChain(profile.In("bare"), kToMain + ";bare"));
  EXPECT_TRUE(HaveChain(profile.In("lying"), "lying"));
  EXPECT_GE(profile.Library("/app").stops[Stop::kLeftCode], 30);
  const std::string secret = "\xc2\x5e\xe7\xc2\x5e";  // Less its lowest byte, which a frame lowers.
  EXPECT_NE(ReadFile(box_ / "raw.data").find(secret), std::string::npos);
  EXPECT_EQ(ReadFile(box_ / "view.data").find(secret), std::string::npos);
}

}  // namespace
}  // namespace unwindfs
