// The right binary or none, and what the user is told when it is none.

#include <nlohmann/json.hpp>

#include "tests/e2e/unwinding/known_graph.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

class Binaries : public KnownGraph {
 protected:
  // The same functions at the same addresses, with a frame of another size.
  void BuildOther(const std::string& name) const {
    std::string source(kPlainProgram);
    Build(name, source.replace(source.find("pad[40]"), 7, "pad[56]"));
  }
  std::string Record(const std::string& options, const std::string& command = "./app") const {
    return box_.Record("raw.data", command, kDwarfOptions + " " + options);
  }
  CommandResult Unwindfs(const std::string& arguments) const {
    return box_.Run(Quote(UnwindfsPath()) + " " + arguments);
  }

  // Every chain that gets to the program ends at its first frame there.
  void ExpectShortChains(const std::string& recording, BinaryStatus status) const {
    const ConvertedView view = ConvertPathOrDie(recording, {.search = {.owner_home = box_.path()}});
    const KnownProfile profile{.report = view.report};
    const profile::LibraryReport& app = profile.Library("/app");
    EXPECT_EQ(app.status, status);
    EXPECT_GE(app.stops[Stop::kNoBinary], 30);
    EXPECT_EQ(app.stops[Stop::kReachedRoot] + app.stops[Stop::kLeftCode], 0);
    const auto leaves = std::count_if(view.user_chains.begin(), view.user_chains.end(),
                                      [](const auto& chain) { return chain.size() == 1; });
    EXPECT_GE(leaves, app.stops[Stop::kNoBinary] * 8 / 10);
  }
};

TEST_F(Binaries, OneRebuiltAfterRecordingGivesShortChains) {
  for (const std::string options : {"-N", "-z", "-N --buildid-mmap", "-B"}) {
    SCOPED_TRACE(options);
    Build("app", kPlainProgram);
    const std::string recording = Record(options);
    EXPECT_TRUE(HaveChain(Convert(recording).In("leaf"), kPlainChain));
    BuildOther("app");
    ExpectShortChains(recording, BinaryStatus::kChanged);
    box_.RunOrDie("rm app");
    ExpectShortChains(recording, BinaryStatus::kMissing);
  }
}

TEST_F(Binaries, OneOverwrittenInPlaceWithItsOldMtimeGivesShortChains) {
  Build("app", kPlainProgram);
  BuildOther("other");
  const std::string recording = Record("-z");
  box_.RunOrDie("touch -r app other && cp -p other app");
  ExpectShortChains(recording, BinaryStatus::kChanged);
}

// perf's table then has the build id of the new file, and its cache the new file.
TEST_F(Binaries, OneReplacedDuringTheRecordingGivesShortChains) {
  for (const std::string replace : {"mv other app", "cp other app", "rm app; cp other app"}) {
    SCOPED_TRACE(replace);
    box_.RunOrDie("rm -rf app .debug");
    Build("app", kPlainProgram);
    BuildOther("other");
    const std::string recording = Record("", "sh -c './app; " + replace + "'");
    ExpectShortChains(recording, BinaryStatus::kChanged);
    const auto listed = ConvertPathOrDie(recording).build_ids;
    ASSERT_EQ(listed.count(box_ / "app"), 1);
    EXPECT_EQ(listed.find(box_ / "app")->second, std::string(40, 'f'));
  }
}

TEST_F(Binaries, OneMadeDuringTheRecordingIsUsed) {
  Build("model", kPlainProgram);
  for (const std::string options : {"", "-z"}) {
    box_.RunOrDie("rm -f app");
    EXPECT_TRUE(
        HaveChain(Convert(Record(options, "sh -c 'cp model app; ./app'")).In("leaf"), kPlainChain))
        << options;
  }
}

TEST_F(Binaries, RecordingItAgainDoesNotSpoilOneWithoutABuildId) {
  Build("app", kPlainProgram);
  const std::string recording = Record("-z");
  box_.Record("later.data", "./app");
  EXPECT_TRUE(HaveChain(Convert(recording).In("leaf"), kPlainChain));
}

