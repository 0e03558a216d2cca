#include "convert/export/gzip_stream.h"

#include <zlib.h>

#include <array>
#include <cerrno>

#include "convert/base/file_io.h"

namespace unwindfs::exports {

Result<> GzipStream::Deflate(Bytes bytes, bool is_last) {
  if (!stream_) {
    stream_.reset(new z_stream(), [](z_stream* stream) {
      deflateEnd(stream);
      delete stream;
    });
    if (deflateInit2(stream_.get(), Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      return FailWith(ENOMEM, "cannot start zlib");
    }
  }
  stream_->next_in = const_cast<uint8_t*>(bytes.data());
  stream_->avail_in = bytes.size();
  std::array<uint8_t, 32 << 10> packed{};
  do {
    stream_->next_out = packed.data();
    stream_->avail_out = packed.size();
    deflate(stream_.get(), is_last ? Z_FINISH : Z_NO_FLUSH);
    TRY(WriteAll(fd_, {packed.data(), packed.size() - stream_->avail_out}));
  } while (stream_->avail_out == 0);
  return {};
}

}  // namespace unwindfs::exports
