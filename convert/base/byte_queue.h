// A queue of runs of bytes. They share blocks, so that a short run costs no allocation.
#pragma once

#include <cstddef>
#include <deque>

#include "convert/base/byte_writer.h"

namespace unwindfs {

class ByteQueue {
 public:
  bool empty() const { return starts_.empty(); }

  // Begins a run, which is all that is written to back() until the next begins.
  void Push();
  ByteWriter& back() { return blocks_.back(); }

  // Valid until the queue changes.
  Bytes front() const;
  void Pop();

 private:
  bool FrontEndsBlock() const { return starts_.size() == 1 || starts_[1] == 0; }

  std::deque<ByteWriter> blocks_;
  std::deque<size_t> starts_;  // Of each run in its block. Only a block's first starts at 0.
};

}  // namespace unwindfs
