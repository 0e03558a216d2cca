// --help is the source of truth. The man page and both completions have to agree with it.
#include <gmock/gmock.h>

#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

using Words = std::set<std::string>;
// From what has been typed to what a tab should offer.
using Offers = std::map<std::string, Words>;

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Words WordsOf(const std::string& text, char separator) {
  const std::vector<std::string> parts = Split(text, separator);
  return {parts.begin(), parts.end()};
}

// The lines that a filter leaves of a command's output.
Words Lines(const std::string& command, const std::string& filter) {
  return WordsOf(ShellOrDie(command + " | " + filter), '\n');
}

std::string Help(const std::string& command) {
  return Quote(UnwindfsPath()) + " " + command + " --help";
}

std::string ManPage() {
  return "LC_ALL=C MANWIDTH=200 man -l " + Quote(SourcePath("docs/unwindfs.1"));
}

// Such as "convert" and "cache list".
Words Commands() { return Lines(Help(""), R"(sed -nE 's/^  ([a-z]+( [a-z]+)?)  .*/\1/p')"); }

// Such as "-q, --quiet" and "--cache=DIR". The mount's command is empty.
Words OptionsOf(const std::string& command) {
  return Lines(Help(command.empty() ? "mount" : command),
               R"(sed -nE 's/^(  | {6})((-., )?--[^ ]+).*/\2/p')");
}

std::string LongName(const std::string& option) {
  const size_t start = option.find("--");
  return option.substr(start, option.find('=') - start);
}

// The formats, which --help lists only in prose, come from the complaint about a wrong one.
std::string ValueOf(const std::string& option) {
  if (LongName(option) == "--format") {
    return *Lines("{ " + Quote(UnwindfsPath()) + " convert --format=? 2>&1 || true; }",
                  R"(grep -oE '[a-z][a-z-]*(\|[a-z-]+)+')")
                .begin();
  }
  const size_t equals = option.find('=');
  return equals == std::string::npos ? "" : option.substr(equals + 1);
}

Offers ExpectedOffers() {
  Offers offers;
  Words commands = Commands();
  for (const std::string& command : commands) {
    const std::vector<std::string> words = Split(command, ' ');
    offers[""].insert(words[0]);
    if (words.size() > 1) offers[words[0] + " "].insert(words[1]);
  }
  commands.insert("");
  for (const std::string& command : commands) {
    const std::string typed = command.empty() ? "a b " : command + " ";
    for (const std::string& option : OptionsOf(command)) {
      offers[typed + "--"].insert(LongName(option));
      const std::string value = ValueOf(option);
      if (value.find('|') == std::string::npos) continue;
      offers[typed + LongName(option) + "="] = WordsOf(value, '|');
      offers[typed + LongName(option) + " "] = WordsOf(value, '|');
    }
  }
  offers["a b -o eager,policy="] = offers.at("a b --policy=");
  return offers;
}

// `completer` takes command lines as its arguments, and prints a line of offers for each.
void ExpectOffersOfHelp(const std::string& completer) {
  const Offers expected = ExpectedOffers();
  const TempDir no_files;
  std::string command = "cd " + Quote(no_files.path()) + " && timeout 120 " + completer;
  for (const auto& entry : expected) command += " " + Quote("unwindfs " + entry.first);
  const std::vector<std::string> lines = Split(ShellOrDie(command + " | tr -d ="), '\n');

  ASSERT_EQ(lines.size(), expected.size());
  auto line = lines.begin();
  for (const auto& [typed, words] : expected) {
    EXPECT_EQ(WordsOf(*line++, ' '), words) << "after: unwindfs " << typed;
  }
}

TEST(Manual, HelpIsUnderstoodByTheseTests) {
  EXPECT_THAT(Commands(), IsSupersetOf({"convert", "cache forget"}));
  EXPECT_THAT(OptionsOf(""), IsSupersetOf({"-f, --foreground", "--policy=standard|anonymous"}));
  EXPECT_THAT(ExpectedOffers().at("convert --format="), Contains("pprof"));
}

TEST(Manual, ManPageHasTheCommandsAndOptionsOfHelp) {
  REQUIRE_TOOL("man");
  const Words commands = Commands();
  EXPECT_EQ(
      Lines(ManPage(), R"(sed -nE '/^COMMANDS/,/^OPTIONS/s/^ {7}(cache [a-z]+|[a-z]+).*/\1/p')"),
      commands);

  Words options = OptionsOf("");
  for (const std::string& command : commands) options.merge(OptionsOf(command));
  options.erase("--format=F");
  options.insert("--format=" + ValueOf("--format=F"));
  EXPECT_EQ(Lines(ManPage(), R"(sed -nE '/^OPTIONS/,/^EXIT/s/^ {7}((-., )?--[^ ]+).*/\1/p')"),
            options);
}

TEST(Manual, ManPageRendersWithoutWarnings) {
  REQUIRE_TOOL("man");
  const CommandResult result = Shell("MANROFFOPT=-ww " + ManPage());
  EXPECT_THAT(result.out, HasSubstr("SYNOPSIS"));
  EXPECT_EQ(result.err, "");
}

TEST(Manual, BashOffersWhatHelpLists) {
  const std::string script = R"(
    source "$0"
    for COMP_LINE; do
      COMP_POINT=${#COMP_LINE}
      _unwindfs
      echo "${COMPREPLY[*]}"
    done)";
  ExpectOffersOfHelp("bash -c " + Quote(script) + " " +
                     Quote(SourcePath("packaging/completion.bash")));
}

TEST(Manual, ZshOffersWhatHelpLists) {
  REQUIRE_TOOL("zsh");
  const TempDir functions;
  WriteFile(functions / "_unwindfs", ReadFile(SourcePath("packaging/completion.zsh")));
  ExpectOffersOfHelp("zsh " + Quote(SourcePath("tests/e2e/package/programs/complete.zsh")) + " " +
                     Quote(functions.path()));
}

}  // namespace
}  // namespace unwindfs
