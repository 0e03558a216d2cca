#include "convert/perfdata/byte_source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "convert/perfdata/read_ahead.h"

namespace unwindfs::perf {
namespace {

constexpr uint64_t kHugePageSize = 2 << 20;
constexpr uint64_t kFileWindowSize = 8 << 20;
constexpr uint64_t kRecordRoom = 64 << 10;

// The kernel says yes for every page of a file that the caller neither owns nor may write.
bool IsInMemory(uint8_t* page) {
  unsigned char state = 0;
  return mincore(page, 1, &state) != 0 || (state & 1) != 0;
}

class FileRange final : public ByteSource {
 public:
  FileRange(int fd, uint64_t begin, uint64_t end, Fetcher fetcher)
      : fd_(fd), end_(end), fetcher_(fetcher) {
    offset_ = begin;
    // Not MADV_SEQUENTIAL, with which a cold read takes three times as long.
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
  }

 private:
  // Windows overlap by the size of a record, so that each record is whole in one of them.
  Result<> Refill(size_t /*need*/) override {
    if (offset_ + window_.size() >= end_) return {};
    const uint64_t start = offset_ / kHugePageSize * kHugePageSize;
    const uint64_t size = std::min(end_ - start, kFileWindowSize + kRecordRoom);
    void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd_, static_cast<off_t>(start));
    if (data == MAP_FAILED) return FailErrno("cannot map the file at {:#x}", start);
    block_ = std::make_shared<Block>(data, size, true);
    window_ = Bytes(block_->data(), size).subspan(offset_ - start);
    if (read_ahead_) {
      read_ahead_->NoteReaderAt(start);
    } else if (fetcher_ == Fetcher::kOwnThread && size > kFileWindowSize &&
               !IsInMemory(block_->data() + kFileWindowSize)) {
      read_ahead_.emplace(fd_, start, end_);
    }
    return {};
  }

  int fd_;
  uint64_t end_;
  Fetcher fetcher_;
  std::optional<ReadAhead> read_ahead_;  // Started late, since it slows a file that is in memory.
};

class Pipe final : public BufferedSource {
 public:
  Pipe(int fd, uint64_t offset, Bytes taken) : fd_(fd), taken_(taken) { offset_ = offset; }

 private:
  Result<size_t> Produce(std::span<uint8_t> room) override {
    if (const size_t size = std::min(taken_.size(), room.size()); size > 0) {
      std::copy_n(taken_.begin(), size, room.begin());
      taken_ = taken_.subspan(size);
      return size;
    }
    while (true) {
      const ssize_t size = read(fd_, room.data(), room.size());
      if (size >= 0) return size;
      if (errno != EINTR) return FailErrno("cannot read at {:#x}", offset_);
    }
  }

  int fd_;
  Bytes taken_;
};

}  // namespace

Block::~Block() {
  if (heap_ == nullptr) munmap(data_, size_);
}

void Block::DropPages() const {
  if (is_file_) madvise(data_, size_, MADV_DONTNEED);
}

std::unique_ptr<ByteSource> MapFileRange(int fd, uint64_t begin, uint64_t end, Fetcher fetcher) {
  return std::make_unique<FileRange>(fd, begin, end, fetcher);
}

std::unique_ptr<ByteSource> ReadPipe(int fd, uint64_t offset, Bytes taken) {
  return std::make_unique<Pipe>(fd, offset, taken);
}

// Reuses blocks, because fresh memory costs more than filling it does. Any thread may return one.
class BufferedSource::Pool : public std::enable_shared_from_this<Pool> {
 public:
  Result<std::shared_ptr<const Block>> Take() {
    const std::lock_guard lock(mutex_);
    if (all_.empty()) {
      // A small recording needs no other, and the heap has the pages that the last one used.
      free_.push_back(all_.emplace_back(std::make_unique<Block>(kHugePageSize)).get());
    } else if (free_.empty()) {
      void* data =
          mmap(nullptr, kHugePageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (data == MAP_FAILED) return FailErrno("cannot allocate a buffer");
      madvise(data, kHugePageSize, MADV_HUGEPAGE);
      free_.push_back(all_.emplace_back(std::make_unique<Block>(data, kHugePageSize, false)).get());
    }
    const Block* block = free_.back();
    free_.pop_back();
    return std::shared_ptr<const Block>(block, [pool = shared_from_this()](const Block* done) {
      const std::lock_guard return_lock(pool->mutex_);
      pool->free_.push_back(done);
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> all_;
  std::vector<const Block*> free_;
};

BufferedSource::BufferedSource() : pool_(std::make_shared<Pool>()) {}

Result<> BufferedSource::Refill(size_t need) {
  if (window_.size() + room_.size() < need) {
    std::shared_ptr<const Block> next = TRY(pool_->Take());
    std::ranges::copy(window_, next->data());
    window_ = Bytes(next->data(), window_.size());
    room_ = std::span(next->data(), next->size()).subspan(window_.size());
    block_ = std::move(next);
  }
  while (window_.size() < need) {
    const size_t size = TRY(Produce(room_));
    if (size == 0) break;
    window_ = Bytes(window_.data(), window_.size() + size);
    room_ = room_.subspan(size);
  }
  return {};
}

}  // namespace unwindfs::perf
