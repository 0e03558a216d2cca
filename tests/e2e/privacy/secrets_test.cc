// Planted secrets are in the raw files, and in nothing that unwindfs makes from them.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <linux/perf_event.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <set>

#include "tests/support/known_binary.h"
#include "tests/support/mount.h"
#include "tests/support/perf_tools.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

class Secrets : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    REQUIRE_FUSE();
    REQUIRE_TOOL("zstd");
    box_.RunOrDie("mkdir source");
  }

  // Copies all that the mount shows, with its extended attributes, and unpacks what is compressed.
  void CopyEverything(const Mount& mount, const std::string& to) const {
    box_.RunOrDie(fmt::format(
        "set -e; mkdir {1}; cd {1}; cp -r --no-preserve=mode {0}/raw.data {0}/.views/raw.data/* .; "
        "{2} audit pack.tar.zst; {2} audit anonymous/pack.tar.zst --policy=anonymous; "
        "for f in cpu.pprof anonymous/cpu.pprof; do mv $f $f.gz; done; "
        "find . -name '*.gz' -exec gzip -d {{}} +; find . -name '*.zst' -exec zstd -qd --rm {{}} "
        "+; "
        "test -s anonymous/pack.tar -a -s anonymous/symbols.tar -a -s anonymous/perf.data; "
        R"(for f in $(find . -name '*.svg' -o -name '*.html'); do
             sed -n 's/.* id="data">\([^<]*\)<.*/\1/p' $f | base64 -d |
               perl -MCompress::Zlib -0777 -ne 'print uncompress($_)' >$f.inside
             grep -aq '"names"' $f.inside
           done; )"
        "test -s report.html -a -s firefox.json -a -s anonymous/rows.ndjson -a -s cpu.pprof; "
        "ls events/*/flamegraph.svg; "
        "test -s script.txt -a -s stacks.folded -a -s flamegraph.svg -a -s ctf/metadata",
        Quote(mount.path()), to, Quote(UnwindfsPath())));
    std::string names(4096, '\0');
    names.resize(std::max<ssize_t>(0, listxattr((mount / "raw.data").c_str(), names.data(), 4096)));
    std::istringstream list(names);
    for (std::string name; std::getline(list, name, '\0');) {
      std::string value(4096, '\0');
      getxattr((mount / "raw.data").c_str(), name.c_str(), value.data(), value.size());
      WriteFile(box_ / fmt::format("{}/{}", to, name), value);
    }
  }

  // The files under `paths` that hold `bytes`, in their contents or their names.
  std::string FilesWith(const std::string& bytes, const std::string& paths) const {
    std::istringstream files(box_.RunOrDie("find " + paths + " -type f"));
    std::string found;
    for (std::string file; std::getline(files, file);) {
      const std::string contents = file + ReadFile(file[0] == '/' ? file : box_ / file);
      if (contents.find(bytes) != std::string::npos) found += file + " ";
    }
    return found;
  }

  void ExpectNothingLeaks(const std::vector<std::string>& secrets) const {
    for (const std::string& secret : secrets) EXPECT_NE(FilesWith(secret, "source"), "") << secret;
    for (const std::string policy : {"standard", "anonymous"}) {
      Mount mount(box_ / "source", "policy=" + policy);
      CopyEverything(mount, policy);
      WriteFile(box_ / (policy + "/log"), mount.Log() + mount.StatusJson());
      for (const std::string& secret : secrets) {
        EXPECT_EQ(FilesWith(secret, policy + " " + mount.cache()), "") << secret;
      }
      for (const std::string view : {"raw", "user", "kernel", "anonymous"}) {
        const CommandResult audit =
            box_.Run(fmt::format("{} audit {}/{}.data --policy={}", UnwindfsPath(), policy, view,
                                 view == "anonymous" ? view : policy));
        EXPECT_EQ(audit.status, 0) << policy << " " << view << "\n" << audit.out << audit.err;
      }
    }
  }

  // What the audit of the raw file finds, which must not include the secrets themselves.
  nlohmann::json AuditRaw(const std::vector<std::string>& secrets,
                          const std::vector<std::string>& kinds) const {
    const CommandResult table = box_.Run(UnwindfsPath() + " audit source/raw.data");
    const CommandResult json = box_.Run(UnwindfsPath() + " audit source/raw.data --json");
    EXPECT_EQ(table.status, 1);
    EXPECT_EQ(json.status, 1);
    for (const std::string& secret : secrets) {
      EXPECT_THAT(table.out + table.err + json.out, Not(HasSubstr(secret)));
    }
    nlohmann::json report = nlohmann::json::parse(json.out);
    for (const std::string& kind : kinds) {
      EXPECT_THAT(table.out, testing::ContainsRegex("\n" + kind + " +[0-9]+ [a-z]+ +FORBIDDEN"));
      EXPECT_EQ(report["findings"][kind]["forbidden"], true) << kind;
    }
    return report;
  }

  PerfSandbox box_;
};

