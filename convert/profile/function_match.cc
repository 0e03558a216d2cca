#include "convert/profile/function_match.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "convert/base/text.h"
#include "convert/profile/short_name.h"

namespace unwindfs::profile {

FunctionMatch::FunctionMatch(std::string_view typed) : typed_(typed), trimmed_(typed) {
  absl::StripAsciiWhitespace(&trimmed_);
  trimmed_ = EscapedText(trimmed_);
  if (Result<Pattern> pattern = Pattern::Compile(trimmed_)) pattern_ = *std::move(pattern);
}

std::optional<FunctionMatch::Rank> FunctionMatch::RankOf(std::string_view function) const {
  constexpr std::string_view kEllipsis = "\u2026";
  if (function == typed_) return Rank::kExact;
  if (function == trimmed_) return Rank::kTrimmed;
  if (trimmed_.find(kEllipsis) != std::string::npos) {
    const std::string shortened = absl::StrJoin(ShortNameParts(function), "");
    if (shortened == trimmed_ || (trimmed_.starts_with(kEllipsis) &&
                                  shortened.ends_with(trimmed_.substr(kEllipsis.size())))) {
      return Rank::kShortened;
    }
  }
  if (pattern_ && pattern_->IsFoundIn(function).value_or(false)) return Rank::kPattern;
  if (function.find(trimmed_) != std::string_view::npos) return Rank::kPart;
  return std::nullopt;
}

}  // namespace unwindfs::profile
