// The tarball of `./run dist`: what it holds, its installer, and its program in a root that has no
// libraries. tests/e2e/package/tarball.sh has its services.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "convert/base/bytes.h"
#include "tests/support/built_profile.h"
#include "tests/support/elf_builder.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string BuildDirectory() { return std::filesystem::path(UnwindfsPath()).parent_path(); }

class Tarball : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void SetUp() override {
    REQUIRE_EXTRA_TOOL("static");
    name_ = RunOrDie(
        fmt::format("{} {} .", Quote(SourcePath("scripts/dist")), Quote(BuildDirectory())));
    RunOrDie("mkdir unpacked && tar -C unpacked --strip-components=1 -xf *.tar.gz");
  }

  std::string name_;
};

TEST_F(Tarball, HoldsOneStaticProgramAndAllThatGoesWithIt) {
  utsname machine{};
  uname(&machine);
  EXPECT_EQ(name_, fmt::format("{}/unwindfs-" UNWINDFS_VERSION "-linux-{}.tar.gz\n", path(),
                               machine.machine));
  EXPECT_EQ(RunOrDie("grep -rlP '\\A\\x7fELF' unpacked"), "unpacked/bin/unwindfs\n");
  EXPECT_THAT(RunOrDie("readelf -lWd unpacked/bin/unwindfs"),
              AllOf(HasSubstr("GNU_RELRO"), Not(HasSubstr("INTERP")), Not(HasSubstr("NEEDED"))));
  RunOrDie(
      "cd unpacked && ls -L libexec/unwindfs/service-mount lib/systemd/system/unwindfs.service "
      "share/{man/man1/unwindfs.1.gz,bash-completion/completions/unwindfs,zsh/*/_unwindfs} "
      "share/doc/unwindfs/{LICENSE,common-licenses/LGPL-2.1}");
  for (const char* package : {"libc6-dev", "libdw-dev", "libfuse3-dev", "libzydis-dev",
                              "libarchive-dev", "libsqlite3-dev", "libcli11-dev"}) {
    EXPECT_THAT(ReadFile(*this / "unpacked/share/doc/unwindfs/copyright"), HasSubstr(package));
    RunOrDie(fmt::format("test -s unpacked/share/doc/unwindfs/third-party/{}", package));
  }
}

TEST_F(Tarball, InstallsUpgradesAndRemovesOnlyItsOwnFiles) {
  WriteFile(*this / "local/share/man/man1/other.1", "");
  WriteFile(*this / "unpacked/share/unwindfs/dropped", "");
  RunOrDie("unpacked/install --prefix '~/local/'");
  EXPECT_EQ(RunOrDie("local/bin/unwindfs --version"), "unwindfs " UNWINDFS_VERSION "\n");
  EXPECT_THAT(ReadFile(*this / "local/share/systemd/user/unwindfs.service"),
              HasSubstr("ExecStart=" + path() + "/local/bin/unwindfs "));

  RunOrDie("rm unpacked/share/unwindfs/dropped && unpacked/install --prefix=local");
  RunOrDie("test ! -e local/share/unwindfs/dropped && local/bin/unwindfs --version");

  RunOrDie("unpacked/install --prefix local --remove");
  EXPECT_EQ(RunOrDie("find local ! -type d -o -name unwindfs"), "local/share/man/man1/other.1\n");
  EXPECT_THAT(Run("unpacked/install --prefix local --remove").err, HasSubstr("installed nothing"));

  WriteFile(*this / "local/bin/unwindfs", "another");
  EXPECT_THAT(Run("unpacked/install --prefix local").err, HasSubstr("in another way"));
  EXPECT_EQ(ReadFile(*this / "local/bin/unwindfs"), "another");
  EXPECT_THAT(Run("unpacked/install --prefix 'a b'").err, HasSubstr("choose a plainer path"));
}

