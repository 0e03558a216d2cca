// The shorter names of a function: in a label, and as a user may give it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/pattern.h"

namespace unwindfs::profile {

// Shortens a name for a label, so that what tells it from other functions is kept.
// Long lists of arguments become an ellipsis. The result is split after each scope, so that a
// narrow label can drop the outer ones: {"std::", "_Rb_tree<…>::", "find"}. It is never empty.
std::vector<std::string> ShortNameParts(std::string_view name);

// Which functions a name that a user gave may mean.
class FunctionMatch {
 public:
  // From the best: the name as it is, as a narrow table shortens it, a regular expression that
  // matches, and a part of the name.
  enum class Rank { kExact, kTrimmed, kShortened, kPattern, kPart };

  explicit FunctionMatch(std::string_view typed);

  std::optional<Rank> RankOf(std::string_view function) const;

 private:
  std::string typed_;
  std::string trimmed_;
  std::optional<Pattern> pattern_;
};

}  // namespace unwindfs::profile
