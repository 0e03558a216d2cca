// The files that running processes have mapped as code. Through them a file can be reached that no
// path leads to: one that has been replaced or deleted, or a memfd. One thread at a time may call.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/unique_fd.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

class LiveMappings {
 public:
  // It sees the processes of `owner`, which for root are all.
  explicit LiveMappings(uid_t owner) : owner_(owner) {}

  // O_PATH descriptors of the files that may be this one, for the caller to open with its own
  // rights and to check. `pid` mapped it; if that has exited, a child or a peer may still have it.
  std::vector<UniqueFd> Open(const process::FileIdentity& identity, uint32_t pid);

 private:
  struct Entry {
    uint32_t pid = 0;
    std::string range;           // Its name in /proc/PID/map_files.
    process::FileIdentity file;  // The path is today's.
  };

  void AddMappingsOf(uint32_t pid, std::vector<Entry>& entries) const;
  const std::vector<Entry>& OfAllProcesses();
  std::vector<UniqueFd> OpenMatching(const std::vector<Entry>& entries,
                                     const process::FileIdentity& identity, uint32_t pid) const;

  const uid_t owner_;
  std::optional<std::vector<Entry>> all_;
};

}  // namespace unwindfs::binary
