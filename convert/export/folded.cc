// One line for each distinct stack: "comm;root;...;leaf weight". With a base, its weight comes
// before that.
#include <algorithm>
#include <array>
#include <map>

#include "convert/export/export.h"
#include "convert/export/output.h"
#include "convert/profile/named_stacks.h"

namespace unwindfs::exports {
namespace {

profile::NamedStacks FoldedStacks(const profile::Profile& profile, size_t event) {
  profile::NamedStacks named = profile::NameStacks(profile, event);
  // The format has no escapes. stackcollapse-perf.pl makes the same exchange.
  for (std::string& frame : named.frames) std::ranges::replace(frame, ';', ':');
  return named;
}

void PrintFoldedDifference(const ExportInput& input, const ExportBase& base, TextOutput& out) {
  const std::array<profile::NamedStacks, 2> sides = {FoldedStacks(*base.profile, base.event),
                                                     FoldedStacks(input.profile, input.event)};
  std::map<std::string, std::array<uint64_t, 2>> weights;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const profile::NamedStack& stack : sides[side].stacks) {
      std::string line;
      for (const uint32_t frame : sides[side].Row(stack))
        line.append(sides[side].frames[frame]) += ';';
      line.pop_back();
      weights[std::move(line)][side] += stack.weight;
    }
  }
  for (const auto& [line, weight] : weights) {
    out.Print("{} {} {}\n", line, base.Scaled(weight[0]), weight[1]);
  }
}

}  // namespace

Result<> WriteFolded(const ExportInput& input, int fd) {
  TextOutput out(fd);
  if (input.base) {
    PrintFoldedDifference(input, *input.base, out);
    return out.Flush();
  }
  const profile::NamedStacks named = FoldedStacks(input.profile, input.event);
  std::string line;
  std::vector<size_t> ends;  // Where in the line each frame's semicolon ends.
  for (const profile::NamedStack& stack : named.stacks) {
    // The rows are sorted, so most of a line is there from the one before.
    ends.resize(stack.shared);
    line.resize(ends.empty() ? 0 : ends.back());
    for (const uint32_t frame : named.Row(stack).subspan(stack.shared)) {
      ends.push_back((line.append(named.frames[frame]) += ';').size());
    }
    out.Put({line.data(), line.size() - 1});
    out.Print(" {}\n", stack.weight);
  }
  return out.Flush();
}

}  // namespace unwindfs::exports
