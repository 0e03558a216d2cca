#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/perf_tools.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

class ConvertCommand : public testing::Test {
 protected:
  ConvertCommand() {
    builder_.Comm("app").Mmap("//anon", 0x1000, 0x2000);
    for (int i = 0; i < 500; ++i) builder_.Sample({.ip = 0x1100, .stack = {1, 2}});
    WriteFile(box_ / "in/a.data", builder_.Build());
    WriteFile(box_ / "in/pipe.data", builder_.Build({.pipe = true}));
    WriteFile(box_ / "in/cut.data", builder_.Build().substr(0, 100'000));
    std::filesystem::create_directory(box_ / "out");
  }

  // $U is the program.
  CommandResult Run(const std::string& script) const {
    return box_.Run("U=" + Quote(UnwindfsPath()) + "; " + script);
  }
  std::string Output(const std::string& script) const {
    const CommandResult result = Run(script);
    EXPECT_EQ(result.status, 0) << script << "\n" << result.err;
    return result.out;
  }
  void ExpectFailure(const std::string& script, const std::string& message, int status = 1) const {
    const CommandResult result = Run(script);
    EXPECT_EQ(result.status, status) << script;
    EXPECT_THAT(result.err, HasSubstr(message)) << script;
    EXPECT_EQ(result.out, "") << script;
    EXPECT_EQ(Output("ls -A out"), "") << script;
  }

  // Starts a conversion that waits for more input, as $parent with its confined $worker.
  static constexpr const char* kWaitingWorker = R"(
      mkfifo fifo; $U convert - -o out/v <fifo 7</dev/null & parent=$!; exec 8>fifo
      filters() { awk '/^Seccomp_filters/ {print $2}' /proc/$1/status; }
      until read -r worker </proc/$parent/task/$parent/children; [ -n "$worker" ] &&
            (($(filters $worker) > $(filters $$)))
      do sleep 0.01; done
  )";

  PerfSandbox box_;
  RecordingBuilder builder_;
};

TEST_F(ConvertCommand, WritesOnlyItsOutputAndSaysNothing) {
  const CommandResult result = Run("umask 027; $U convert in/a.data -o out/v");
  EXPECT_EQ(result.out + result.err, "");
  EXPECT_EQ(ParseView(ReadFile(box_ / "out/v")).samples.size(), 500);
  EXPECT_EQ(Output("ls -A . out; stat -c %a out/v"), ".:\nin\nout\n\nout:\nv\n640\n");
}

TEST_F(ConvertCommand, ReadsStdinAndWritesPipeModeToStdout) {
  for (const char* script : {"cat in/pipe.data | $U convert - -o - --cache c | cat",
                             "$U convert - -o - --cache c <in/a.data | cat",
                             "$U convert <(cat in/pipe.data) -o >(cat) | cat"}) {
    const ParsedView view = ParseView(Output(script));
    EXPECT_TRUE(view.is_pipe) << script;
    EXPECT_EQ(view.samples.size(), 500) << script;
  }
  EXPECT_EQ(Output("$U convert in/a.data -o - >redirected; $U convert in/a.data -o named; cmp "
                   "redirected named"),
            "");
  EXPECT_EQ(Output("$U convert in/a.data -o /dev/null; stat -c %F /dev/null"),
            "character special file\n");
}

TEST_F(ConvertCommand, WritesEachFormatTheSameWithAndWithoutACache) {
  for (const char* format : {"perf", "pprof", "folded", "flamegraph", "script", "ctf", "symbols",
                             "firefox", "cpu-pprof", "html"}) {
    Output(fmt::format(R"(set -e; c="$U convert in/a.data --format {0}"
                          $c -o {0}; $c -o {0}.cold --cache c; $c -o {0}.warm --cache c
                          test -s {0}; diff -r {0} {0}.cold; diff -r {0} {0}.warm)",
                       format));
  }
  EXPECT_THAT(ReadFile(box_ / "folded"),
              testing::AllOf(testing::StartsWith("app;"), testing::EndsWith(" 500\n")));
  EXPECT_THAT(ReadFile(box_ / "ctf/metadata"), HasSubstr("CTF 1.8"));
  ExpectFailure("$U convert in/a.data --format ctf -o ctf", "not an empty directory");
  ExpectFailure("$U convert in/a.data --format folded --event nope -o out/v", "nope");
}

