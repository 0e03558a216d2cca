#include "fs/cli/help.h"

#include "fs/cli/options.h"

namespace unwindfs::cli {
namespace {

constexpr size_t kHelpWidth = 80;
constexpr size_t kHelpIndent = 26;

std::string UsageLine(const CommandInfo& info) {
  std::string line = "unwindfs";
  for (const std::string_view part : {info.name, info.synopsis}) {
    if (!part.empty()) line += fmt::format(" {}", part);
  }
  return line;
}

std::string OptionLines(const OptionInfo& option) {
  std::string text;
  std::string line = option.letter != 0 ? fmt::format("  -{}, --", option.letter) : "      --";
  line += option.name;
  if (!option.value.empty()) line += fmt::format("={}", option.value);
  if (line.size() >= kHelpIndent - 1) text = std::exchange(line, "") + "\n";
  line.resize(kHelpIndent - 1, ' ');
  const std::string help = option.Help();
  for (std::string_view rest = help; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    if (line.size() + 1 + word.size() > kHelpWidth) {
      text += std::exchange(line, std::string(kHelpIndent - 1, ' ')) + "\n";
    }
    line += fmt::format(" {}", word);
  }
  return text + line + "\n";
}

std::string GeneralHelp() {
  std::string text =
      "Shows `perf record --call-graph dwarf` files as perf.data with callchains in\n"
      "place of stack copies. Each such view is a whole profile, with its names.\n"
      "To send a profile to someone, use `unwindfs share`.\n\nUsage:\n";
  for (const CommandInfo& info : AllCommands()) {
    text += fmt::format("  {}\n      {}\n", UsageLine(info), info.summary);
  }
  std::string others;
  text += "\nOptions, which a mount also takes as -o name=value,...:\n";
  for (const OptionInfo& option : AllOptions()) {
    (option.AppliesTo(Command::kMount) ? text : others) += OptionLines(option);
  }
  return text + "\nOptions of the other commands:\n" + others +
         "\n`unwindfs COMMAND --help` lists the options of one command.\n"
         "Exit status: 0 success, 1 failure or a leak found by audit, 2 wrong usage.\n";
}

}  // namespace

std::string HelpText(Command command) {
  if (command == Command::kMount) return GeneralHelp();
  const CommandInfo& info = InfoOf(command);
  std::string text = fmt::format("Usage: {}\n\n{}\n\nOptions:\n", UsageLine(info), info.summary);
  for (const OptionInfo& option : AllOptions()) {
    if (option.AppliesTo(command)) text += OptionLines(option);
  }
  return text;
}

}  // namespace unwindfs::cli
