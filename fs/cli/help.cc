
// The text of --help.
#include "convert/base/text.h"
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
    const std::string_view word = TakeUntil(' ', rest);
    if (line.size() + 1 + word.size() > kHelpWidth) {
      text += std::exchange(line, std::string(kHelpIndent - 1, ' ')) + "\n";
    }
    line += fmt::format(" {}", word);
  }
  return text + line + "\n";
}

std::string Overview() {
  std::string text = fmt::format(
      "Usage: {}\n"
      "       unwindfs COMMAND [ARGUMENT]...\n\n"
      "Mounts a directory of `perf record --call-graph dwarf` files, and shows each as\n"
      "a small profile with callchains and names, but no stack. The commands are:\n\n",
      UsageLine(InfoOf(Command::kMount)));
  for (const CommandInfo& info : AllCommands()) {
    if (!info.name.empty()) text += fmt::format("  {:<14}{}\n", info.name, info.summary);
  }
  return text +
         "\nTo send a profile to someone, use `unwindfs share`.\n"
         "For options, run `unwindfs COMMAND --help`, or `unwindfs help mount`.\n"
         "Exit status: 0 success, 1 failure or a leak found by audit, 2 wrong usage.\n";
}

std::string CommandHelp(Command command) {
  const CommandInfo& info = InfoOf(command);
  std::string text = fmt::format(
      "Usage: {}\n\n{}\n\nOptions{}:\n", UsageLine(info), info.summary,
      command == Command::kMount ? ", which may also be given as -o name=value,..." : "");
  for (const OptionInfo& option : AllOptions()) {
    if (option.AppliesTo(command)) text += OptionLines(option);
  }
  return text;
}

}  // namespace

std::string HelpText(const Invocation& invocation) {
  const std::vector<std::string>& operands = invocation.operands;
  const bool is_of_one_command = invocation.command != Command::kMount || operands.size() > 1 ||
                                 (!operands.empty() && operands[0] == "mount");
  return is_of_one_command ? CommandHelp(invocation.command) : Overview();
}

}  // namespace unwindfs::cli
