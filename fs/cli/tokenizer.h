// Splits a command's arguments into options and operands, with CLI11.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "fs/cli/options.h"

namespace unwindfs::cli {

struct OptionToken {
  const OptionInfo* option = nullptr;  // Null for a mount's `-o`, whose value is a list.
  std::string value;
};

struct Tokens {
  std::vector<OptionToken> options;  // In the order given.
  std::vector<std::string> operands;
  std::vector<std::string> unknown;  // Options that the command does not have.
};

Result<Tokens> Tokenize(Command command, std::span<const std::string> arguments);

// "a,b=c" as its items. A comma stays in its item after a backslash, or between double quotes.
std::vector<std::string> SplitOptionList(std::string_view list);

}  // namespace unwindfs::cli
