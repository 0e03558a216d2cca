#include "convert/base/result.h"

#include <system_error>

namespace unwindfs {

Failure MakeFailure(ErrorKind kind, int errno_value, fmt::string_view format,
                    fmt::format_args args) {
  std::string message = fmt::vformat(format, args);
  if (errno_value != 0) message += ": " + std::generic_category().message(errno_value);
  return Failure(Error{.kind = kind, .errno_value = errno_value, .message = std::move(message)});
}

Failure InContext(std::string_view context, Error error) {
  error.message = fmt::format("{}: {}", context, error.message);
  return Failure(std::move(error));
}

}  // namespace unwindfs
