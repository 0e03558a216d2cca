// A profile, or a pack, gives what its recording gave, with nothing else at hand.
#include <nlohmann/json.hpp>

#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/built_profile.h"
#include "tests/support/mount.h"
#include "tests/support/trailer_parts.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class KeptProfile : public Exports {
 protected:
  void SetUp() override {
    REQUIRE_PERF();
    REQUIRE_TOOL("zstd");
    RecordSpinner();
  }

  CommandResult Unwindfs(const std::string& arguments) {
    return Run(Quote(UnwindfsPath()) + " " + arguments);
  }
  std::string Folded(const std::string& input) {
    return RunOrDie(Quote(UnwindfsPath()) + " convert --format folded -o - " + input);
  }
  void Keep(const std::string& view, const std::string& options = "") {
    Export("perf", view, options);
  }
  // As release 1.0 stored it: a view with no trailer, and a bundle.
  void KeepInTwoFiles(const std::string& view, const std::string& options = "") {
    WriteFile(*this / view, TrailerParts::Of(ReadFile(*this / Export("perf", view, options))).view);
    Export("symbols", view + ".symbols.tar.zst", options);
  }
  nlohmann::json Findings(const std::string& arguments, int status) {
    const CommandResult audit = Unwindfs("audit --json " + arguments);
    EXPECT_EQ(audit.status, status) << arguments << "\n" << audit.out << audit.err;
    return nlohmann::json::parse(audit.out)["findings"];
  }
};

