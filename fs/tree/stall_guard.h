// Makes calls into SOURCE on other threads, so that a filesystem that hangs cannot take the caller
// with it. A thread that is stuck stays behind. Until it returns, calls at and under its path fail
// at once. Any thread may call it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "convert/base/result.h"

namespace unwindfs::tree {

class StallGuard {
 public:
  // The work calls it before it touches a path. That starts the clock again, so a long listing is
  // no stall. Fails with ETIMEDOUT if the path must not be touched.
  using Step = std::function<Result<>(std::string_view path)>;

  explicit StallGuard(std::string root);  // Paths are relative to it.
  StallGuard(const StallGuard&) = delete;
  StallGuard& operator=(const StallGuard&) = delete;
  ~StallGuard();

  // Fails with ETIMEDOUT if a step takes too long. `work` may outlive the call and this object, so
  // it must own all that it uses.
  template <typename T>
  Result<T> Run(std::string_view path, std::function<Result<T>(const Step&)> work) {
    const auto result = std::make_shared<std::optional<Result<T>>>();
    TRY(Await(path, [result, work = std::move(work)](const Step& step) { *result = work(step); }));
    return std::move(*result).value();
  }

  bool IsStalled(std::string_view path) const;

 private:
  class Pool;
  Result<> Await(std::string_view path, std::function<void(const Step&)> work);

  std::shared_ptr<Pool> pool_;
};

}  // namespace unwindfs::tree
