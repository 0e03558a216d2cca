#include "fs/cli/parse.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "fs/cli/option_values.h"
#include "fs/cli/options.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Result<cli::Invocation> ParseLine(const std::string& line) {
  std::istringstream words(line);
  const std::vector<std::string> arguments(std::istream_iterator<std::string>(words), {});
  return cli::ParseArguments(arguments);
}

TEST(Parse, TakesEachOptionOfAMountInBothForms) {
  const std::vector<std::string> options = {
      "cache=/c",       "cache-size=1.5M", "archive=/a",    "policy=anonymous", "keep-payload=x:y",
      "keep-payload=z", "callchains=user", "symfs=/s",      "buildid-dir=/b",   "debuginfod",
      "eager",          "size=exact",      "allow_other",   "readers=root",     "jobs=3",
      "threads=5",      "job-memory=1G",   "job-timeout=7", "foreground",       "symfs=/t",
      "buildid-dir=/d"};
  std::string dashed;
  std::string listed = " -o ro";
  for (const std::string& option : options) {
    dashed += " --" + option;
    listed += "," + option;
  }
  for (const std::string& line : {dashed + " /src /mnt", "/src /mnt" + listed}) {
    const Config config = OrDie(ParseLine(line)).config;
    EXPECT_THAT(
        (std::vector{config.source, config.mountpoint, config.cache_dir, config.archive_dir}),
        ElementsAre("/src", "/mnt", "/c", "/a"));
    EXPECT_THAT(config.job.symfs, ElementsAre("/s", "/t"));
    EXPECT_THAT(config.job.buildid_dirs, ElementsAre("/b", "/d"));
    EXPECT_TRUE(config.view ==
                (sanitize::ViewOptions{
                    sanitize::Policy::kAnonymous, sanitize::CallchainFilter::kUser, {"x:y", "z"}}));
    EXPECT_TRUE(config.job.debuginfod && config.eager && config.allow_other && config.foreground);
    EXPECT_EQ(config.size_mode, SizeMode::kExact);
    EXPECT_EQ(config.readers, 0);
    EXPECT_THAT((std::vector<uint64_t>{config.cache_bytes, config.jobs, config.job.threads,
                                       config.job.memory_bytes, config.job.timeout_seconds}),
                ElementsAre(3 << 19, 3, 5, 1 << 30, 7));
  }
}

TEST(Parse, TakesDurationsAsPeopleWriteThem) {
  const auto parse = [](const std::string& text) {
    return cli::ParseArguments(
        std::vector<std::string>{"/s", "/m", "--cache=/c", "--keep-missing=" + text});
  };
  for (const char* text : {"129600", "129600s", "2160m", "2160min", "36h", "36H", "36hrs", "1.5d",
                           "1d12h", " 1 day 12 hours "}) {
    EXPECT_EQ(OrDie(parse(text)).config.keep_missing, std::chrono::hours(36)) << text;
  }
  EXPECT_GT(OrDie(parse("99999999999w")).config.keep_missing, std::chrono::years(100));
  for (const char* text :
       {"d", "-1d", "5ms", "1M", "1month", "1h30", "1 2", "nan", "1,5d", "7d!"}) {
    EXPECT_THAT(parse(text).error().message, HasSubstr("expected a duration")) << text;
  }
  EXPECT_EQ(OrDie(ParseLine("/s /m --cache=/c")).config.keep_missing, std::chrono::days(7));
  EXPECT_THAT(ParseLine("/s /m -o show-archived").error().message, HasSubstr("needs archive="));
}

TEST(Parse, TakesWhatMountFuse3Passes) {
  const Config config =
      OrDie(ParseLine("/src /mnt -o rw,nofail,_netdev,x-systemd.requires=a,noatime,dev,suid "
                      "-ocache=/a\\,b,context=\"u:r:t:s0:c1,c2\""))
          .config;
  EXPECT_EQ(config.cache_dir, "/a,b");
  EXPECT_THAT(config.fuse_options, ElementsAre("noatime", "context=\"u:r:t:s0:c1,c2\""));
}

TEST(Parse, TheLastOfAnOptionWins) {
  const Config config =
      OrDie(ParseLine("/s /m --jobs 1 -o jobs=2,eager --jobs=3 --eager=no -o cache=/c")).config;
  EXPECT_EQ(config.jobs, 3);
  EXPECT_FALSE(config.eager);
}

TEST(Parse, TakesDashesAndOddNames) {
  const cli::Invocation piped = OrDie(ParseLine("convert - -o - --format folded --event e"));
  EXPECT_THAT(piped.operands, ElementsAre("-"));
  EXPECT_EQ(piped.output, "-");
  EXPECT_EQ(piped.format, "folded");
  EXPECT_EQ(piped.config.cache_dir, "");
  EXPECT_THAT(OrDie(ParseLine("warm --cache /c [a,b] -- -x --json")).operands,
              ElementsAre("[a,b]", "-x", "--json"));
  EXPECT_EQ(OrDie(ParseLine("convert a -o [b,c]")).output, "[b,c]");
}

