// How bad input and failed system calls are reported. A broken invariant is a CHECK instead.
#pragma once

#include <fmt/core.h>
#include <tl/expected.hpp>

#include <cerrno>
#include <string>
#include <utility>

namespace unwindfs {

enum class ErrorKind {
  kBadInput,  // Will fail again until the input changes.
  kSystem,    // A system call failed, and may not next time.
  kStale,     // Stored callchains belong to another recording.
};

struct Error {
  ErrorKind kind = ErrorKind::kBadInput;
  int errno_value = 0;  // Set for kSystem.
  std::string message;  // Says which file, where, and what to try. Quotes no recorded data.
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure MakeFailure(ErrorKind kind, int errno_value, fmt::string_view format,
                    fmt::format_args args);

template <typename... Args>
[[nodiscard]] Failure Fail(fmt::format_string<Args...> format, Args&&... args) {
  return MakeFailure(ErrorKind::kBadInput, 0, format, fmt::make_format_args(args...));
}

// Appends the text of errno.
template <typename... Args>
[[nodiscard]] Failure FailErrno(fmt::format_string<Args...> format, Args&&... args) {
  return MakeFailure(ErrorKind::kSystem, errno, format, fmt::make_format_args(args...));
}

// The same for a cause that is not in errno.
template <typename... Args>
[[nodiscard]] Failure FailWith(int errno_value, fmt::format_string<Args...> format,
                               Args&&... args) {
  return MakeFailure(ErrorKind::kSystem, errno_value, format, fmt::make_format_args(args...));
}

// The same error, as "context: message".
[[nodiscard]] Failure InContext(std::string_view context, Error error);

template <typename T>
T Unwrap(Result<T>&& result) {
  return *std::move(result);
}
inline void Unwrap(Result<>&& /*result*/) {}

}  // namespace unwindfs

// The value of a Result. On an error, returns that from the calling function.
#define TRY(...) UNWINDFS_TRY(UNWINDFS_JOIN(try_result_, __COUNTER__), __VA_ARGS__)
#define UNWINDFS_JOIN(a, b) UNWINDFS_JOIN_EXPANDED(a, b)
#define UNWINDFS_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define UNWINDFS_TRY(name, ...)                                     \
  ({                                                                \
    auto name = (__VA_ARGS__);                                      \
    if (!name) return ::unwindfs::Failure(std::move(name.error())); \
    ::unwindfs::Unwrap(std::move(name));                            \
  })
// NOLINTEND(bugprone-macro-parentheses)
