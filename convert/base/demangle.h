// Turns a C++, Rust, D or OCaml symbol into the name that perf shows: without parameters or hash.
// Any thread may call these. They take the signal SIGVTALRM.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace unwindfs {

// A symbol refers back to its own parts, so a short one can stand for a name of any length.
inline constexpr size_t kLongestDemangledSymbol = 256 << 10;  // A longer one stays as it is.
inline constexpr size_t kLongestDemangledName = 1 << 20;      // A longer one ends in an ellipsis.

// Any other name comes back as it is, and so does one that takes over 0.25 s of CPU time.
std::string Demangle(std::string_view symbol);
// With the types of its parameters, which tell overloads apart.
std::string DemangleSignature(std::string_view symbol);

// Without what a compiler adds for its copy or its part of a function, such as ".isra.0.cold".
std::string_view WithoutCopySuffix(std::string_view symbol);

}  // namespace unwindfs
