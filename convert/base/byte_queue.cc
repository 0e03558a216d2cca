#include "convert/base/byte_queue.h"

namespace unwindfs {
namespace {

constexpr size_t kBlockBytes = 64 << 10;
constexpr size_t kRoomForLastRun = 16 << 10;

}  // namespace

void ByteQueue::Push() {
  if (empty() || back().size() == 0 || back().size() > kBlockBytes - kRoomForLastRun) {
    blocks_.emplace_back().Reserve(kBlockBytes);
  }
  starts_.push_back(back().size());
}

Bytes ByteQueue::front() const {
  const Bytes block = blocks_.front().bytes();
  return block.first(FrontEndsBlock() ? block.size() : starts_[1]).subspan(starts_[0]);
}

void ByteQueue::Pop() {
  if (FrontEndsBlock()) blocks_.pop_front();
  starts_.pop_front();
}

}  // namespace unwindfs
