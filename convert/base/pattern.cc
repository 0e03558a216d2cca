#include "convert/base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "convert/base/bytes.h"

namespace unwindfs {
namespace {

std::string PatternErrorText(int code) {
  std::array<uint8_t, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Result<Pattern> Pattern::Compile(std::string_view text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern;
  pattern.code_.reset(pcre2_compile(AsBytes(text).data(), text.size(),
                                    PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &error, &offset, nullptr),
                      pcre2_code_free);
  if (!pattern.code_) return Fail("{} at character {}", PatternErrorText(error), offset);
  return pattern;
}

Result<bool> Pattern::IsFoundIn(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int found = pcre2_match(code_.get(), AsBytes(text.empty() ? "" : text).data(), text.size(),
                                0, 0, match.get(), nullptr);
  if (found >= PCRE2_ERROR_NOMATCH) return found >= 0;
  return Fail("cannot search for the pattern: {}", PatternErrorText(found));
}

}  // namespace unwindfs