TEST_F(Tarball, InstallsAndPurgesWithBusyboxAlone) {
  REQUIRE_TOOL("busybox");
  REQUIRE(geteuid() == 0, "root");
  RunOrDie(R"sh(
      mkdir -p root/{bin,dev,usr/bin,var/lib/unwindfs/{cache/views,raw}} && mv unpacked root/ &&
      touch root/dev/null root/var/lib/unwindfs/{cache/views/a,raw/a.data} &&
      cp "$(command -v busybox)" root/bin/ &&
      { ldd root/bin/busybox | grep -o '/[^ ]*' | xargs -r cp --parents -t root; true; } &&
      chroot root /bin/busybox --install -s /bin)sh");
  const std::string install = "chroot root /bin/env PATH=/bin /unpacked/install";
  RunOrDie(install + " && chroot root /usr/local/bin/unwindfs --version");

  WriteFile(*this / "root/usr/bin/unwindfs", "the package's");
  EXPECT_THAT(Run(install + " --purge").err, HasSubstr("has the same settings"));
  RunOrDie("test -s root/etc/unwindfs/unwindfs.conf && rm root/usr/bin/unwindfs");

  RunOrDie(install + " --purge");
  EXPECT_EQ(RunOrDie("find root/{etc,usr,var} ! -type d -o -name cache"),
            "root/var/lib/unwindfs/raw/a.data\n");
}