TEST_F(ConvertCommand, LeavesNoPartialOutput) {
  for (const char* to : {"out/v", "-", "out/v --cache c", "out/t --format ctf"}) {
    ExpectFailure(fmt::format("$U convert in/cut.data -o {}", to), "in/cut.data: ");
  }
  ExpectFailure("head -c 100 in/pipe.data | $U convert - -o out/v", "stdin: ");
  ExpectFailure("ulimit -f 8; $U convert in/a.data -o out/v", "File too large");
  EXPECT_EQ(Output("echo old >v; ! $U convert in/cut.data -o v && cat v"), "old\n");
}

TEST_F(ConvertCommand, ReplacesAFileThroughALinkAndKeepsItsMode) {
  EXPECT_EQ(Output("echo old >out/v; chmod 600 out/v; ln -s v out/link; "
                   "$U convert in/a.data -o out/link; stat -c '%a %F' out/*; ls -A out"),
            "777 symbolic link\n600 regular file\nlink\nv\n");
  EXPECT_EQ(ParseView(ReadFile(box_ / "out/v")).samples.size(), 500);
}

TEST_F(ConvertCommand, NeverOverwritesItsInput) {
  builder_.Part(1).Sample({}).WriteDirectory(box_ / "in/dir");
  Output("ln in/a.data hard; ln -s in/a.data soft; cp -r in before");
  for (const char* arguments :
       {"in/a.data -o in/a.data", "in/a.data -o hard", "in/a.data -o soft", "- -o hard <soft",
        "in/a.data -o - >>hard", "in/dir -o in/dir/data", "in/dir -o in/dir/data.0"}) {
    ExpectFailure(fmt::format("$U convert {}", arguments), "never overwritten");
  }
  Output("diff -r in before");
}

TEST_F(ConvertCommand, NamesTheUsualMistakes) {
  ExpectFailure("$U convert nope -o out/v", "nope: No such file");
  ExpectFailure("$U convert in/a.data -o nope/v", "nope/v: cannot create it");
  ExpectFailure("$U convert in/a.data -o out", "is a directory");
  ExpectFailure("$U convert in/a.data -o /dev/full", "No space left");
  ExpectFailure("$U convert in/a.data -o - >&-", "stdout");
  ExpectFailure("$U convert in/a.data -o out/v --cache in/a.data", "not a directory");
  ExpectFailure("$U convert in/a.data -o out/v --polcy=anonymous", "'--policy'?", 2);
  ExpectFailure("$U", "--help", 2);
  EXPECT_EQ(Output("$U --version"), "unwindfs " UNWINDFS_VERSION "\n");
}

TEST_F(ConvertCommand, ExplainAndAuditReportOnStdout) {
  EXPECT_THAT(Output("$U explain in/a.data"), HasSubstr("500 samples"));
  EXPECT_THAT(Output("$U explain in/a.data --json"), HasSubstr("\"samples\": 500"));
  EXPECT_THAT(Output("! $U explain in/cut.data --json"), HasSubstr("\"error\""));
  EXPECT_EQ(Run("$U audit in/a.data").status, 1);
  EXPECT_THAT(Output("$U convert in/a.data -o - | $U audit - --json"), HasSubstr("500"));
}