TEST(Parse, FindsTheDefaultCache) {
  const auto cache = [] { return OrDie(ParseLine("cache list")).config.cache_dir; };
  unsetenv("STATE_DIRECTORY");
  setenv("XDG_STATE_HOME", "relative", 1);
  setenv("HOME", "/home/u", 1);
  EXPECT_EQ(cache(), "/home/u/.local/state/unwindfs");
  setenv("XDG_STATE_HOME", "/state", 1);
  EXPECT_EQ(cache(), "/state/unwindfs");
  setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b", 1);
  EXPECT_EQ(cache(), "/var/lib/a");
  EXPECT_EQ(OrDie(cli::ParsePath("~/c/")), "/home/u/c");
  EXPECT_EQ(OrDie(cli::ParsePath("c")), std::filesystem::current_path() / "c");
}

TEST(Parse, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "too few arguments"},
      {"/s /m /x", "unexpected argument '/x'"},
      {"/s /m -o polcy=anonymous", "did you mean 'policy'?"},
      {"/s /m --allow-other", "did you mean '--allow_other'?"},
      {"/s /m -o policy=anonymus", "did you mean 'anonymous'?"},
      {"/s /m -o cache", "cache=DIR"},
      {"/s /m --cache= x", "needs a value"},
      {"/s /m --cache", "--cache needs a value"},
      {"/s /m -o jobs=0", "from 1 to 256"},
      {"/s /m -o eager=maybe", "yes or no"},
      {"/s /m -o allow_other,readers=no-such-group", "no such group"},
      {"/s /m -o readers=root", "needs allow_other"},
      {"/s /m -o json", "not an option of a mount"},
      {"convrt a -o b", "did you mean 'convert'?"},
      {"flamegraph a.data -o a.svg", "unknown command: 'flamegraph'"},
      {"report /etc/passwd", "unknown command: 'report'"},
      {"diff a b", "unknown command: 'diff'"},
      {"version", "unknown command: 'version'"},
      {"mount /s /m", "give no command"},
      {"--cache /c warm a", "before the options"},
      {"convert a", "needs -o OUTPUT"},
      {"convert a -o b --eager", "not an option of `convert`"},
      {"convert a -o b --format svg", "expected perf|pprof"},
      {"convert a -o b.svg --shares", "needs --base"},
      {"convert a -o - --format ctf", "is a directory"},
      {"cache", "list|verify|prune|forget"},
      {"cache verfy", "did you mean 'verify'?"},
      {"cache forget", "too few arguments"}};
  for (const auto& [line, advice] : mistakes) {
    const Result<cli::Invocation> parsed = ParseLine(line);
    EXPECT_THAT(parsed ? "accepted" : parsed.error().message, HasSubstr(advice)) << line;
  }
}

TEST(Parse, ReadsSizes) {
  EXPECT_EQ(OrDie(cli::ParseSize("0")), 0);
  EXPECT_EQ(OrDie(cli::ParseSize("12B")), 12);
  EXPECT_EQ(OrDie(cli::ParseSize("2k")), 2048);
  EXPECT_EQ(OrDie(cli::ParseSize("10GiB")), uint64_t{10} << 30);
  for (const char* bad : {"", "G", "-1", "1X", "1GG", "nan", "inf", "1e3", "99999999T"}) {
    EXPECT_FALSE(cli::ParseSize(bad)) << bad;
  }
}

std::string HelpOf(const std::string& line) { return cli::HelpText(OrDie(ParseLine(line))); }

TEST(Help, FitsOneScreenAndLeadsToEachCommand) {
  const std::string text = HelpOf("--help");
  EXPECT_LT(std::ranges::count(text, '\n'), 24);  // The prompt takes a line too.
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 80) << line;
  for (const cli::CommandInfo& info : cli::AllCommands()) {
    EXPECT_THAT(text, HasSubstr(fmt::format("\n  {} ", info.name)));
  }
  EXPECT_THAT(text, HasSubstr("`unwindfs COMMAND --help`, or `unwindfs help mount`"));
  EXPECT_THAT(text, HasSubstr("To send a profile to someone, use `unwindfs share`"));
  for (const char* line : {"-h", "help", "cache --help", "shear --help"}) {
    EXPECT_EQ(HelpOf(line), text) << line;
  }
  for (const char* line : {"help mount", "mount --help", "raw views --help"}) {
    EXPECT_THAT(HelpOf(line), HasSubstr("--eager")) << line;
  }
}

TEST(Help, ListsEachOptionUnderItsCommandsInEightyColumns) {
  for (const cli::CommandInfo& info : cli::AllCommands()) {
    EXPECT_EQ(OrDie(ParseLine(std::string(info.name) + " --bad --help")).command, info.command);
    const std::string text =
        HelpOf(fmt::format("help {}", info.name.empty() ? "mount" : info.name));
    for (const cli::OptionInfo& option : cli::AllOptions()) {
      const std::string word = fmt::format("--{}{}", option.name, option.value.empty() ? " " : "=");
      EXPECT_EQ(text.find(word, text.find("\nOptions")) != std::string::npos,
                option.AppliesTo(info.command))
          << info.name << word;
    }
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 80) << line;
  }
}

}  // namespace
}  // namespace unwindfs
