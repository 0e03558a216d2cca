// Nodes or contents that a caller is about to come back for, by its thread and their path in the
// mount. Any thread may call it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace unwindfs::tree {

template <typename T>
class Expected {
 public:
  void Put(pid_t pid, std::string path, T value) {
    const std::lock_guard lock(mutex_);
    held_.insert_or_assign({pid, std::move(path)}, std::pair(std::move(value), Clock::now()));
  }

  std::optional<T> Peek(pid_t pid, const std::string& path) const {
    const std::lock_guard lock(mutex_);
    const auto found = held_.find({pid, path});
    return found != held_.end() ? std::optional(found->second.first) : std::nullopt;
  }

  std::optional<T> Take(pid_t pid, const std::string& path) {
    const std::lock_guard lock(mutex_);
    auto taken = held_.extract({pid, path});
    return taken ? std::optional(std::move(taken.mapped().first)) : std::nullopt;
  }

  void Cancel(pid_t pid) {
    const std::lock_guard lock(mutex_);
    held_.erase(held_.lower_bound({pid, ""}), held_.lower_bound({pid + 1, ""}));
  }

  // Lets go of those whose caller has not come back.
  void DropOld() {
    const Clock::time_point limit = Clock::now() - std::chrono::seconds(10);
    const std::lock_guard lock(mutex_);
    std::erase_if(held_, [&](const auto& item) { return item.second.second < limit; });
  }

 private:
  using Clock = std::chrono::steady_clock;

  mutable std::mutex mutex_;
  std::map<std::pair<pid_t, std::string>, std::pair<T, Clock::time_point>> held_;
};

}  // namespace unwindfs::tree