TEST_F(Binaries, PerfsCacheOutlastsARebuild) {
  Build("app", kPlainProgram);
  const std::string recording = Record("");
  BuildOther("app");
  EXPECT_TRUE(HaveChain(Convert(recording).In("leaf"), kPlainChain));
}

TEST_F(Binaries, SymfsSuppliesOneThatCannotBeVerified) {
  Build("app", kPlainProgram);
  const std::string recording = Record("-z");
  box_.RunOrDie("mkdir -p symfs$PWD && cp app symfs$PWD && rm app");
  const KnownProfile profile = Convert(recording, {.symfs = {box_ / "symfs"}});
  EXPECT_EQ(profile.Library("/app").status, BinaryStatus::kUnverified);
  EXPECT_GE(profile.Library("/app").stops[Stop::kReachedRoot], 30);
}

TEST_F(Binaries, OneInARunningContainerIsFoundThroughItsRoot) {
  REQUIRE(Shell("unshare -m true").status == 0, "a mount namespace");
  Build("model", R"(
    FRAME void leaf(void) { Spin(); }
    int main(void) { puts("ready"); fflush(stdout); getchar(); REPEAT(leaf()); puts("done"); fflush(stdout); getchar(); })");
  // The program lives until this shell closes its input.
  const std::string report = box_.RunOrDie(
      "mkdir private; mkfifo in out; "
      "unshare -m sh -c 'mount -t tmpfs none private; cp model private/app; exec private/app' <in "
      ">out & "
      "exec 3>in 4<out; read -r <&4; perf record --no-bpf-event -N -o raw.data -p $! " +
      kDwarfOptions + " -- sh -c 'echo >&3; read -r line <&4' >&2; " + Quote(UnwindfsPath()) +
      " explain --json raw.data");
  EXPECT_GE(nlohmann::json::parse(report)["root_share"], 0.95) << report;
}

TEST_F(Binaries, DebuginfodSuppliesOneOnlyWhenAsked) {
  Build("app", kPlainProgram);
  Record("-N");
  // libdebuginfod takes a file: URL as it does any other.
  const std::string id = box_.RunOrDie("perf buildid-list -i app | tr -d '\\n'");
  box_.RunOrDie("mkdir -p server/buildid/" + id + " && mv app server/buildid/" + id +
                "/executable");
  const std::string explain =
      "DEBUGINFOD_URLS=file://$PWD/server " + Quote(UnwindfsPath()) + " explain --json raw.data";
  EXPECT_LT(nlohmann::json::parse(box_.RunOrDie(explain))["root_share"], 0.5);
  EXPECT_GT(nlohmann::json::parse(box_.RunOrDie(explain + " --debuginfod"))["root_share"], 0.9);
}

TEST_F(Binaries, AFifoInItsPlaceHangsNothing) {
  Build("app", kPlainProgram);
  const std::string recording = Record("-N");
  box_.RunOrDie("rm app && mkfifo app");
  ExpectShortChains(recording, BinaryStatus::kMissing);
}

TEST_F(Binaries, AMissedOneIsNamedAndCanBeSuppliedAfterForgetting) {
  Build("app", kPlainProgram);
  Record("-N");
  box_.RunOrDie("mv app kept");
  const std::string convert = "convert --cache cache raw.data -o view.data";
  EXPECT_THAT(Unwindfs(convert).err, HasSubstr(box_ / "app"));
  EXPECT_THAT(Unwindfs("explain raw.data").out,
              HasSubstr("of stacks stop in " + box_ / "app" + ", which is missing"));

  const auto has_callers = [&] {
    EXPECT_EQ(Unwindfs(convert).status, 0);
    return HaveChain(KnownProfile{.samples = box_.Script(box_ / "view.data")}.In("leaf"),
                     kPlainChain);
  };
  box_.RunOrDie("mv kept app");
  EXPECT_FALSE(has_callers());
  EXPECT_EQ(Unwindfs("cache forget --cache cache raw.data").status, 0);
  EXPECT_TRUE(has_callers());

  box_.RunOrDie("rm app");
  const CommandResult refusal = Unwindfs("cache forget --cache cache raw.data");
  EXPECT_EQ(refusal.status, 1);
  EXPECT_THAT(refusal.err, HasSubstr("--force"));
}

}  // namespace
}  // namespace unwindfs
