#include "convert/sanitize/origins.h"

#include <algorithm>

namespace unwindfs::sanitize {

uint32_t Origins::Pid(uint32_t view_pid) const {
  const auto found = pids.find(view_pid);
  return found == pids.end() ? view_pid : found->second;
}

RuntimeAddr Origins::Address(RuntimeAddr view_address) const {
  auto found = ranges.upper_bound(view_address);
  if (found == ranges.begin()) return view_address;
  const auto& [start, range] = *--found;
  const uint64_t offset = Raw(view_address) - Raw(start);
  return offset < range.length ? RuntimeAddr{Raw(range.original) + offset} : view_address;
}

const process::FileIdentity& Origins::File(const process::FileIdentity& view_file) const {
  const auto found = files.find(view_file.path);
  return found == files.end() ? view_file : found->second;
}

uint64_t Origins::ViewTime(uint64_t time_ns) const {
  if (!first_time_ns || time_ns == 0) return time_ns;
  if (time_ns >= *first_time_ns) return kFirstSyntheticTimeNs + (time_ns - *first_time_ns);
  return kFirstSyntheticTimeNs - std::min(*first_time_ns - time_ns, kFirstSyntheticTimeNs - 1);
}

}  // namespace unwindfs::sanitize
