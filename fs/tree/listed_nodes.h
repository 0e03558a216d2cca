// What a lister has just been shown. `ls -l` looks up each name as it reads the directory, and that
// one lookup is answered from here, with no second visit to SOURCE. Nothing is left for the kernel
// to keep, since that would serve other callers too. Any thread may call it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include <tuple>
#include "fs/tree/caller.h"
#include "fs/tree/node_table.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {

class ListedNodes {
 public:
  using ByPath = std::unordered_map<std::string, Node>;

  void Put(const Caller& caller, std::string directory, ByPath nodes) {
    const std::lock_guard lock(mutex_);
    listings_[{caller.pid, caller.uid, std::move(directory)}] = {std::move(nodes),
                                                                 Clock::now() + kLife};
  }

  std::optional<Node> Take(const Caller& caller, const std::string& path) {
    const std::lock_guard lock(mutex_);
    const auto found = listings_.find({caller.pid, caller.uid, std::string(ParentPath(path))});
    if (found == listings_.end() || found->second.expiry < Clock::now()) return std::nullopt;
    auto taken = found->second.nodes.extract(path);
    return taken ? std::optional(std::move(taken.mapped())) : std::nullopt;
  }

  void DropOld() {
    const std::lock_guard lock(mutex_);
    std::erase_if(listings_, [](const auto& item) { return item.second.expiry < Clock::now(); });
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kLife{5};
  struct Listed {
    ByPath nodes;
    Clock::time_point expiry;
  };

  std::mutex mutex_;
  std::map<std::tuple<pid_t, uid_t, std::string>, Listed> listings_;
};

}  // namespace unwindfs::tree
