// CHECK states an invariant that no input can break. It is on in every build.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace unwindfs {

[[noreturn]] inline void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "unwindfs: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace unwindfs

#define CHECK(condition) \
  ((condition) ? void() : ::unwindfs::CheckFailed(#condition, __FILE_NAME__, __LINE__))
