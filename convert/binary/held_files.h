// The files of a recording that is still being made, each opened as soon as it is heard of. A
// program that is built, run for a moment and deleted is gone before its samples have their turn,
// and a container may be gone before its JIT code is named. Any thread may call it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include <atomic>
#include <vector>
#include "convert/base/unique_fd.h"
#include "convert/binary/locator.h"
#include "convert/binary/search.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

class HeldFiles : public std::enable_shared_from_this<HeldFiles> {
 public:
  HeldFiles(BinarySearch search, RecordingFacts facts);

  // One thread at a time may call these two. Hold waits only briefly for a filesystem.
  void NoteFork(const perf::Task& fork);
  void Hold(const perf::Mmap& mmap);
  // It has no file unless one is held.
  LocatedBinary Take(const process::MappedFile& file);
  // Whether looking for the file has not ended, so that looking again would hang too.
  bool IsHung(const process::FileIdentity& identity) const;

  // For a runtime's map or jitdump, once it is known to be the right one.
  void Keep(const std::string& key, int fd);
  UniqueFd Reopen(const std::string& key) const;

 private:
  void Seek(process::MappedFile file, const std::vector<uint32_t>& pids);
  void CopyIfAtRisk(const process::MappedFile& file, uint64_t most_bytes, LocatedBinary& located);

  const BinaryLocator locator_;
  std::map<uint32_t, uint32_t> parents_;  // By pid.
  std::atomic<uint64_t> copied_bytes_ = 0;
  mutable std::mutex mutex_;
  std::map<process::FileIdentity, int> tries_;
  std::set<std::string> hung_paths_;
  std::map<process::FileIdentity, LocatedBinary> held_;
  std::map<std::string, UniqueFd> kept_;
};

// The same search, which for a pipe also finds what is held as `recording` is read.
BinarySearch HoldFilesOf(perf::Recording& recording, BinarySearch search,
                         const RecordingFacts& facts);

// A mapping outlives a file that is deleted or replaced, but shows what is written over it in
// place. Null if that has happened.
std::unique_ptr<ElfFile> CopyOfHeldFile(const ElfFile& held);

}  // namespace unwindfs::binary
