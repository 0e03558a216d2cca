#include "convert/base/file_copy.h"

#include <unistd.h>

#include <algorithm>

#include "convert/base/file_io.h"

namespace unwindfs {

Result<> CopyRange(int from, uint64_t offset, uint64_t size, int to) {
  const uint64_t end = offset + size;
  // Whatever stops this, the loop below either gets past it or reports it.
  while (offset < end) {
    auto position = static_cast<off_t>(offset);
    const ssize_t copied = copy_file_range(from, &position, to, nullptr, end - offset, 0);
    if (copied <= 0) break;
    offset += copied;
  }
  Blob buffer(std::min<uint64_t>(end - offset, 256 << 10));
  while (offset < end) {
    const auto piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), end - offset));
    if (TRY(ReadFullAt(from, piece, offset)) != piece.size()) {
      errno = EIO;
      return FailErrno("a file shrank while it was being copied");
    }
    TRY(WriteAll(to, piece));
    offset += piece.size();
  }
  return {};
}

}  // namespace unwindfs
