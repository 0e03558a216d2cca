// The way back from a view to the machine that was recorded, for finding the names of frames.
// It undoes the anonymous policy, so it is never part of a profile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "convert/base/address.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::sanitize {

inline constexpr uint64_t kFirstSyntheticTimeNs = 1'000'000'000;

// Where a table has no entry, as is usual under the standard policy, the view's value is the
// original.
struct Origins {
  struct Range {
    uint64_t length = 0;
    RuntimeAddr original{};
  };

  std::map<uint32_t, uint32_t> pids;
  std::map<RuntimeAddr, Range> ranges;  // By start. The synthetic layout is one for all processes.
  std::map<std::string, process::FileIdentity, std::less<>> files;  // By path in the view.
  std::optional<uint64_t> first_time_ns;  // What kFirstSyntheticTimeNs stands for.

  uint32_t Pid(uint32_t view_pid) const;
  RuntimeAddr Address(RuntimeAddr view_address) const;
  const process::FileIdentity& File(const process::FileIdentity& view_file) const;
  // The other way: a recorded time as the view has it.
  uint64_t ViewTime(uint64_t time_ns) const;
};

}  // namespace unwindfs::sanitize
