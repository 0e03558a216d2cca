// A thread that waits for the disk, so that the threads that convert need not. The kernel's own
// read-ahead is a megabyte or so, and stands still whenever they are all busy.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace unwindfs::perf {

class ReadAhead {
 public:
  // Brings the file into the page cache from `begin`, which is a multiple of the page size.
  ReadAhead(int fd, uint64_t begin, uint64_t end);

  // It keeps a fixed distance in front of this offset.
  void NoteReaderAt(uint64_t offset);

 private:
  void Run(const std::stop_token& stop, int fd, uint64_t offset, uint64_t end);

  std::mutex mutex_;
  std::condition_variable_any moved_;
  uint64_t reader_;
  std::jthread thread_;
};

}  // namespace unwindfs::perf