TEST_F(KeptProfile, GivesEveryExportFromAnArchiveAndAPackToAUserWithNothingElse) {
  REQUIRE_FUSE();
  REQUIRE(geteuid() == 0, "root, to become another user");
  RunOrDie("mkdir source; mv raw.data source; cp " + Quote(UnwindfsPath()) + " program");
  for (const std::string policy : {"standard", "anonymous"}) {
    const Mount mount(*this / "source",
                      fmt::format("policy={},eager,archive={}", policy, *this / policy));
    ASSERT_TRUE(Eventually([&] { return Run(fmt::format("ls {}/raw.data", policy)).status == 0; }));
    RunOrDie(fmt::format("cp -r {0}/.views/raw.data {1}.before; cp {0}/raw.data {1}.before/view",
                         Quote(mount.path()), policy));
  }
  RunOrDie("rm -rf source spinner .debug; mkdir after; chmod -R a+rX .; chown nobody after");
  for (const std::string policy : {"standard", "anonymous"}) {
    for (const std::string& input :
         {policy + "/raw.data", policy + ".before/view", policy + ".before/pack.tar.zst"}) {
      const CommandResult same = Run(fmt::format(
          R"(set -e; as() {{ setpriv --reuid=nobody --regid=nogroup --clear-groups ./program "$@"; }}
             for pair in perf:view {2}; do
               rm -rf after/*; as convert {0} --format ${{pair%:*}} -o after/out
               diff -rq after/out {1}.before/${{pair#*:}}
             done
             as explain --json {0} | diff - {1}.before/report.json)",
          input, policy,
          "pprof:profile.pb.gz folded:stacks.folded flamegraph:flamegraph.svg script:script.txt "
          "firefox:firefox.json.gz cpu-pprof:cpu.pprof ctf:ctf symbols:symbols.tar.zst "
          "pack:pack.tar.zst rows:rows.ndjson.gz html:report.html"));
      EXPECT_EQ(same.status, 0) << input << "\n" << same.out << same.err;
    }
    const Mount archive(*this / policy);
    const CommandResult same = Run(fmt::format(
        "diff -rq -x view -x user.data -x kernel.data -x 'anonymous*' {}/.views/raw.data {}.before",
        Quote(archive.path()), policy));
    EXPECT_EQ(same.status, 0) << same.out << same.err;
    EXPECT_THAT(ReadFile(*this / (policy + ".before/stacks.folded")), HasSubstr("::Middle;"));
  }
}

TEST_F(KeptProfile, BecomesAnonymousWithItsNames) {
  Keep("view");
  const std::string folded = Folded("raw.data --policy=anonymous");
  const nlohmann::json report =
      nlohmann::json::parse(Unwindfs("explain --json raw.data --policy=anonymous").out);
  RunOrDie("rm spinner raw.data");
  ASSERT_EQ(Unwindfs("convert view --policy=anonymous --format=pack -o pack").status, 0);
  EXPECT_EQ(Folded("pack"), folded);
  Findings("pack --policy=anonymous", 0);
  const nlohmann::json kept = nlohmann::json::parse(Unwindfs("explain --json pack").out);
  for (const char* key : {"policy", "samples", "stops", "root_share", "libraries"}) {
    EXPECT_EQ(kept[key], report[key]) << key;
  }
}

TEST_F(KeptProfile, IsFoundInAMountAndInAnUnpackedPack) {
  REQUIRE_FUSE();
  RunOrDie("mkdir -p source/web; cp raw.data source/web");
  const Mount mount(*this / "source");
  const std::string views = mount / ".views/web/raw.data/";
  const std::string folded = ReadFile(views + "stacks.folded");
  const std::string anonymous = ReadFile(views + "anonymous/stacks.folded");
  RunOrDie("rm spinner; tar xf " + views + "pack.tar.zst");
  EXPECT_THAT(folded, HasSubstr("::Middle;"));
  EXPECT_EQ(RunOrDie("ls profile"),
            "README.txt\nflamegraph.svg\nperf.data\nreport.html\nreport.json\nsymbols\n");
  for (const std::string& input :
       {mount / "web/raw.data", *this / "profile/perf.data", *this / "profile"}) {
    EXPECT_EQ(Folded(input), folded) << input;
  }
  EXPECT_EQ(Folded(views + "anonymous.data"), anonymous);
  EXPECT_EQ(Folded(views + "anonymous/perf.data"), anonymous);
  EXPECT_THAT(RunOrDie("cd profile; $(grep -m1 'perf --buildid-dir' README.txt) --stdio"),
              HasSubstr("Spinner<int>::Outer"));
}

TEST_F(KeptProfile, InAnUnpackedPackHidesNoOtherProfileOfItsDirectory) {
  RunOrDie("tar xf " + Export("pack", "pack.tar.zst"));
  const std::string unwindfs = Quote(UnwindfsPath());
  EXPECT_EQ(Run(unwindfs + " audit profile").status, 0);
  RunOrDie("mkdir profile/later");
  WriteFile(*this / "profile/later/other.data", JitRecording(3).Build());
  EXPECT_THAT(RunOrDie(unwindfs + " top profile --by recording"),
              testing::AllOf(HasSubstr("perf.data"), HasSubstr("other.data")));
  EXPECT_NE(Run(unwindfs + " audit profile").status, 0);
}

TEST_F(KeptProfile, SaysThatItLooksForNoBinaries) {
  Keep("view");
  Export("pack", "pack");
  for (const std::string command : {"top", "explain", "convert -o out.folded"}) {
    const std::string warning = "it has its own names";
    EXPECT_THAT(Unwindfs(command + " view --symfs .").err, HasSubstr("view: " + warning));
    EXPECT_THAT(Unwindfs(command + " pack --buildid-dir .").err, HasSubstr("pack: " + warning));
    EXPECT_THAT(Unwindfs(command + " view").err, Not(HasSubstr(warning)));
    EXPECT_THAT(Unwindfs(command + " raw.data --symfs .").err, Not(HasSubstr(warning)));
  }
}

TEST_F(KeptProfile, OfASelectionExplainsItsOwnChains) {
  Export("pack", "all", "--comm spinner");
  EXPECT_THAT(Unwindfs("explain all").out, HasSubstr("reached a root"));
  Export("pack", "pack", "--from +10ms");
  EXPECT_THAT(Unwindfs("explain pack").out,
              testing::AllOf(HasSubstr("a selection from"), HasSubstr("reached a root")));
}

TEST_F(KeptProfile, GivesTheFunctionsOfABundleOfVersionOne) {
  for (const std::string policy : {"standard", "anonymous"}) {
    Keep(policy + ".new", "--policy=" + policy);
    KeepInTwoFiles(policy, "--policy=" + policy);
    RunOrDie(fmt::format("mv {0}.symbols.tar.zst {0}.1.tar.zst", policy));
  }
  RunOrDie("rm spinner");
  const auto physical_frames = [this](const std::string& input) {
    return RunOrDie(fmt::format("{} convert --format script -o - {} | grep -v '(inlined)$'",
                                Quote(UnwindfsPath()), input));
  };
  for (const std::string policy : {"standard", "anonymous"}) {
    const std::string old = physical_frames(fmt::format("{0} --symbols {0}.1.tar.zst", policy));
    EXPECT_THAT(old, HasSubstr("Spinner<int>::Outer"));
    EXPECT_TRUE(old == physical_frames(policy + ".new"));
  }
  ASSERT_EQ(
      Unwindfs("convert anonymous --symbols anonymous.1.tar.zst --format pack -o pack").status, 0);
  Findings("pack --policy=anonymous", 0);
  EXPECT_THAT(Unwindfs("convert anonymous --symbols standard.1.tar.zst --format folded -o -").err,
              HasSubstr("another view"));
}

TEST_F(KeptProfile, RefusesADamagedOrForeignBundleByName) {
  KeepInTwoFiles("view");
  Export("symbols", "other.tar.zst", "--policy=anonymous");
  RunOrDie("head -c 300 view.symbols.tar.zst > short.tar.zst; echo text > text.tar.zst");
  for (const auto& [name, cause] : {std::pair("other.tar.zst", "another view"),
                                    {"short.tar.zst", "damaged"},
                                    {"text.tar.zst", "not a bundle"},
                                    {"absent.tar.zst", "No such file"}}) {
    const CommandResult refused =
        Unwindfs(fmt::format("convert view --symbols {} --format folded -o out", name));
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, AllOf(HasSubstr(name), HasSubstr(cause)));
    EXPECT_NE(Run("test -e out").status, 0);
  }
  RunOrDie("cp other.tar.zst view.symbols.tar.zst; cp other.tar.zst raw.data.symbols.tar.zst");
  EXPECT_THAT(Unwindfs("explain view").err, HasSubstr("bundle view.symbols.tar.zst: it belongs"));
  EXPECT_EQ(Unwindfs("convert view -o copy").status, 0);
  EXPECT_THAT(Folded("raw.data"), HasSubstr("::Middle;"));
  EXPECT_THAT(Unwindfs("explain other.tar.zst").err, HasSubstr("this is a bundle"));
}

TEST_F(KeptProfile, FailsTheAuditWhenAnAnonymousViewGoesWithAStandardBundle) {
  RunOrDie("mkdir send");
  Export("perf", "send/anonymous.data", "--policy=anonymous");
  Export("symbols", "send/symbols.tar.zst");
  RunOrDie("tar caf send.tar.zst --numeric-owner send");
  Findings("send/anonymous.data --policy=anonymous", 0);
  EXPECT_THAT(Unwindfs("audit send/anonymous.data").err,
              HasSubstr("send/symbols.tar.zst was not audited"));
  Findings("send/symbols.tar.zst", 0);
  EXPECT_EQ(Findings("send/symbols.tar.zst --policy=anonymous", 1)["code_addresses"]["forbidden"],
            true);
  for (const std::string mistake :
       {"send", "send.tar.zst", "send/anonymous.data --symbols send/symbols.tar.zst"}) {
    const nlohmann::json findings = Findings(mistake + " --policy=anonymous", 1);
    for (const char* kind : {"foreign_bundle", "code_addresses"}) {
      EXPECT_TRUE(findings.contains(kind)) << mistake << " " << kind;
    }
  }
  Export("symbols", "send/symbols.tar.zst", "--policy=anonymous");
  Findings("send --policy=anonymous", 0);
  RunOrDie("mv send/anonymous.data send/perf.data; rm spinner");
  EXPECT_THAT(Folded("send/perf.data"), HasSubstr("::Middle;"));
}

TEST_F(KeptProfile, FailsTheAuditWhenAPackHoldsWhatItsViewDoesNotGive) {
  Export("pack", "pack", "--policy=anonymous");
  Findings("pack --policy=anonymous", 0);
  RunOrDie("tar xf pack; mkdir send; cp pack send/bug.tar.zst");
  Findings("send --policy=anonymous", 0);
  Findings("profile --policy=anonymous", 0);
  Export("html", "profile/report.html");
  EXPECT_EQ(Findings("profile --policy=anonymous", 1)["other_files"]["count"], 1);
  Export("flamegraph", "profile/flamegraph.svg");
  RunOrDie("cp spinner profile; echo /home/ann >> profile/report.json");
  EXPECT_GE(Findings("profile --policy=anonymous", 1)["other_files"]["count"], 3);

  // A pack is not trusted to hold a view.
  RunOrDie("cp raw.data profile/perf.data; tar caf raw.tar.zst profile");
  EXPECT_EQ(Findings("raw.tar.zst", 1)["stack"]["forbidden"], true);
  EXPECT_THAT(Unwindfs("convert raw.tar.zst -o out").err, HasSubstr("is not a profile"));
}

TEST_F(KeptProfile, IsNeverUnpackedOntoADisk) {
  REQUIRE_TOOL("strace");
  Export("pack", "pack");
  const std::string calls =
      RunOrDie(fmt::format("strace -f -e trace=%file -o calls {} convert pack --format folded -o - "
                           ">/dev/null; cat calls",
                           Quote(UnwindfsPath())));
  EXPECT_THAT(calls, AllOf(HasSubstr("\"pack\""), Not(HasSubstr("O_CREAT")),
                           Not(HasSubstr("O_TMPFILE")), Not(HasSubstr("mkdir"))));
}

}  // namespace
}  // namespace unwindfs
