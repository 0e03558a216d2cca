#include "convert/audit/address_evidence.h"

#include <algorithm>

#include "convert/perfdata/format.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/synthetic_layout.h"

namespace unwindfs::audit {
namespace {

using AuditedRange = std::pair<uint64_t, uint64_t>;

// Bounds the work for each process. Code that only a remoter ancestor mapped vouches for nothing.
constexpr size_t kMostAuditedAncestors = 4096;

AuditedRange SaturatedRange(uint64_t start, uint64_t length) {
  return {start, start + std::min(length, UINT64_MAX - start)};
}

// Afterwards each range ends at the highest end so far, so that one search answers for all.
void PrepareRanges(std::vector<AuditedRange>& ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (size_t i = 1; i < ranges.size(); ++i) {
    ranges[i].second = std::max(ranges[i].second, ranges[i - 1].second);
  }
}

bool RangesHold(const std::vector<AuditedRange>& ranges, uint64_t address) {
  const auto after =
      std::upper_bound(ranges.begin(), ranges.end(), AuditedRange{address, UINT64_MAX});
  return after != ranges.begin() && address < std::prev(after)->second;
}

bool IsOriginalAddress(uint64_t address) {
  // The symbol by which perf relocates the kernel may lie a little before its mapping.
  constexpr uint64_t kLowestKernelAddress = sanitize::kSyntheticKernelStart - (1ULL << 32);
  return address != 0 &&
         (address < sanitize::kSyntheticUserStart || address > sanitize::kSyntheticUserEnd) &&
         (address < kLowestKernelAddress || address > sanitize::kSyntheticKernelEnd);
}

}  // namespace

void AddressEvidence::CodeMapping(uint32_t pid, uint64_t start, uint64_t length) {
  Code(start);
  code_mappings_[pid].push_back(SaturatedRange(start, length));
  if (pid != perf::kNoPid) code_mappings_[perf::kNoPid].push_back(SaturatedRange(start, length));
}

void AddressEvidence::DataMapping(uint64_t start, uint64_t length) {
  data_mappings_.push_back(SaturatedRange(start, length));
}

void AddressEvidence::Fork(uint32_t child, uint32_t parent) {
  if (child != parent) parents_[child].push_back(parent);
}

void AddressEvidence::CountLeaks(Tally& tally) {
  for (auto& process : code_mappings_) PrepareRanges(process.second);
  for (const auto& [pid, callers] : callers_) {
    tally.Add(Leak::kStrayFrames, CountStrayCallers(pid, callers));
  }
  data_.erase(0);
  tally.Add(Leak::kDataMappings, CountUnusedDataMappings());
  tally.Add(Leak::kDataAddresses, data_.size() + data_mappings_.size());
  tally.Add(Leak::kCodeAddresses, std::count_if(code_.begin(), code_.end(), IsOriginalAddress));
  tally.Add(Leak::kPids, std::count_if(tasks_.begin(), tasks_.end(), [](uint32_t id) {
              return id != 0 && id < sanitize::kFirstSyntheticPid;
            }));
}

uint64_t AddressEvidence::CountStrayCallers(uint32_t pid,
                                            const absl::flat_hash_set<uint64_t>& callers) const {
  std::vector<uint64_t> stray(callers.begin(), callers.end());
  std::vector<uint32_t> lineage = {pid};
  absl::flat_hash_set<uint32_t> seen = {pid};
  for (size_t i = 0; i < std::min(lineage.size(), kMostAuditedAncestors) && !stray.empty(); ++i) {
    if (const auto code = code_mappings_.find(lineage[i]); code != code_mappings_.end()) {
      std::erase_if(stray, [&](uint64_t address) { return RangesHold(code->second, address); });
    }
    if (const auto parents = parents_.find(lineage[i]); parents != parents_.end()) {
      for (const uint32_t parent : parents->second) {
        if (seen.insert(parent).second) lineage.push_back(parent);
      }
    }
  }
  return stray.size();
}

uint64_t AddressEvidence::CountUnusedDataMappings() const {
  std::vector<uint64_t> sampled(data_.begin(), data_.end());
  std::sort(sampled.begin(), sampled.end());
  return std::count_if(data_mappings_.begin(), data_mappings_.end(), [&](const Range& range) {
    const auto first = std::lower_bound(sampled.begin(), sampled.end(), range.first);
    return first == sampled.end() || *first >= range.second;
  });
}

}  // namespace unwindfs::audit
