// Turns a C++ or Rust symbol into the name that perf shows: without parameters or hash.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs {

// Any other name comes back as it is. Any thread may call it.
std::string Demangle(std::string_view symbol);
// With the types of its parameters, which tell overloads apart.
std::string DemangleSignature(std::string_view symbol);

}  // namespace unwindfs
