#include "fs/cli/tokenizer.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <map>

namespace unwindfs::cli {

Result<Tokens> Tokenize(Command command, std::span<const std::string> arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "--") break;
    // CLI11 would take the next argument for its value.
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      return Fail("{} needs a value", argument);
    }
  }
  Tokens tokens;
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::map<const CLI::Option*, const OptionInfo*> meanings;
  const auto add_with_value = [&app](const std::string& names) {
    return app.add_option(names)->expected(1)->allow_extra_args(false)->take_all();
  };
  for (const OptionInfo& option : AllOptions()) {
    if (!option.AppliesTo(command)) continue;
    std::string names = fmt::format("--{}", option.name);
    if (option.letter != 0) names += fmt::format(",-{}", option.letter);
    meanings[option.value.empty() ? app.add_flag(names)->take_all() : add_with_value(names)] =
        &option;
  }
  if (command == Command::kMount) meanings[add_with_value("-o")] = nullptr;
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ArgumentMismatch&) {
    return Fail("{} needs a value", arguments.back());
  } catch (const CLI::Error& error) {
    return Fail("{}", error.what());
  }

  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* parsed : app.parse_order()) {
    tokens.options.push_back({meanings.at(parsed), parsed->results().at(taken[parsed]++)});
  }
  // Operands are taken from what is left over, since CLI11 would split one such as "[a,b]".
  bool only_operands = false;
  for (const std::string& rest : app.remaining()) {
    if (rest == "--" && !std::exchange(only_operands, true)) continue;
    const bool is_option = !only_operands && rest.size() > 1 && rest[0] == '-';
    (is_option ? tokens.unknown : tokens.operands).push_back(rest);
  }
  return tokens;
}

std::vector<std::string> SplitOptionList(std::string_view list) {
  std::vector<std::string> items(1);
  bool quoted = false;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == '\\' && i + 1 < list.size()) {
      items.back() += list[++i];
    } else if (list[i] == ',' && !quoted) {
      items.emplace_back();
    } else {
      quoted ^= list[i] == '"';
      items.back() += list[i];
    }
  }
  std::erase(items, "");
  return items;
}

}  // namespace unwindfs::cli