TEST_F(Secrets, OfARealProgram) {
  const std::string app =
      box_.Compile("app", ReadFile(SourcePath("tests/e2e/privacy/programs/secrets.c")));
  const std::string probe = fmt::format("unwindfs_test_{}:probed", getpid());
  const CommandResult recorded = box_.Run(fmt::format(
      "perf probe -x app '{0}=probed text:string' || exit; trap 'perf probe -qd {0}' EXIT; "
      "perf record --no-bpf-event -o source/raw.data --call-graph dwarf,32768 -m 512 -I "
      "-e cpu-clock/freq=999/ -e {0} -e syscalls:sys_enter_lseek "
      "--filter 'comm != \"FILTER-SECRET\"' "
      "-- env -i HOME=/ API_TOKEN=ENVIRONMENT-SECRET ./app ARGUMENT-SECRET",
      probe));
  REQUIRE(recorded.status == 0, "uprobes and tracepoints: " + recorded.err);
  const std::vector<std::string> secrets = {
      "STACK-SECRET", "REGISTER", "ENVIRONMENT-SECRET", "ARGUMENT-SECRET",
      "PROBE-SECRET", "TRACEPNT", "FILTER-SECRET",      "MAPPING-SECRET"};
  ExpectNothingLeaks(secrets);
  const nlohmann::json report =
      AuditRaw(secrets, {"stack", "registers", "arguments", "payloads", "data_mappings"});
  EXPECT_THAT(report["environment"].get<std::vector<std::string>>(),
              IsSupersetOf({"API_TOKEN", "HOME"}));

  // Field by field, the anonymous view shares no id and no address with the standard one.
  const ParsedView standard = ParseView(ReadFile(box_ / "standard/raw.data"));
  const ParsedView anonymous = ParseView(ReadFile(box_ / "anonymous/raw.data"));
  ASSERT_EQ(anonymous.samples.size(), standard.samples.size());
  std::set<uint64_t> addresses;
  for (size_t i = 0; i < standard.samples.size(); ++i) {
    const ViewSample& before = standard.samples[i];
    const ViewSample& after = anonymous.samples[i];
    EXPECT_NE(after.pid, before.pid);
    EXPECT_NE(after.tid, before.tid);
    EXPECT_LT(after.time_ns, before.time_ns);
    EXPECT_EQ(after.addr, 0);
    EXPECT_EQ(after.callchain.size(), before.callchain.size());
    addresses.insert(before.ip);
    addresses.insert(standard.user_chains[i].begin(), standard.user_chains[i].end());
  }
  for (const ViewMmap& mmap : standard.mmaps) {
    if (mmap.pid != perf::kNoPid && mmap.path != "[vsyscall]") addresses.insert(mmap.start);
  }
  for (const uint64_t address : addresses) {
    if (address >> 63 != 0) continue;  // A kernel that is not randomized may be where it was.
    EXPECT_EQ(FilesWith(Pack().U64(address).str(), "anonymous standard/anonymous"), "")
        << std::hex << address;
    EXPECT_EQ(FilesWith(fmt::format("{:x}", address), "anonymous"), "") << std::hex << address;
  }
  for (const ViewMmap& mmap : anonymous.mmaps) EXPECT_EQ(mmap.device | mmap.inode, 0);
  EXPECT_NE(anonymous.Text(perf::Feature::kHostname), standard.Text(perf::Feature::kHostname));
  box_.RunOrDie("rm anonymous/log");  // The log is the operator's, and names SOURCE.
  EXPECT_NE(FilesWith(box_.path(), "standard"), "");
  for (const std::string& directory :
       {box_.path(), std::string("/usr/lib"), std::string("/lib/x86")}) {
    EXPECT_EQ(FilesWith(directory, "anonymous standard/anonymous"), "") << directory;
  }
}

TEST_F(Secrets, InBytesThatNoFieldOwns) {
  const KnownBinary binary(box_ / "libknown.so");
  RecordingBuilder builder;
  binary.MapInto(builder.Comm("app"));
  SampleSpec sample = KnownBinary::Sample();
  sample.stale = "STALE-SECRET";
  builder.Sample(sample).Padding("PADDED!").Comm("").Comm("app").TextFeature(
      perf::Feature::kVersion, "6");
  builder.Padding("")
      .Record(perf::RecordType{200}, "RECORD-SECRET")
      .Record(perf::RecordType{50}, "KERNEL-SECRET");
  builder.RawFeature(perf::Feature{77}, "FEATURE-SECRET");
  WriteFile(box_ / "source/raw.data", builder.Build() + "TRAILING-SECRET");
  const std::vector<std::string> secrets = {"STALE-SECRET",  "PADDED",         "RECORD-SECRET",
                                            "KERNEL-SECRET", "FEATURE-SECRET", "TRAILING-SECRET"};
  ExpectNothingLeaks(secrets);
  AuditRaw(secrets, {"stack", "padding", "unknown_records", "unknown_features"});
}

