#include "convert/export/gzip_output.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "convert/base/check.h"
#include "convert/base/file_io.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, const std::function<void(TextOutput&)>& fill) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, 3, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    return MakeFailure(ErrorKind::kSystem, ENOMEM, "cannot start zlib", {});
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> closer(&stream, &deflateEnd);
  Blob block(256 << 10);
  const auto compress = [&](Bytes bytes, int flush) -> Result<> {
    do {
      if (stream.avail_in == 0) {
        stream.next_in = const_cast<uint8_t*>(bytes.data());
        stream.avail_in = std::min<size_t>(bytes.size(), 1 << 30);
        bytes = bytes.subspan(stream.avail_in);
      }
      stream.next_out = block.data();
      stream.avail_out = block.size();
      const int status = deflate(&stream, flush);
      CHECK(status != Z_STREAM_ERROR);
      TRY(WriteAll(fd, Bytes(block).first(block.size() - stream.avail_out)));
    } while (stream.avail_out == 0 || !bytes.empty());
    return {};
  };
  TextOutput out([&](Bytes bytes) { return compress(bytes, Z_NO_FLUSH); });
  fill(out);
  TRY(out.Flush());
  return compress({}, Z_FINISH);
}

}  // namespace unwindfs::exports
