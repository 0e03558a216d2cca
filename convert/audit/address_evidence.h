// The mappings, addresses and ids of a whole recording. Leaks are counted at its end, so the order
// of the records does not matter, and a mapping vouches for a frame whenever it was made.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "convert/audit/tally.h"

namespace unwindfs::audit {

class AddressEvidence {
 public:
  void CodeMapping(uint32_t pid, uint64_t start, uint64_t length);
  void DataMapping(uint64_t start, uint64_t length);
  void Fork(uint32_t child, uint32_t parent);

  void Code(uint64_t address) { code_.insert(address); }
  void Data(uint64_t address) { data_.insert(address); }
  // A user frame that is not the leaf. Under kNoPid, any process's code will do.
  void Caller(uint32_t pid, uint64_t address) { callers_[pid].insert(address); }
  void Task(uint32_t id) { tasks_.insert(id); }

  void CountLeaks(Tally& tally);

 private:
  using Range = std::pair<uint64_t, uint64_t>;  // Start and end.

  uint64_t CountStrayCallers(uint32_t pid, const absl::flat_hash_set<uint64_t>& callers) const;
  uint64_t CountUnusedDataMappings() const;

  absl::flat_hash_map<uint32_t, std::vector<Range>> code_mappings_;  // All of them under kNoPid.
  std::vector<Range> data_mappings_;
  absl::flat_hash_map<uint32_t, std::vector<uint32_t>> parents_;  // Pids are reused.
  absl::flat_hash_map<uint32_t, absl::flat_hash_set<uint64_t>> callers_;
  absl::flat_hash_set<uint64_t> code_;
  absl::flat_hash_set<uint64_t> data_;
  absl::flat_hash_set<uint32_t> tasks_;
};

}  // namespace unwindfs::audit
