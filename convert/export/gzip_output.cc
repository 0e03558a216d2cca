#include "convert/export/gzip_output.h"

#include <libdeflate.h>

#include <cerrno>
#include <memory>

#include "convert/base/file_io.h"

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, std::string_view text) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), &libdeflate_free_compressor);
  if (!compressor) return MakeFailure(ErrorKind::kSystem, ENOMEM, "cannot start libdeflate", {});
  const size_t room = libdeflate_gzip_compress_bound(compressor.get(), text.size());
  const auto packed = std::make_unique_for_overwrite<uint8_t[]>(room);
  const size_t size =
      libdeflate_gzip_compress(compressor.get(), text.data(), text.size(), packed.get(), room);
  return WriteAll(fd, {packed.get(), size});
}

}  // namespace unwindfs::exports
