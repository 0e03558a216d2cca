// The kinds of thing that a recording can reveal, and how much of each was found.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "convert/audit/audit.h"
#include "convert/base/bytes.h"

namespace unwindfs::audit {

enum class Leak {
  // Forbidden by both policies.
  kStack,
  kRegisters,
  kArguments,
  kPayloads,
  kStrayFrames,
  kDataMappings,
  kTraceData,
  kKernelCode,
  kJitData,
  kPadding,
  kUnknownRecords,
  kUnknownFeatures,
  kForeignBundle,
  kOtherFiles,
  // Forbidden by the anonymous policy.
  kEventFields,
  kKernelTables,
  kCodeAddresses,
  kDataAddresses,
  kPaths,
  kHost,
  kContainers,
  kInodes,
  kClock,
  kPids,
  // Allowed by both.
  kNames,
  kSymbols,
  kBuildIds,
};
inline constexpr size_t kLeakKinds = static_cast<size_t>(Leak::kBuildIds) + 1;

class Tally {
 public:
  void Add(Leak leak, uint64_t count = 1) { counts_[static_cast<size_t>(leak)] += count; }
  // Zeros tell nothing, so these count only what is not zero.
  void AddNonzero(Leak leak, Bytes bytes);
  void AddIfSet(Leak leak, uint64_t value) { Add(leak, value != 0 ? 1 : 0); }

  // The text of a field, up to its first NUL. What follows that is padding.
  std::string_view Text(Bytes field);

  std::vector<AuditFinding> Findings(sanitize::Policy policy) const;

 private:
  std::array<uint64_t, kLeakKinds> counts_{};
};

}  // namespace unwindfs::audit
