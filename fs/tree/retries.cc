#include "fs/tree/retries.h"

namespace unwindfs::tree {

void Retries::Expect(pid_t pid, const Place& place, Retry retry) {
  const std::lock_guard lock(mutex_);
  expected_[KeyOf(pid, place)] = {std::move(retry), Clock::now()};
}

std::shared_ptr<const Content> Retries::Peek(pid_t pid, const Place& place) const {
  const std::lock_guard lock(mutex_);
  const auto found = expected_.find(KeyOf(pid, place));
  return found == expected_.end() ? nullptr : found->second.first.content;
}

std::optional<Retry> Retries::Take(pid_t pid, const Place& place) {
  const std::lock_guard lock(mutex_);
  auto taken = expected_.extract(KeyOf(pid, place));
  if (!taken) return std::nullopt;
  return std::move(taken.mapped().first);
}

void Retries::Cancel(pid_t pid) {
  const std::lock_guard lock(mutex_);
  std::erase_if(expected_, [&](const auto& item) { return std::get<0>(item.first) == pid; });
}

void Retries::DropOld() {
  const Clock::time_point limit = Clock::now() - std::chrono::seconds(10);
  const std::lock_guard lock(mutex_);
  std::erase_if(expected_, [&](const auto& item) { return item.second.second < limit; });
}

}  // namespace unwindfs::tree
