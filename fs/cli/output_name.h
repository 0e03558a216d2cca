// What an output's name says of its format. A file never gets a name that clearly means another.
#pragma once

#include <string>
#include <string_view>

#include "convert/base/result.h"

namespace unwindfs::cli {

// `named` is the format that was asked for, or is empty. An error is one of usage.
Result<std::string_view> FormatForOutput(const std::string& output, std::string_view named);

}  // namespace unwindfs::cli
