#include "convert/profile/process_rows.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

namespace unwindfs::profile {

struct ProcessSummer::Process {
  Part named;
  WeightSum now;
  WeightSum base;
};

void ProcessSummer::Add(const StackSums& sums, std::span<const WeightSum> of_threads,
                        bool is_base) {
  std::vector<uint32_t> tasks;
  tasks.reserve(sums.tasks.size());
  for (const Thread& task : sums.tasks) {
    const auto [entry, is_new] = task_numbers_.try_emplace(
        {strings_.Intern(task.host), strings_.Intern(task.comm)}, tasks_.size());
    if (is_new) tasks_.push_back(entry->first);
    tasks.push_back(entry->second);
  }
  for (size_t index = 0; index < of_threads.size(); ++index) {
    const auto [pid, tid, task] = sums.threads[index];
    const WeightSum& sum = of_threads[index];
    if (sum.empty()) continue;
    Bucket& bucket = buckets_[pid % buckets_.size()];
    if (bucket.parts.size() == bucket.parts.capacity()) {
      Merge(bucket);
      bucket.parts.reserve(bucket.merged + bucket.merged / 4 + 16);
    }
    bucket.parts.push_back({pid, tasks[task], tid != pid, is_base, sum.weight, sum.squares});
  }
}

void ProcessSummer::Merge(Bucket& bucket) const {
  const auto key = [this](const Part& part) {
    return std::tuple(HostOf(part), uint32_t{part.task}, bool{part.is_later_thread},
                      bool{part.is_base});
  };
  std::vector<Part>& parts = bucket.parts;
  const auto unsorted = parts.begin() + std::exchange(bucket.merged, 0);
  const auto is_before = [&key](const Part& a, const Part& b) {
    return a.pid != b.pid ? a.pid < b.pid : key(a) < key(b);
  };
  std::sort(unsorted, parts.end(), is_before);
  std::inplace_merge(parts.begin(), unsorted, parts.end(), is_before);
  for (const Part& part : parts) {
    if (bucket.merged == 0 || is_before(parts[bucket.merged - 1], part)) {
      parts[bucket.merged++] = part;
    } else {
      parts[bucket.merged - 1].weight += part.weight;
      parts[bucket.merged - 1].squares += part.squares;
    }
  }
  parts.resize(bucket.merged);
}

// A process goes by the name of its first thread, or if that has no samples of its busiest.
ProcessSummer::Process ProcessSummer::Join(std::span<const Part> parts) const {
  const auto rank = [this](const Part& part) {
    return std::tuple(bool{part.is_later_thread}, bool{part.is_base}, ~part.weight,
                      std::string_view{CommOf(part)});
  };
  Process process{*std::ranges::min_element(parts, {}, rank)};
  for (const Part& part : parts) {
    (part.is_base ? process.base : process.now) += {0, part.weight, part.squares};
  }
  return process;
}

TopTable ProcessSummer::Table(uint64_t limit, double base_factor) && {
  const auto rank = [&](const Process& process) {
    const double change = static_cast<double>(process.now.weight) -
                          base_factor * static_cast<double>(process.base.weight);
    return std::tuple(-std::abs(change), ~process.now.weight, process.named.pid);
  };
  const auto comes_first = [&](const Process& a, const Process& b) {
    return rank(a) != rank(b) ? rank(a) < rank(b)
                              : strings_[HostOf(a.named)] < strings_[HostOf(b.named)];
  };
  TopTable table;
  std::vector<Process> kept;  // A heap, whose front is the next to go.
  for (Bucket& own : buckets_) {
    Bucket bucket = std::move(own);
    Merge(bucket);
    for (auto first = bucket.parts.begin(); first != bucket.parts.end();) {
      const auto end = std::find_if(first, bucket.parts.end(), [&](const Part& part) {
        return part.pid != first->pid || HostOf(part) != HostOf(*first);
      });
      const Process process = Join({std::exchange(first, end), end});
      if (kept.size() == limit) {
        ++table.left_out;
        if (kept.empty() || !comes_first(process, kept.front())) continue;
        std::pop_heap(kept.begin(), kept.end(), comes_first);
        kept.pop_back();
      }
      kept.push_back(process);
      std::push_heap(kept.begin(), kept.end(), comes_first);
    }
  }
  table.rows.reserve(kept.size());
  for (const auto& [named, now, base] : kept) {
    table.rows.push_back({.name = std::to_string(static_cast<int32_t>(named.pid)),
                          .now = TopAmounts::OfWhole(now),
                          .base = TopAmounts::OfWhole(base),
                          .host = strings_[HostOf(named)],
                          .label = CommOf(named)});
  }
  return table;
}

}  // namespace unwindfs::profile
