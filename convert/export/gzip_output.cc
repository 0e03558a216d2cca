#include "convert/export/gzip_output.h"

#include <libdeflate.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <memory>

#include "convert/base/file_io.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, std::string_view text) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), &libdeflate_free_compressor);
  if (!compressor) return FailWith(ENOMEM, "cannot start libdeflate");
  const size_t room = libdeflate_gzip_compress_bound(compressor.get(), text.size());
  const auto packed = std::make_unique_for_overwrite<uint8_t[]>(room);
  const size_t size =
      libdeflate_gzip_compress(compressor.get(), text.data(), text.size(), packed.get(), room);
  return WriteAll(fd, {packed.get(), size});
}

Result<> GzipStream::Deflate(Bytes bytes, bool is_last) {
  if (!stream_) {
    stream_.reset(new z_stream(), [](z_stream* stream) {
      deflateEnd(stream);
      delete stream;
    });
    if (deflateInit2(stream_.get(), level_, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK) {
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
