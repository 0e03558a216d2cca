// The binaries of a recording that is still being made, each opened as soon as its mapping arrives.
// A program that is built, run for a moment and deleted is gone before its samples have their turn.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "convert/binary/locator.h"
#include "convert/binary/search.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

class HeldBinaries {
 public:
  HeldBinaries(BinarySearch search, RecordingFacts facts);

  // One thread at a time may call it.
  void Hold(const perf::Mmap& mmap);
  // It has no file unless one is held. Any thread may call it.
  LocatedBinary Take(const process::FileIdentity& identity);

 private:
  const BinaryLocator locator_;
  std::map<process::FileIdentity, int> tries_;
  uint64_t copied_bytes_ = 0;
  std::mutex mutex_;
  std::map<process::FileIdentity, LocatedBinary> held_;
};

// The same search, which for a pipe also finds what is held as `recording` is read.
BinarySearch HoldBinariesOf(perf::Recording& recording, BinarySearch search,
                            const RecordingFacts& facts);

}  // namespace unwindfs::binary
