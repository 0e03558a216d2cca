#include "convert/base/byte_writer.h"

#include <algorithm>

namespace unwindfs {

void ByteWriter::Grow(size_t count) {
  capacity_ = std::max({size_t{256}, capacity_ * 2, size_ + count});
  auto larger = std::make_unique_for_overwrite<uint8_t[]>(capacity_);
  if (size_ > 0) std::memcpy(larger.get(), data_.get(), size_);
  data_ = std::move(larger);
}

}  // namespace unwindfs
