// Runs the three stages of a conversion on several threads. Every thread does every stage, so a
// batch tends to stay in one core's cache and no thread waits for a stage of its own to have work.
#pragma once

#include <functional>

#include "convert/base/result.h"
#include "convert/pipeline/batch.h"

namespace unwindfs::pipeline {

struct Stages {
  std::function<Result<bool>(Batch&)> first;  // One at a time. False at the end.
  std::function<Result<>(Batch&, unsigned thread)> middle;
  std::function<Result<>(const Batch&)> last;  // One at a time, in the order of the first.
};

// The calling thread is one of the `threads`. Of several errors, gives that of the earliest batch.
Result<> RunStages(const Stages& stages, unsigned threads);

}  // namespace unwindfs::pipeline
