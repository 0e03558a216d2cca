// The rules that any thread has found in one binary, by range of addresses. Most functions have one
// rule for all their calls, so this saves most of the calls to libdw. Any thread may call it.
#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <mutex>

#include "convert/arch/rule.h"
#include "convert/base/address.h"

namespace unwindfs::cfi {

class RowCache {
 public:
  // Null when no row holds the address.
  const arch::Rule* Find(ElfAddr address) {
    Shard& shard = ShardOf(address);
    const std::lock_guard lock(shard.mutex);
    const auto row = shard.rows.lower_bound(address);
    return row != shard.rows.end() && row->second.first <= address ? row->second.rule : nullptr;
  }

  // Borrows the rule. A row that was added before with the same end is widened.
  void Add(ElfAddr first, uint64_t size, const arch::Rule& rule) {
    Shard& shard = ShardOf(first);
    const ElfAddr last{Raw(first) + std::min(size - 1, ~Raw(first) % kShardBytes)};
    const std::lock_guard lock(shard.mutex);
    shard.rows.insert_or_assign(last, Entry{first, &rule});
  }

 private:
  static constexpr uint64_t kShardBytes = 16 << 10;  // No row crosses a multiple of this.

  struct Entry {
    ElfAddr first;
    const arch::Rule* rule;
  };
  struct alignas(64) Shard {
    std::mutex mutex;
    absl::btree_map<ElfAddr, Entry> rows;  // By their last address.
  };

  Shard& ShardOf(ElfAddr address) { return shards_[Raw(address) / kShardBytes % shards_.size()]; }

  std::array<Shard, 32> shards_;
};

}  // namespace unwindfs::cfi
