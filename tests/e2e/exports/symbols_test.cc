// The symbols bundle, and the names that the index keeps.
#include <unistd.h>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/mount.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kAsNobody = "setpriv --reuid=65534 --regid=65534 --clear-groups ";

// Every function with its library and share, and every frame of every sample.
std::string PerfsAccount(const std::string& perf, const std::string& options) {
  return fmt::format(
      "{0} report {1} --stdio -q --children -g none --no-inline -s dso,sym -t , | sort && "
      "{0} script {1} --no-inline -F ip,sym,symoff",
      perf, options);
}

class Bundle : public Exports, public testing::WithParamInterface<std::string> {};

TEST_P(Bundle, GivesAReaderWithoutBinariesOrRootTheSameReport) {
  REQUIRE_PERF();
  REQUIRE(geteuid() == 0, "root, to record the kernel and to become another user");
  REQUIRE_TOOL("zstd");
  // Static, so that removing one file removes every binary, and with addresses unlike its offsets.
  Compile("spinner", kSpinnerProgram, "-O2 -g -w -static", "g++ -x c++");
  Record("raw.data", "./spinner", "-e cpu-clock -c 1000000 --call-graph dwarf --buildid-all");
  const std::string options = "--cache cache --policy " + GetParam();
  Export("perf", "view.data", options);
  const std::string expected = RunOrDie(PerfsAccount("perf", "-i view.data"));
  EXPECT_THAT(expected,
              AllOf(HasSubstr("Spinner<int>::Outer"), ContainsRegex("\\[k\\] [_a-z0-9]*sys_read")));

  RunOrDie("mkdir reader && tar -C reader -xf " + Export("symbols", "symbols.tar.zst", options));
  RunOrDie("rm -r spinner .debug && chmod 755 . && chmod 644 view.data");
  const std::string unaided =
      RunOrDie(PerfsAccount(kAsNobody + std::string("perf"), "-i view.data"));
  EXPECT_THAT(unaided, Not(HasSubstr("Spinner")));
  // With perf_event_paranoid below 2, everyone may see the kernel's addresses.
  if (RunOrDie(kAsNobody + std::string("grep -m1 ' _text$' /proc/kallsyms")).starts_with("0000")) {
    EXPECT_THAT(unaided, Not(HasSubstr("sys_read")));
  }
  EXPECT_EQ(RunOrDie(PerfsAccount(kAsNobody + std::string("perf --buildid-dir reader/symbols"),
                                  "-i view.data")),
            expected);

  const std::string everything = RunOrDie("zstdcat symbols.tar.zst");
  for (const char* unsampled : {"never_sampled_function", "UNSAMPLED-DATA", "sys_reboot", "GCC:"}) {
    EXPECT_EQ(everything.find(unsampled), std::string::npos) << unsampled;
  }
  EXPECT_EQ(everything.find("spinner.c"), std::string::npos);
  EXPECT_EQ(RunOrDie("readelf -SW reader/symbols/.build-id/*/*/* 2>&1 | grep -c PROGBITS || true"),
            "0\n");
}