TEST_F(ConvertCommand, ShowsProgressOnATerminalAndNoBinaryData) {
  REQUIRE_TOOL("script");
  const auto on_terminal = [this](const std::string& arguments) {
    return Run(fmt::format("TERM=xterm script -qec \"$U {}\" /dev/null", arguments)).out;
  };
  EXPECT_THAT(
      on_terminal("convert in/a.data -o v"),
      testing::AllOf(HasSubstr("% of "), HasSubstr("% named"), HasSubstr("wrote v: 500 samples")));
  EXPECT_THAT(on_terminal("warm in/a.data --cache c"), HasSubstr("####] 100% of "));
  EXPECT_EQ(on_terminal("convert -q in/a.data -o v"), "");
  EXPECT_THAT(on_terminal("convert in/a.data -o -"), HasSubstr("is a terminal"));
}

TEST_F(ConvertCommand, SaysHowManySamplesPerfLost) {
  REQUIRE_TOOL("script");
  WriteFile(box_ / "lossy.data", builder_.Lost(125).Build());
  const auto warning = HasSubstr("perf lost 125 of 625 samples (20%): record with a larger -m");
  EXPECT_THAT(Run("$U convert lossy.data -o v").err, warning);
  EXPECT_THAT(Output("$U explain lossy.data"), warning);
  for (const char* pass : {"made", "cached"}) {
    EXPECT_THAT(Output("TERM=xterm script -qec \"$U convert lossy.data -o v --cache c\" /dev/null"),
                HasSubstr("wrote v: 500 samples (125 more were lost)"))
        << pass;
  }
  for (const char* query : {"--from +0", "--format folded --from +0", "--format pprof --from +0"}) {
    EXPECT_THAT(
        Output(fmt::format("TERM=xterm script -qec \"$U convert lossy.data -o v {}\" /dev/null",
                           query)),
        HasSubstr("wrote v: 500 samples of 1 profile (in all, perf lost 125 of 625 samples"))
        << query;
  }
}

TEST_F(ConvertCommand, GivesTheJournalItsPriorities) {
  EXPECT_THAT(
      Output(": >log; ! JOURNAL_STREAM=$(stat -c %d:%i log) $U explain nope 2>log; cat log"),
      testing::StartsWith("<3>"));
  EXPECT_THAT(Run("JOURNAL_STREAM=1:2 $U explain $'new\\nline'").err,
              testing::AllOf(testing::StartsWith("unwindfs: "), HasSubstr("new?line")));
}

TEST_F(ConvertCommand, TheWorkerHoldsOnlyItsOwnFilesAndHasLimits) {
  REQUIRE(geteuid() == 0, "root");
  const std::string facts = Output(kWaitingWorker + std::string(R"(
      cat /proc/$worker/{comm,status,limits}; readlink /proc/$worker/fd/*; kill $parent)"));
  EXPECT_THAT(facts, HasSubstr("unwindfs-worker"));
  EXPECT_THAT(facts, HasSubstr("NoNewPrivs:\t1"));
  EXPECT_THAT(facts, HasSubstr("CapPrm:\t0000000400000004"));  // SYSLOG and DAC_READ_SEARCH.
  EXPECT_THAT(facts, testing::ContainsRegex("core file size +0 +0"));
  EXPECT_THAT(facts, testing::ContainsRegex("data size +8589934592 +8589934592"));
  EXPECT_THAT(facts, testing::Not(HasSubstr("/dev/null")));
}

TEST_F(ConvertCommand, TheWorkerDiesWithItsParent) {
  EXPECT_EQ(Output(kWaitingWorker + std::string(R"(
      kill -KILL $parent
      while grep -qs '^State:.[RS]' /proc/$worker/status; do sleep 0.01; done; ls -A out)")),
            "");
}

TEST_F(ConvertCommand, AKilledWorkerIsAnError) {
  ExpectFailure(kWaitingWorker + std::string("kill -KILL $worker; wait $parent"),
                "killed by signal 9");
}

TEST_F(ConvertCommand, NamesTheMemoryLimit) {
  ExpectFailure("$U convert in/a.data -o out/v --job-memory=1K", "job-memory");
}

}  // namespace
}  // namespace unwindfs
