// Which functions a name that a user gave may mean.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "convert/base/pattern.h"

namespace unwindfs::profile {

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
