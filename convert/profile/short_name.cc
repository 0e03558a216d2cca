#include "convert/profile/short_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <cctype>
#include <optional>

#include "convert/base/text.h"

namespace unwindfs::profile {
namespace {

constexpr size_t kLongestKeptArguments = 8;
constexpr std::string_view kOpeningBrackets = "<([{";
constexpr std::string_view kClosingBrackets = ">)]}";

// The length of what starts at `at` and must not be taken for a bracket, or 0.
size_t OperatorLength(std::string_view name, size_t at) {
  constexpr std::string_view kWord = "operator";
  const std::string_view rest = name.substr(at);
  if (rest.starts_with("->")) return 2;
  const auto before = static_cast<unsigned char>(at > 0 ? name[at - 1] : ' ');
  if (!rest.starts_with(kWord) || std::isalnum(before) != 0 || before == '_') return 0;
  for (const std::string_view sign : {"<=>", "<<", ">>", "<", ">", "/"}) {
    if (rest.substr(kWord.size()).starts_with(sign)) return kWord.size() + sign.size();
  }
  return 0;
}

std::optional<size_t> ClosingBracket(std::string_view name, size_t open) {
  size_t depth = 0;
  for (size_t at = open; at < name.size(); ++at) {
    if (const size_t length = OperatorLength(name, at)) {
      at += length - 1;
    } else if (kOpeningBrackets.find(name[at]) != std::string_view::npos) {
      ++depth;
    } else if (kClosingBrackets.find(name[at]) != std::string_view::npos && --depth == 0) {
      return at;
    }
  }
  return std::nullopt;
}

// Brackets that follow no name hold one: Rust's <T as Trait>::f, Go's pkg.(*T).f, {lambda()#1}.
bool HoldsArguments(std::string_view name, size_t open) {
  return open > 0 && name[open] != '{' && name[open - 1] != '.' && name[open - 1] != ':';
}

}  // namespace

std::vector<std::string> ShortNameParts(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::vector<std::string> parts(1);
  size_t depth = 0;  // Of the brackets that are kept.
  for (size_t at = 0; at < name.size();) {
    const std::string_view rest = name.substr(at);
    const bool opens = kOpeningBrackets.find(rest[0]) != std::string_view::npos;
    size_t length = OperatorLength(name, at);
    if (length > 0) {
      parts.back() += rest.substr(0, length);
    } else if (rest.starts_with(kAnonymous) && rest != kAnonymous) {
      length = kAnonymous.size();
    } else if (opens && HoldsArguments(name, at)) {
      const std::optional<size_t> close = ClosingBracket(name, at);
      if (!close) return {std::string(name)};
      length = *close + 1 - at;
      if (rest.starts_with("[abi:")) {
        // A tag of the C++ library's, which says nothing of the function.
      } else if (length <= kLongestKeptArguments + 2) {
        parts.back() += rest.substr(0, length);
      } else {
        parts.back().append(1, rest[0]).append("\u2026").append(1, name[*close]);
      }
    } else {
      length = rest.starts_with("::") ? 2 : 1;
      parts.back() += rest.substr(0, length);
      if (opens) ++depth;
      if (depth > 0 && kClosingBrackets.find(rest[0]) != std::string_view::npos) --depth;
      const bool ends_scope = length == 2 || rest[0] == '/';
      if (ends_scope && depth == 0 && length < rest.size()) parts.emplace_back();
    }
    at += length;
  }
  return parts;
}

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
