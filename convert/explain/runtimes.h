// The runtimes that compile code as they run, and the flags that make each one's frames show.
#pragma once

#include <array>
#include <string_view>

namespace unwindfs::explain {

struct Runtime {
  std::string_view name;
  std::array<std::string_view, 3> files;  // Its programs and libraries, without version or suffix.
  std::string_view for_callers;           // What to do when chains stop in its code.
  std::string_view for_names;
  // Set if, without that flag, its interpreter's frames stand in for the program's functions.
  bool is_interpreter = false;
};

// By the path of a binary or the name of a task. Null if it is no known runtime's.
const Runtime* RuntimeOfFile(std::string_view path);
const Runtime& UnknownRuntime();

}  // namespace unwindfs::explain
