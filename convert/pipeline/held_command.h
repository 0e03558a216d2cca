// `unwindfs record` forks the user's command and holds it until perf has attached. Until its exec
// that process is a copy of unwindfs, which is no part of the profile. It is known by its name.
// Nor are the samples that its parent, and that one's later children, have until then.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"

namespace unwindfs::pipeline {

inline constexpr std::string_view kHeldCommandName = "unwindfs-held";

class HeldCommand {
 public:
  // Takes out the records of such processes. It must be given all records, in time order.
  Result<> RemoveFrom(std::vector<perf::Record>& records, const perf::Metadata& metadata);

 private:
  Result<bool> IsHeld(const perf::Record& record, const perf::Attr& attr);
  bool IsOfTheRecorder(uint32_t pid) const;

  absl::flat_hash_set<uint32_t> pids_;
  absl::flat_hash_map<uint32_t, uint32_t> parents_;  // Of the processes that perf described.
  uint64_t first_time_ns_ = 0;
};

}  // namespace unwindfs::pipeline
