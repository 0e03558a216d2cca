// Finds the inputs that a command's operands stand for.
#pragma once

#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/query/query.h"

namespace unwindfs::cli {

inline constexpr const char* kPackedView = "perf.data";

// Whether it holds a pack's view and bundle, and no other input.
bool IsUnpackedPack(const std::string& directory);

// Whether it is a directory of inputs, and not one input that is a directory.
bool IsDirectoryOfInputs(const std::string& operand);

struct InputList {
  std::vector<query::Input> inputs;
  std::vector<Error> skipped;  // Directories that cannot be listed.
};

// Appends the operand, or what is below it in the order of their paths. No file of a mount is
// opened.
Result<> ListInputs(const std::string& operand, bool is_base, InputList& list);

}  // namespace unwindfs::cli
