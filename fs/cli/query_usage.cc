#include "fs/cli/query_usage.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include <filesystem>
#include "fs/cli/input_list.h"
#include "fs/cli/output.h"

namespace unwindfs::cli {
namespace {

Result<> CompleteConvert(Invocation& invocation) {
  if (invocation.output.empty()) return Fail("convert needs -o OUTPUT, or -o - for stdout");
  invocation.format = TRY(FormatForOutput(invocation.output, invocation.format));
  const exports::Format& format = exports::FormatNamed(invocation.format);
  if (format.is_tree() && invocation.output == "-") {
    return Fail("a CTF trace is a directory, so it cannot go to stdout");
  }
  if (invocation.has_base() && !format.takes_base) {
    return Fail("the format {} cannot show a comparison; --base is for {}", format.name,
                FormatsWith(&exports::Format::takes_base));
  }
  return {};
}

bool IsBackwards(const profile::Selection& selection) {
  const auto& [from, to] = std::tie(selection.from, selection.to);
  return from && to && from->is_relative == to->is_relative && from->ns >= to->ns;
}

bool NamesInputsAsBase(const Invocation& invocation) {
  return std::ranges::equal(invocation.operands, invocation.bases,
                            [](const std::string& a, const std::string& b) {
                              std::error_code error;
                              return std::filesystem::equivalent(a, b, error);
                            });
}

Result<> CheckRanges(const Invocation& invocation) {
  constexpr std::string_view kHint =
      "a date alone is the start of that day, and a time alone is today's";
  const profile::Selection& selection = invocation.selection;
  const profile::Selection base = BaseSelection(invocation);
  if (IsBackwards(selection)) return Fail("--from must be before --to; {}", kHint);
  if (IsBackwards(base)) {
    return Fail("--base-from must be before --base-to; {}",
                !invocation.base_from ? "give it, since it is --from otherwise"
                : !invocation.base_to ? "give that, since it is --to otherwise"
                                      : kHint);
  }
  // A single profile has no periods, and may be its own base.
  if (!IsBaseTheInputs(invocation) &&
      !(NamesInputsAsBase(invocation) &&
        std::ranges::any_of(invocation.operands, IsDirectoryOfInputs))) {
    return {};
  }
  if (base.from == selection.from && base.to == selection.to) {
    return Fail(
        "that compares a period with itself: give the base another with --base-from and --base-to");
  }
  if ((selection.from && !invocation.base_to) || (selection.to && !invocation.base_from)) {
    return Fail(
        "the base would overlap the period that it is compared with, since --base-{0} is --{0} "
        "unless it is given: give both --base-from and --base-to",
        invocation.base_to ? "from" : "to");
  }
  return {};
}

Result<> CompleteTop(Invocation& invocation) {
  using enum profile::Grouping;
  profile::TopQuestion& top = invocation.top;
  const auto count = [&invocation](std::string_view name) {
    return std::ranges::count_if(invocation.options,
                                 [name](const auto& option) { return option.first == name; });
  };
  const auto kinds = std::min<ptrdiff_t>(count("by"), 1) + count("callers") + count("callees");
  if (kinds > 1)
    return Fail("a table has one kind of row: give only one --by, --callers or --callees");
  if (kinds == 0) top.grouping = top.wants_source ? kLine : top.step_ns != 0 ? kTime : kFunction;
  if (top.wants_source && top.grouping != kLine) return Fail("--source is for --by line");
  if (top.step_ns != 0 && top.grouping != kTime) return Fail("--step is for --by time");
  if (count("sort") == 0) invocation.order.by_total = top.is_of_calls();
  if (top.grouping != kTime) return {};
  if (count("sort") > 0) return Fail("the rows of --by time are in time order: leave out --sort");
  if (invocation.has_base()) {
    return Fail(
        "--by time takes no base: it shows when a share changed, and how to compare the two "
        "periods");
  }
  return {};
}

}  // namespace

profile::Selection BaseSelection(const Invocation& invocation) {
  profile::Selection base = invocation.selection;
  if (invocation.base_from) base.from = invocation.base_from;
  if (invocation.base_to) base.to = invocation.base_to;
  return base;
}

bool IsBaseTheInputs(const Invocation& invocation) {
  const profile::Selection base = BaseSelection(invocation);
  if (!invocation.has_base() || (!base.from && !base.to)) return false;
  return invocation.bases.empty() || NamesInputsAsBase(invocation);
}

std::string FormatsWith(bool exports::Format::*trait) {
  std::vector<std::string_view> names;
  for (const exports::Format& format : exports::AllFormats()) {
    if (format.*trait) names.push_back(format.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

Result<> CompleteQuery(Invocation& invocation) {
  TRY(CheckRanges(invocation));
  if (invocation.command == Command::kTop) TRY(CompleteTop(invocation));
  if (invocation.as_shares && !invocation.has_base()) return Fail("--shares needs --base");
  if (IsBaseTheInputs(invocation) && std::ranges::count(invocation.operands, "-") > 0) {
    return Fail(
        "stdin can be read only once, so two of its periods cannot be compared: name a file");
  }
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