TEST_F(Secrets, ThatTellWhoseMachineItWasAreInNoAnonymousFile) {
  REQUIRE_TOOL("babeltrace2");
  REQUIRE_TOOL("go");
  constexpr uint32_t kPid = 3'141'592;
  constexpr uint32_t kTid = 2'718'281;
  constexpr uint64_t kData = 0x7e57'da7a'1000;
  constexpr uint64_t kJit = 0x7e57'c0de'0000;
  constexpr uint64_t kUptimeNs = 8'675'309'000'000'000;
  const KnownBinary binary(box_ / "home/USER-SECRET/DIRECTORY-SECRET/libknown.so");
  RecordingBuilder builder;
  builder.Event({.sample_type = kDwarfLayout | perf::kSampleAddr | perf::kSamplePhysAddr |
                                perf::kSampleCgroup});
  builder
      .Event({.name = "context-switches",
              .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
              .sample_type =
                  kDwarfLayout | perf::kSampleAddr | perf::kSamplePhysAddr | perf::kSampleCgroup})
      .On(0);
  builder.At(kUptimeNs).KernelMmap().Task(kPid, kTid).Comm("app").Cgroup(9, "/CGROUP-SECRET");
  binary.MapInto(builder.Namespaces(4, 4'026'531'836));
  builder.Mmap("/home/USER-SECRET/input", kData, 0x1000, {.executable = false});
  builder.Mmap("/home/USER-SECRET/gone.so", kJit - 0x1000, 0x1000, {.inode = 987'654'321});
  builder.Mmap(fmt::format("/tmp/jitted-{}-1.so", kPid), kJit + 0x1000, 0x1000);
  builder.Mmap("//anon", kJit, 0x1000, {.pgoff = kJit});
  SampleSpec sample = KnownBinary::Sample();
  sample.addr = sample.phys_addr = kData + 8;
  sample.callchain = {perf::kContextKernel, kTestKernelBase + 0x12340};
  builder.Sample(sample);
  for (const uint64_t ip : {kJit - 8, kJit + 8, kJit + 0x1008, kJit + 0x9008})
    builder.Sample({.ip = ip});
  builder.On(1).Sample(sample).Switch(true).Switch(false).On(0);
  builder.Exit()
      .TextFeature(perf::Feature::kHostname, "HOST-SECRET")
      .Clock(1'700'000'000'000'000'000, kUptimeNs);
  WriteFile(box_ / "source/raw.data", builder.Build());

  for (const std::string policy : {"standard", "anonymous"}) {
    const Mount mount(box_ / "source", "policy=" + policy);
    CopyEverything(mount, policy);
    box_.RunOrDie(
        fmt::format("set -e; cd {}; babeltrace2 -f all ctf > ctf.txt; "
                    "go tool pprof -symbolize=none -raw profile.pb > pprof.txt; "
                    "perf report -D --header -i raw.data > dump.txt",
                    policy));
  }
  std::vector<std::string> secrets = {"HOST-SECRET",
                                      "USER-SECRET",
                                      "DIRECTORY-SECRET",
                                      "2023-11-14",
                                      "1700000000000",
                                      "CGROUP-SECRET",
                                      "987654321",
                                      "8675309",
                                      std::to_string(kPid),
                                      std::to_string(kTid),
                                      Pack().U32(kPid).str(),
                                      Pack().U32(kTid).str()};
  for (const uint64_t address : {KnownBinary::kBase, kData, kJit, kTestKernelBase}) {
    secrets.push_back(fmt::format("{:x}", address >> 20));
    secrets.push_back(Pack().U64(address).str().substr(2, 4));
  }
  for (const std::string& secret : secrets) {
    EXPECT_NE(FilesWith(secret, "standard"), "") << secret;
    EXPECT_EQ(FilesWith(secret, "anonymous standard/anonymous"), "") << secret;
  }
  EXPECT_THAT(ReadFile(box_ / "anonymous/stacks.folded"), HasSubstr("root;outer;middle;leaf"));
  EXPECT_THAT(ReadFile(box_ / "anonymous/events/wall/stacks.folded"), HasSubstr("[blocked]"));
  EXPECT_TRUE(ReadFile(box_ / "standard/anonymous.data") == ReadFile(box_ / "anonymous/raw.data"));
  EXPECT_EQ(box_.Run(UnwindfsPath() + " audit standard/raw.data --policy=anonymous").status, 1);
}

}  // namespace
}  // namespace unwindfs
