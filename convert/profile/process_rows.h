// The rows of a table by pid. A month of builds has millions of processes, so each takes a few
// bytes until it is known to be among the heaviest.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <string>
#include <utility>
#include "convert/profile/frame_labels.h"
#include "convert/profile/stack_sums.h"
#include "convert/profile/top_table.h"

namespace unwindfs::profile {

class ProcessSummer {
 public:
  void Add(const StackSums& sums, std::span<const WeightSum> of_threads, bool is_base);
  // The `limit` processes that differ most from their base times `base_factor`, in no order.
  TopTable Table(uint64_t limit, double base_factor) &&;

 private:
  // What some threads of a process weigh on one side. They have one name.
  struct Part {
    uint32_t pid = 0;
    uint32_t task : 30 = 0;
    bool is_later_thread : 1 = false;
    bool is_base : 1 = false;
    uint64_t weight = 0;
    double squares = 0;
  };
  // Its first `merged` parts are sorted and distinct.
  struct Bucket {
    std::vector<Part> parts;
    size_t merged = 0;
  };
  struct Process;

  uint32_t HostOf(const Part& part) const { return tasks_[part.task].first; }
  const std::string& CommOf(const Part& part) const { return strings_[tasks_[part.task].second]; }
  void Merge(Bucket& bucket) const;
  Process Join(std::span<const Part> parts) const;

  StringTable strings_;
  std::vector<std::pair<uint32_t, uint32_t>> tasks_;  // Hosts and names.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> task_numbers_;
  std::array<Bucket, 251> buckets_;  // By pid, so that each is sorted within the CPU's cache.
};

}  // namespace unwindfs::profile
