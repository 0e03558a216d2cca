#include "fs/cli/query_usage.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "fs/cli/input_list.h"
#include "fs/cli/output_name.h"

namespace unwindfs::cli {
namespace {

Result<> CompleteConvert(Invocation& invocation) {
  if (invocation.output.empty()) return Fail("convert needs -o OUTPUT, or -o - for stdout");
  invocation.format = TRY(FormatForOutput(invocation.output, invocation.format));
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
  return {};
}

}  // namespace

std::string FormatsWith(bool exports::Format::*trait) {
  std::vector<std::string_view> names;
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.*trait) names.push_back(format.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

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
  if (invocation.command == Command::kShare) {
    if (invocation.output == "-") return Fail("share writes a file, and prints what that reveals");
    const std::string_view by_name = TRY(FormatForOutput(invocation.output, ""));
    if (invocation.output.ends_with(".data") ||
        (by_name != exports::kPack && by_name != exports::kView)) {
      return Fail(
          "share writes a pack, whose name ends in .tar.zst; for {}, use `convert --policy "
          "anonymous`",
          invocation.output);
    }
  }
  return invocation.command == Command::kConvert ? CompleteConvert(invocation) : Result<>();
}

}  // namespace unwindfs::cli
