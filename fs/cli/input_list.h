// Finds the inputs that a command's operands stand for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cstdint>
#include <string_view>
#include "convert/base/result.h"
#include "convert/profile/time_steps.h"
#include "convert/query/query.h"

namespace unwindfs::cli {

// The top of the unwindfs mount that a directory is in, free of links.
std::optional<std::string> MountOf(const std::string& directory);

// An extended attribute that is a decimal number other than 0.
std::optional<uint64_t> NumberAttribute(const std::string& path, std::string_view name);

// Whether it is a directory of inputs, and not one input that is a directory.
bool IsDirectoryOfInputs(const std::string& operand);

// What sums need to know of an input that was found in a directory.
struct InputState {
  // It changes when the file does. 0 if that cannot be known, or the caller may not read the file.
  uint64_t stamp = 0;
  std::string path;  // Absolute, and its directory is free of links.
};

struct InputList {
  // Windows whose names show that they are of another time are then left out, and their days are
  // not even listed. See query::Input::vouches_for_names.
  std::optional<profile::Period> wanted;
  bool wants_states = false;

  std::vector<query::Input> inputs;
  std::vector<InputState> states;  // Of each input.
  std::vector<Error> skipped;      // Directories that cannot be listed.
};

// Appends the operand, or what is below it in the order of their paths, which may be nothing. No
// file of a mount is opened.
Result<> ListInputs(const std::string& operand, bool is_base, InputList& list);

}  // namespace unwindfs::cli