TEST_P(Bundle, NamesKernelModulesJitCodeAndBinariesWithoutABuildId) {
  REQUIRE_PERF();
  const std::string app = Compile("app", "void plain_function(void) {}",
                                  "-shared -nostdlib -Wl,--build-id=none,-z,separate-code");
  RunOrDie("mkdir -p root" + Quote(path()) + " && mv app root" + Quote(app));
  WriteFile(*this / "root/tmp/perf-7654321.map", "7f0000001000 20 compiled_function\n");
  WriteFile(
      *this / "root/.debug/[kernel.kallsyms]/0102030405060708090a0b0c0d0e0f1011121314/kallsyms",
      "ffffffff9a400000 T _text\nffffffff9a400100 T core_function\nffffffff9a400200 T _etext\n"
      "ffffffffc0001000 t module_first\t[mod]\nffffffffc0001100 t module_function\t[mod]\n");
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout})
      .Task(7654321)
      .ListBuildId("[kernel.kallsyms]", "0102030405060708090a0b0c0d0e0f1011121314",
                   perf::CpuMode::kKernel)
      .ListBuildId("/lib/modules/mod.ko", "1102030405060708090a0b0c0d0e0f1011121314",
                   perf::CpuMode::kKernel)
      .KernelMmap()
      .Mmap("/lib/modules/mod.ko", 0xffffffffc0001000, 0x1000,
            {.type = perf::RecordType::kMmap, .mode = perf::CpuMode::kKernel})
      .Comm("app")
      .Mmap(app, 0x10000, 0x2000)
      .Mmap("//anon", 0x7f0000001000, 0x1000)
      .Sample({.ip = 0xffffffffc0001110,
               .mode = perf::CpuMode::kKernel,
               .callchain = {perf::kContextKernel, 0xffffffffc0001110, kTestKernelBase + 0x108,
                             perf::kContextUser, 0x11001, 0x7f0000001004}});
  WriteFile(*this / "raw.data", builder.Build());
  const std::string options = "--symfs root --policy " + GetParam();
  Export("perf", "view.data", options);
  RunOrDie("tar xf " + Export("symbols", "symbols.tar.zst", options) + " && rm -r root");

  // perf reads JIT maps only from /tmp, so it gets one of its own.
  REQUIRE(Run("unshare -m true").status == 0, "a mount namespace");
  EXPECT_THAT(
      RunOrDie("unshare -m sh -c 'mount -t tmpfs none /tmp && cp symbols/perf-*.map /tmp && "
               "perf script --no-inline --symfs /proc/self/cwd/symbols/symfs -i view.data -F "
               "ip,sym,symoff'"),
      ContainsRegex("module_function.0x10\n.* core_function.0x8\n.* plain_function.0x1\n.* "
                    "compiled_function.0x4\n"));
}

TEST_P(Bundle, AfterWarmEveryExportIsTheSameWithoutTheBinaries) {
  REQUIRE_PERF();
  REQUIRE_FUSE();
  RecordSpinner("-e cpu-clock -c 1000000", "-static");
  RunOrDie("mkdir source && mv raw.data source");
  const std::string policy = "policy=" + GetParam();
  {
    const Mount mount(*this / "source", policy + ",threads=1");
    RunOrDie("cp -r " + Quote(mount / ".views/raw.data") + " expected && chmod -R u+w expected");
  }
  RunOrDie(Quote(UnwindfsPath()) + " warm source --cache cache --threads 3 && rm spinner");
  const Mount mount(*this / "source", policy + ",cache=" + *this / "cache");
  EXPECT_EQ(Run("diff -rq expected " + Quote(mount / ".views/raw.data") + " 2>&1").out, "");
  EXPECT_THAT(ReadFile(*this / "expected/stacks.folded"), HasSubstr("Spinner<int>::Leaf"));
  EXPECT_EQ(Run("tar xf expected/symbols.tar.zst && diff -r symbols expected/symbols").status, 0);
}

INSTANTIATE_TEST_SUITE_P(Policies, Bundle, testing::Values("standard", "anonymous"),
                         [](const auto& test) { return test.param; });

TEST_F(Exports, AnAnonymousBundleHoldsNoAddressOfAProgramThatIsNotPie) {
  REQUIRE_PERF();
  REQUIRE_TOOL("zstd");
  RecordSpinner("-e cpu-clock:u -c 1000000", "-no-pie -Wl,-Ttext-segment=0x5ec00000");
  for (const std::string policy : {"standard", "anonymous"}) {
    Export("perf", policy + ".data", "--policy " + policy);
    RunOrDie(fmt::format("mkdir {0} && tar -C {0} -xf {1}", policy,
                         Export("symbols", "symbols.tar.zst", "--policy " + policy)));
  }
  EXPECT_THAT(RunOrDie("readelf -aW standard/symbols/spinner/*/elf"), HasSubstr("00005ec0"));
  EXPECT_THAT(RunOrDie("readelf -aW anonymous/symbols/spinner/*/elf"),
              AllOf(HasSubstr("Spinner"), Not(HasSubstr("00005ec0"))));

  // perf 6.1 prints a frame's offset in its file. Where a later one prints its address, which the
  // anonymous policy moves by whole pages, the offset in the page is compared.
  const auto account = [&](const std::string& policy) {
    return RunOrDie(fmt::format(
        "perf --buildid-dir {0}/symbols script -i {0}.data --no-inline -F ip,sym,symoff | {1}",
        policy, R"(sed -E 's/^\t *[0-9a-f]{5,}([0-9a-f]{3}) /\t\1 /')"));
  };
  const std::string expected = account("standard");
  EXPECT_THAT(expected, testing::ContainsRegex(R"(Spinner<int>::Outer(\(int\))?\+0x)"));
  // perf also opens the real binary, if one of that name is in the reader's directory.
  EXPECT_EQ(account("anonymous"), expected);
  RunOrDie("rm spinner");
  EXPECT_EQ(account("anonymous"), expected);
}

