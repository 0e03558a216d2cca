#include "convert/export/gzip_output.h"

#include <libdeflate.h>
#include <zlib.h>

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

Result<> StreamGzipped(int fd, const std::function<void(TextOutput&)>& write) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, 8, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    return FailWith(ENOMEM, "cannot start zlib");
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&stream, &deflateEnd);
  Blob packed(256 << 10);
  const auto pack = [&](Bytes text, int flush) -> Result<> {
    stream.next_in = const_cast<uint8_t*>(text.data());
    stream.avail_in = text.size();
    do {
      stream.next_out = packed.data();
      stream.avail_out = packed.size();
      deflate(&stream, flush);
      TRY(WriteAll(fd, {packed.data(), packed.size() - stream.avail_out}));
    } while (stream.avail_out == 0);
    return {};
  };
  TextOutput out([&](Bytes text) { return pack(text, Z_NO_FLUSH); });
  write(out);
  TRY(out.Flush());
  return pack({}, Z_FINISH);
}

}  // namespace unwindfs::exports
