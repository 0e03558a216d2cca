// A regular expression that a user typed, in Perl's syntax. Any thread may match with it.
#pragma once

#include <memory>
#include <string_view>

#include "convert/base/result.h"

struct pcre2_real_code_8;

namespace unwindfs {

class Pattern {
 public:
  // The error says what is wrong, and where.
  static Result<Pattern> Compile(std::string_view text);

  // Fails if the search takes too many steps.
  Result<bool> IsFoundIn(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace unwindfs