TEST_F(Exports, ABundleNamesNeitherOfTwoBinariesThatShareAPathAndLackABuildId) {
  REQUIRE_TOOL("gcc");
  REQUIRE_TOOL("zstd");
  Compile("lib", "void function(void) {}",
          "-shared -nostdlib -Wl,--build-id=none,-z,separate-code");
  RunOrDie("mkdir root && cp lib root/alone && cp lib root/shared");
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout})
      .Mmap("/./alone", 0x10000, 0x2000)
      .Mmap("/shared", 0x20000, 0x2000)
      .Mmap("/.//shared", 0x30000, 0x2000, {.inode = 77})
      .Sample({.ip = 0x11000, .callchain = {perf::kContextUser, 0x11000, 0x21000, 0x31000}});
  WriteFile(*this / "raw.data", builder.Build());
  EXPECT_EQ(RunOrDie("tar tf " + Export("symbols", "s.tar.zst", "--symfs root")),
            "symbols/\nsymbols/symfs/\nsymbols/symfs/alone\n");
}

TEST_F(Exports, ABundleLeavesOutNamesThatTheIndexHasFromAnotherView) {
  REQUIRE_PERF();
  REQUIRE_TOOL("zstd");
  RecordSpinner("-e cpu-clock -c 1000000", "-static");
  const auto bundle = [&](const std::string& name, const std::string& options) {
    return RunOrDie("zstdcat " + Export("symbols", name, "--cache cache " + options));
  };
  EXPECT_THAT(bundle("all.tar.zst", ""), HasSubstr("__libc_start_call_main"));
  // A sample's own address stays, and with it the module.
  EXPECT_THAT(bundle("kernel.tar.zst", "--callchains kernel"),
              AllOf(HasSubstr("Spinner"), Not(HasSubstr("__libc_start_call_main"))));
}

TEST_F(Exports, AnonymousExportsHoldNoDirectoryPidOrAddress) {
  REQUIRE_PERF();
  REQUIRE_TOOL("go");
  REQUIRE_TOOL("babeltrace2");
  RecordSpinner();
  const std::string pid = std::to_string(Script("raw.data").at(0).pid);
  const std::string base = RunOrDie(
      "perf script -i raw.data --show-mmap-events | grep -o '0x[0-9a-f]*(.*r-xp.*spinner' | "
      "cut -c3-10 | tr -d '\\n'");
  ASSERT_EQ(base.size(), 8);
  const auto everything = [&](const std::string& policy) {
    const auto name = [&](const std::string& format) {
      return Export(format, policy + "." + format, "--policy " + policy);
    };
    return fmt::format(
        "{{ go tool pprof -raw {}; cat {} {}; babeltrace2 {}; zstdcat {}; grep title {}; }}",
        name("pprof"), name("folded"), name("script"), name("ctf"), name("symbols"),
        name("flamegraph"));
  };
  RunOrDie(everything("standard") + " > standard.txt && " + everything("anonymous") +
           " > anonymous.txt");
  for (const std::string& secret :
       {path(), std::string("/usr/lib"), base, "(pid = |pid:.|spinner +)" + pid + "\\b"}) {
    EXPECT_EQ(Run("grep -aiqE " + Quote(secret) + " standard.txt").status, 0) << secret;
    EXPECT_EQ(Run("grep -aiE -m3 " + Quote(secret) + " anonymous.txt").out, "");
  }
  EXPECT_THAT(ReadFile(*this / "anonymous.txt"), HasSubstr("Spinner<int>::Leaf spinner.c:7"));
}

}  // namespace
}  // namespace unwindfs
