#include "fs/cli/perf_arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "fs/cli/options.h"

namespace unwindfs::cli {
namespace {

bool TakesNextWord(std::string_view word) {
  return std::ranges::any_of(AllOptions(), [word](const OptionInfo& option) {
    return !option.value.empty() && word.starts_with("--") && word.substr(2) == option.name;
  });
}

}  // namespace

Result<std::vector<std::string>> TakePerfCommandLine(std::span<const std::string> arguments,
                                                     Invocation& invocation) {
  size_t count = 0;
  while (count < arguments.size() && arguments[count].starts_with('-')) {
    count += TakesNextWord(arguments[count]) ? 2 : 1;
  }
  count = std::min(count, arguments.size());
  std::vector<std::string> own(arguments.begin(),
                               arguments.begin() + std::ssize(arguments.first(count)));
  arguments = arguments.subspan(count);
  if (arguments.empty()) return own;
  for (const std::string_view recorder : {"record", "top", "stat"}) {
    if (arguments[0] != recorder) continue;
    return Fail("`perf {0}` reads no profile: use `unwindfs {1}`, or perf itself", recorder,
                recorder == "top" ? "top INPUT" : "record");
  }
  if (arguments[0] == "diff") {
    return Fail("`perf diff` reads several files: use `unwindfs top NEW --base OLD`");
  }
  constexpr std::array kWithoutInput = {"archive", "kallsyms",      "list", "probe",
                                        "config",  "buildid-cache", "help", "version"};
  if (std::ranges::count(kWithoutInput, arguments[0]) + std::ranges::count(arguments, "--help") >
      0) {
    return Fail("this reads no profile: run `perf {}` itself",
                fmt::format("{}", fmt::join(arguments, " ")));
  }

  PerfCommandLine& line = invocation.perf;
  std::string input;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    const bool names_input = word == "-i" || word == "--input";
    const size_t prefix = word.starts_with("--input=") ? 8 : word.starts_with("-i") ? 2 : 0;
    if (!names_input && prefix == 0) {
      (input.empty() ? line.before : line.after).push_back(word);
      continue;
    }
    if (!input.empty()) return Fail("perf takes one input: give -i once");
    input = !names_input ? word.substr(prefix) : at + 1 < arguments.size() ? arguments[++at] : "";
    if (input.empty()) return Fail("{} needs a value", word);
  }
  if (input.empty()) {
    input = "perf.data";
    // After the words that name the subcommand, as in `perf sched latency`.
    const auto option = std::ranges::find_if(
        line.before, [](const std::string& word) { return word.starts_with('-'); });
    line.after.assign(option, line.before.end());
    line.before.erase(option, line.before.end());
  }
  own.insert(own.end(), {"--", input});
  return own;
}

}  // namespace unwindfs::cli
