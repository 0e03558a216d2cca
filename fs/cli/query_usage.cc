#include "fs/cli/query_usage.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <string>
#include <tuple>
#include <vector>

#include "fs/cli/input_list.h"

namespace unwindfs::cli {
namespace {

std::string_view FormatOfName(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.extension.empty() && name.ends_with(format.extension)) return format.name;
  }
  return exports::kView;
}

std::string FormatsWith(bool exports::Format::*trait) {
  std::vector<std::string_view> names;
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.*trait) names.push_back(format.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

Result<> CompleteConvert(Invocation& invocation, bool has_several) {
  if (invocation.output.empty()) return Fail("convert needs -o OUTPUT, or -o - for stdout");
  if (invocation.format.empty()) invocation.format = FormatOfName(invocation.output);
  const exports::Format& format = exports::FormatNamed(invocation.format);
  if (format.is_tree() && invocation.output == "-") {
    return Fail("a CTF trace is a directory, so it cannot go to stdout");
  }
  if (!invocation.bases.empty() && !format.takes_base) {
    return Fail("the format {} cannot show a comparison; --base is for {}", format.name,
                FormatsWith(&exports::Format::takes_base));
  }
  if (invocation.operands.size() > 1 && !format.sums_profiles) {
    return Fail("unexpected argument '{}': the format {} is of one input; several are for {}",
                invocation.operands[1], format.name, FormatsWith(&exports::Format::sums_profiles));
  }
  // A directory with a `data` may be a damaged recording, of which converting says more.
  if (has_several && !format.sums_profiles &&
      access((invocation.operands[0] + "/data").c_str(), F_OK) != 0) {
    return Fail("{} is a directory, and the format {} is of one input; several are for {}",
                invocation.operands[0], format.name, FormatsWith(&exports::Format::sums_profiles));
  }
  return {};
}

}  // namespace

Result<> CompleteQuery(Invocation& invocation) {
  const auto& [from, to] = std::tie(invocation.selection.from, invocation.selection.to);
  if (from && to && from->is_relative == to->is_relative && from->ns >= to->ns) {
    return Fail(
        "--from must be before --to; a date alone is the start of that day, and a time alone is "
        "today's");
  }
  if (invocation.as_shares && invocation.bases.empty()) return Fail("--shares needs --base");
  if (std::ranges::count(invocation.operands, "-") + std::ranges::count(invocation.bases, "-") >
      1) {
    return Fail("only one input can be stdin");
  }
  const bool has_several =
      invocation.operands.size() > 1 || IsDirectoryOfInputs(invocation.operands[0]);
  if (has_several && !invocation.symbols.empty())
    return Fail("--symbols is for one view, not several");
  return invocation.command == Command::kConvert ? CompleteConvert(invocation, has_several)
                                                 : Result<>();
}

}  // namespace unwindfs::cli
