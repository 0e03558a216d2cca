// The tables of commands and options. Parsing, `-o` and --help are all driven by them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/result.h"
#include "fs/cli/invocation.h"

namespace unwindfs::cli {

struct CommandInfo {
  Command command;
  std::string_view name;  // Empty for mounting.
  std::string_view synopsis;
  std::string_view summary;
  size_t min_operands;
  size_t max_operands;
};

struct OptionInfo {
  std::string_view name;
  char letter;             // 0 for none.
  std::string_view value;  // What --help calls it. Empty for a flag.
  uint32_t commands;       // A bit for each Command.
  std::string_view help;   // "{formats}" stands for the list of them.
  // A flag's value is empty unless it was given one, such as "no".
  Result<> (*apply)(Invocation& invocation, std::string_view value);

  std::string Help() const;
  bool AppliesTo(Command command) const { return (commands >> static_cast<int>(command) & 1) != 0; }
};

std::span<const CommandInfo> AllCommands();
const CommandInfo& InfoOf(Command command);
std::span<const OptionInfo> AllOptions();
std::vector<std::string_view> FormatOptions();  // What --format takes.

// One command's usage and options, or else a screen that lists the commands. Mounting has no
// command word, so its help is asked for by the operand "mount", or by SOURCE and MOUNTPOINT.
std::string HelpText(const Invocation& invocation);

}  // namespace unwindfs::cli
