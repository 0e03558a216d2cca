// RapidCheck properties that try the same cases in every run, and generators for their inputs.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <functional>
#include <sstream>

namespace unwindfs {

inline void CheckSeededProperty(int cases, const std::function<void()>& property) {
  rc::detail::TestParams params;
  params.seed = 20260101;
  params.maxSuccess = cases;
  const auto result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), params);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ADD_FAILURE() << message.str();
}

// These use their whole range from the first case on.
inline uint64_t PickWord() {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>());
}
inline uint64_t PickBelow(uint64_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint64_t>(0, limit));
}

}  // namespace unwindfs