// Its root has /bin/unwindfs, /proc, /sys, /dev, and a `work` that is the same path outside.
class BareRoot : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void SetUp() override {
    REQUIRE_EXTRA_TOOL("static");
    REQUIRE(Shell("unshare --mount true").status == 0, "root");
    RunOrDie(fmt::format(
        "chmod 755 . && mkdir -p work root/{{bin,etc,proc,sys,dev,tmp}} \"root$PWD/work\" && "
        "chmod -R a+rX root && cp {}-static root/bin/unwindfs",
        Quote(UnwindfsPath())));
  }

  // The script runs outside the root, in `work`. There `bare COMMAND` runs one inside.
  CommandResult InWork(const std::string& script) const {
    return Run("unshare --mount --pid --fork --kill-child --mount-proc bash -ec " + Quote(R"sh(
        set -o pipefail
        root=$PWD/root
        for directory in /proc /sys /dev; do mount --rbind $directory "$root$directory"; done
        mount --bind work "$root$PWD/work"
        cd "$root$PWD/work"
        work=${PWD#"$root"}
        bare() { env -i PATH=/bin "$(command -v unshare)" --root="$root" --wd="$work" "$@"; }
        )sh" + script));
  }
  std::string InWorkOrDie(const std::string& script) const {
    const CommandResult result = InWork(script);
    EXPECT_EQ(result.status, 0) << script << "\n" << result.err;
    return result.out;
  }
  std::string StaticProgram(const std::string& name, std::string_view source) const {
    return Compile(name, source, "-O2 -g -static");
  }
};

TEST_F(BareRoot, ConvertsAndAnswersAsThePackagedProgramDoes) {
  REQUIRE_PERF();
  Record("work/run.data", StaticProgram("work/app", kChainProgram),
         "-e cpu-clock:u -F 999 --call-graph dwarf");
  for (const char* name : {"a.data", "a.folded", "a.svg", "a.pb.gz", "a.json.gz", "a.tar.zst"}) {
    InWorkOrDie(fmt::format(
        "bare unwindfs convert run.data -o {0} --cache=cache; {1} convert run.data -o b{0}; "
        "cmp {0} b{0}",
        name, Quote(UnwindfsPath())));
  }
  EXPECT_THAT(ReadFile(*this / "work/a.folded"), HasSubstr("main;outer;middle;leaf"));
  EXPECT_THAT(InWorkOrDie("bare unwindfs top a.tar.zst --focus 'mid+le'"), HasSubstr("leaf"));
  InWorkOrDie("bare unwindfs share run.data && bare unwindfs audit profile.tar.zst");
}

TEST_F(BareRoot, ReadsAarch64Instructions) {
  // stp x29, x30, [sp, #-16]!; bl; ldp x29, x30, [sp], #16; ret
  const std::vector<uint32_t> code = {0xa9bf7bfd, 0x94000040, 0xa8c17bfd, 0xd65f03c0};
  const std::string_view text = AsText(BytesOf(std::span(code)));
  WriteFile(*this / "work/arm", ElfBuilder(arch::kArm64)
                                    .Code(0x1000, text)
                                    .Code(0x1100, text)
                                    .Function(0x1000, 0x10, Cfi().Undefined(30))
                                    .Build());
  WriteFile(*this / "work/run.data",
            RecordingBuilder(TestArch::kAarch64)
                .Mmap(*this / "work/arm", 0x1000, 0x1000,
                      {.pgoff = 0x1000, .build_id = std::string(ElfBuilder::kDefaultId)})
                .Sample({.ip = 0x110c, .lr = 0x1008, .stack = {0, 0, 0, 0}})
                .Build());
  const auto report = nlohmann::json::parse(InWorkOrDie("bare unwindfs explain run.data --json"));
  EXPECT_EQ(report["analysed_frames"], 1) << report;
}

TEST_F(BareRoot, SaysWhatItCannotDo) {
  WriteFile(*this / "work/run.data", JitRecording(1).Build());
  const CommandResult debuginfod = InWork("bare unwindfs top run.data --debuginfod");
  EXPECT_EQ(debuginfod.status, 2);
  EXPECT_THAT(debuginfod.err, HasSubstr("this static build of unwindfs cannot use debuginfod"));
  const CommandResult record = InWork("bare unwindfs record -o new.data -- unwindfs --version");
  EXPECT_NE(record.status, 0);
  EXPECT_THAT(record.err, HasSubstr("perf"));
}

TEST_F(BareRoot, RecordsWhereThereIsAPerf) {
  REQUIRE_PERF();
  REQUIRE_EXTRA_TOOL("perf");
  // That perf brings a loader and libraries, which only it and the shell that it runs will find.
  StaticProgram("root/bin/perf", R"(
#include <string.h>
#include <unistd.h>
int main(int argc, char** argv) {
  char* words[argc + 4];
  words[0] = "/perf/loader", words[1] = "--library-path", words[2] = "/perf/lib:/perf/lib/elfutils";
  words[3] = strstr(argv[0], "perf") ? "/perf/perf" : "/perf/dash";
  for (int i = 1; i <= argc; ++i) words[3 + i] = argv[i];
  return execv(words[0], words);
})");
  StaticProgram("work/app", kChainProgram);
  EXPECT_THAT(InWorkOrDie("tool=" + Quote(ExtraToolBin("perf") + "/..") + R"(
      mkdir -p "$root/perf/lib"
      cp "$tool/libexec/perf" /bin/dash "$root/perf/"
      ln "$root/bin/perf" "$root/bin/sh"
      cp "$tool"/root/usr/lib/*-linux-gnu/ld-linux-*.so.? "$root/perf/loader"
      mount --bind "$tool"/root/usr/lib/*-linux-gnu "$root/perf/lib"
      bare unwindfs record -e cpu-clock -o run.data -- ./app
      bare unwindfs convert run.data -o - --format folded)"),
              HasSubstr("main;outer;middle;leaf"));
}

class BareMount : public BareRoot {
 protected:
  void SetUp() override {
    BareRoot::SetUp();
    REQUIRE_FUSE();
    WriteFile(*this / "work/raw/run.data", BuiltProfile(JitRecording(1)).File());
    WriteFile(*this / "root/etc/passwd", "ann:x:1000:1000::/:\nbob:x:1001:1001::/:\n");
    WriteFile(*this / "root/etc/group", "staff:x:50:ann\n");
    // A module that was loaded would bring another libc with it.
    WriteFile(*this / "root/etc/nsswitch.conf", "passwd: sss files\ngroup: sss files\n");
  }

  // Which of the users may read. The daemon cannot see their processes, so it asks for their
  // groups.
  CommandResult Readers(const std::string& group) const {
    return InWork(fmt::format(R"(
        mkdir -p views
        bare --pid --fork --kill-child --mount-proc --propagation=unchanged \
          unwindfs raw views -f -o cache=cache,allow_other,readers={} &
        until views=$(echo /proc/[0-9]*/root/"$work"/views/run.data); [[ -e $views ]]; do
          kill -0 $! 2>/dev/null || exit 1
          sleep 0.05
        done
        exec 3<"${{views%/*}}"
        for user in 1000 1001 1002; do
          setpriv --reuid=$user --regid=$user --clear-groups \
            cat /proc/self/fd/3/.views/run.data/stacks.folded 2>/dev/null | grep -q f0 && echo $user
        done
        true)",
                              group));
  }
};

TEST_F(BareMount, TakesItsReadersFromEtcGroup) {
  const CommandResult staff = Readers("staff");
  EXPECT_EQ(staff.out, "1000\n") << staff.err;
  EXPECT_THAT(Readers("nobody-knows").err, HasSubstr("there is no such group"));
}

TEST_F(BareMount, RefusesAccessWhenTheHostCannotSayWhoIsInTheGroup) {
  StaticProgram("root/bin/getent", "int main(void) { return 1; }");
  EXPECT_THAT(Readers("staff").err, HasSubstr("there is no such group"));
  const CommandResult by_number = Readers("50");
  EXPECT_EQ(by_number.status, 0) << by_number.err;
  EXPECT_EQ(by_number.out, "");
}

}  // namespace
}  // namespace unwindfs
