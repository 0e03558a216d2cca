// The runtimes that compile code as they run, and the flags that make each one's frames show.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace unwindfs::explain {

struct Runtime {
  std::string_view name;
  std::array<std::string_view, 3> files;  // Its programs and libraries, without version or suffix.
  std::string_view for_callers;           // What to do when chains stop in its code.
  std::string_view for_names;
  // Set if, without that flag, its interpreter's frames stand in for the program's functions.
  bool is_interpreter = false;
  std::string_view for_map;        // The flag for a map, where another one gives a jitdump.
  std::string_view for_stale_map;  // What to do when its map lacks some code.
  // Set if the flag in `for_callers` is the one that names its code.
  bool has_one_flag = false;
};

// A view has no command lines. So this is what shows which flags a runtime was given.
struct RuntimeSigns {
  bool has_names = false;  // Some of its JIT code has a name.
  bool has_jit_dump = false;
  bool has_precompiled_code = false;  // In .NET's libraries.
  bool is_mostly_whole = false;       // Nearly all chains get through its JIT code.
  bool has_monotonic_clock = false;   // It was recorded with -k mono.
};

// What is left to do for chains that stop in its JIT code, and for JIT code that has no name.
std::string AdviceForCallers(const Runtime& runtime, const RuntimeSigns& signs);
std::string AdviceForNames(const Runtime& runtime, const RuntimeSigns& signs);

// By the path of a binary or the name of a task. Null if it is no known runtime's.
const Runtime* RuntimeOfFile(std::string_view path);
const Runtime& UnknownRuntime();

}  // namespace unwindfs::explain
