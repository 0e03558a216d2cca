// Finds the inputs that a command's operands stand for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/query/query.h"

namespace unwindfs::cli {

// The top of the unwindfs mount that a directory is in, free of links.
std::optional<std::string> MountOf(const std::string& directory);

// Whether it is a directory of inputs, and not one input that is a directory.
bool IsDirectoryOfInputs(const std::string& operand);

struct InputList {
  std::vector<query::Input> inputs;
  std::vector<Error> skipped;  // Directories that cannot be listed.
};

// Appends the operand, or what is below it in the order of their paths, which may be nothing. No
// file of a mount is opened.
Result<> ListInputs(const std::string& operand, bool is_base, InputList& list);

}  // namespace unwindfs::cli
