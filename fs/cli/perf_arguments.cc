#include "fs/cli/perf_arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "convert/export/formats.h"
#include "fs/cli/options.h"
#include "fs/cli/output.h"

namespace unwindfs::cli {
namespace {

const OptionInfo* FindRecordOption(std::string_view word) {
  for (const OptionInfo& option : AllOptions()) {
    const bool is_named = word.starts_with("--")
                              ? word.substr(0, word.find('=')).substr(2) == option.name
                              : word.size() == 2 && word[1] == option.letter;
    if (is_named && option.AppliesTo(Command::kRecord)) return &option;
  }
  return nullptr;
}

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

Result<std::vector<std::string>> TakePerfArguments(std::span<const std::string> arguments,
                                                   Invocation& invocation) {
  std::vector<std::string> own;
  while (!arguments.empty() && arguments[0].size() > 1 && arguments[0][0] == '-') {
    const std::string& word = arguments[0];
    if (word == "--") {
      arguments = arguments.subspan(1);
      break;
    }
    if (const OptionInfo* option = FindRecordOption(word)) {
      const bool has_next = !option->value.empty() && word.find('=') == std::string::npos;
      if (has_next && (arguments.size() == 1 || arguments[1] == "--")) {
        return Fail("{} needs a value", word);
      }
      own.push_back(word);
      if (has_next) own.push_back(arguments[1]);
      arguments = arguments.subspan(has_next ? 2 : 1);
      continue;
    }
    // One of ours can be among perf's letters, as in "-ao FILE".
    std::vector<record::PerfOption> options = TRY(record::TakePerfOptions(arguments));
    for (record::PerfOption& option : options) {
      if (option.name == "output" || FindRecordOption(option.words[0]) != nullptr) {
        own.insert(own.end(), option.words.begin(), option.words.end());
      } else {
        invocation.record.perf.push_back(std::move(option));
      }
    }
  }
  own.emplace_back("--");
  own.insert(own.end(), arguments.begin(), arguments.end());
  return own;
}

Result<> CompleteRecord(Invocation& invocation) {
  std::string& output = invocation.output;
  const record::RecordOptions& record = invocation.record;
  if (record.every) {
    if (*record.every < std::chrono::seconds(1) || *record.every > std::chrono::days(1)) {
      return Fail("--every takes a length from 1s to 1d, such as 5m");
    }
    if (record.raw) return Fail("--every keeps no stacks, so it cannot be --raw");
    if (output.empty() || output == "-") return Fail("--every needs a directory: -o DIR");
    if (record.keep == std::chrono::seconds(0) || record.keep_bytes == 0) {
      return Fail("a limit of 0 would keep no window: leave it out to keep them all");
    }
  } else if (record.keep || record.keep_bytes) {
    return Fail("--keep and --keep-size are for windows: add --every=DURATION");
  }
  if (output.empty()) output = "perf.data";
  if (invocation.operands.empty() && !invocation.record.HasTarget()) {
    return Fail("record needs something to record: -- COMMAND, -p PID, or -a for every CPU");
  }
  if (output == "-") return Fail("record writes to a file: stdout belongs to the command");
  if (!record.every && !FormatForOutput(output, exports::kView)) {
    return Fail("record writes a perf.data: afterwards, run `unwindfs convert perf.data -o {}`",
                output);
  }
  TRY(invocation.record.Cgroup());
  if (invocation.record.raw && invocation.config.view != sanitize::ViewOptions()) {
    return Fail(
        "--raw writes the stacks themselves: policy, callchains, names, keep-payload and stitch "
        "are for whatever converts the recording");
  }
  return {};
}

}  // namespace unwindfs::cli
