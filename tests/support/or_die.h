// Unwraps a Result that a test expects to be good.
#pragma once

#include <stdexcept>
#include <utility>

#include "convert/base/result.h"

namespace unwindfs {

// Throws the error's message, which fails the test.
template <typename T>
T OrDie(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return Unwrap(std::move(result));
}

}  // namespace unwindfs
