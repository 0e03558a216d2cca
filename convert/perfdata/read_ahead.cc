#include "convert/perfdata/read_ahead.h"

#include <sys/mman.h>

#include <algorithm>
#include <system_error>

namespace unwindfs::perf {

ReadAhead::ReadAhead(int fd, uint64_t begin, uint64_t end) : reader_(begin) {
  try {
    thread_ = std::jthread([=, this](const std::stop_token& stop) { Run(stop, fd, begin, end); });
  } catch (const std::system_error&) {
    // The system allows no more threads. The reader gets the same bytes later.
  }
}

void ReadAhead::NoteReaderAt(uint64_t offset) {
  const std::lock_guard lock(mutex_);
  reader_ = offset;
  moved_.notify_one();
}

// Not POSIX_FADV_WILLNEED, which fills the cache with single pages that are slow to map.
void ReadAhead::Run(const std::stop_token& stop, int fd, uint64_t offset, uint64_t end) {
  constexpr uint64_t kStep = 4 << 20;
  constexpr uint64_t kLead = 64 << 20;
  for (; offset < end; offset += kStep) {
    std::unique_lock lock(mutex_);
    moved_.wait(lock, stop, [&] { return offset < reader_ + kLead; });
    lock.unlock();
    if (stop.stop_requested()) return;
    const uint64_t size = std::min(kStep, end - offset);
    void* data =
        mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, static_cast<off_t>(offset));
    if (data == MAP_FAILED) return;
    munmap(data, size);
  }
}

}  // namespace unwindfs::perf
