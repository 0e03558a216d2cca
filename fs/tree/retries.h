// Keeps a finished view for a caller whose open was answered with ESTALE, which makes the kernel
// look the name up again and open it once more, unseen. The recording may have grown again by then,
// and the view may have been evicted, but a second ESTALE would reach the program.
// Any thread may call it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "fs/tree/node_table.h"
#include "fs/tree/views.h"

namespace unwindfs::tree {

struct Retry {
  std::shared_ptr<const Content> content;
  NodeId refused;
};

class Retries {
 public:
  void Expect(pid_t pid, const Place& place, Retry retry);
  std::shared_ptr<const Content> Peek(pid_t pid, const Place& place) const;
  std::optional<Retry> Take(pid_t pid, const Place& place);
  void Cancel(pid_t pid);
  // Lets go of those whose caller was killed before it came back.
  void DropOld();

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::tuple<pid_t, std::string, std::string_view>;
  static Key KeyOf(pid_t pid, const Place& place) { return {pid, place.path, place.file->name}; }

  mutable std::mutex mutex_;
  std::map<Key, std::pair<Retry, Clock::time_point>> expected_;
};

}  // namespace unwindfs::tree
