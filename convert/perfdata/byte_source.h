// Sequential bytes, held in blocks that stay alive for as long as a record points into them.
#pragma once

#include <cstdint>
#include <memory>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs::perf {

// A region of memory from mmap or the heap, which is freed with its last owner.
class Block {
 public:
  Block(void* data, size_t size, bool is_file) : data_(data), size_(size), is_file_(is_file) {}
  explicit Block(size_t size) : heap_(new uint8_t[size]), data_(heap_.get()), size_(size) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  uint8_t* data() const { return static_cast<uint8_t*>(data_); }
  size_t size() const { return size_; }
  bool is_file() const { return is_file_; }
  // Takes a file's pages out of resident memory. They come back when they are next read.
  void DropPages() const;

 private:
  std::unique_ptr<uint8_t[]> heap_;
  void* data_;
  size_t size_;
  bool is_file_ = false;
};

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // The bytes at hand: at least `need` of them unless the source has no more. `need` is at most
  // the size of a record.
  Result<Bytes> Peek(size_t need) {
    if (window_.size() < need) TRY(Refill(need));
    return window_;
  }
  // `count` is at most what Peek gave.
  void Consume(size_t count) {
    window_ = window_.subspan(count);
    offset_ += count;
  }

  uint64_t offset() const { return offset_; }
  // Holds what Peek last gave.
  const std::shared_ptr<const Block>& block() const { return block_; }

 protected:
  virtual Result<> Refill(size_t need) = 0;

  Bytes window_;
  uint64_t offset_ = 0;
  std::shared_ptr<const Block> block_;
};

// Who fetches the pages that are not in memory. The many files of a directory get no thread each.
enum class Fetcher { kOwnThread, kReader };

// The bytes from `begin` to `end` of a regular file, mapped a few megabytes at a time.
std::unique_ptr<ByteSource> MapFileRange(int fd, uint64_t begin, uint64_t end, Fetcher fetcher);
// The rest of a pipe. It starts at `offset` with `taken`, which must outlive it.
std::unique_ptr<ByteSource> ReadPipe(int fd, uint64_t offset, Bytes taken);

// A source whose bytes have to be put into memory.
class BufferedSource : public ByteSource {
 protected:
  BufferedSource();
  // Fills the start of `room`, and says how much. 0 means that there is no more for now.
  virtual Result<size_t> Produce(std::span<uint8_t> room) = 0;

 private:
  class Pool;
  Result<> Refill(size_t need) final;

  std::shared_ptr<Pool> pool_;
  std::span<uint8_t> room_;  // Follows the window.
};

}  // namespace unwindfs::perf
