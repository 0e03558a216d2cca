#include "convert/perfdata/compressed_file.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "convert/base/file_io.h"

namespace unwindfs::perf {

std::optional<std::string> CompressedFileMessage(Bytes start) {
  struct Compressor {
    std::string_view program;
    std::string_view magic;
  };
  // pzstd starts with a skippable frame.
  constexpr auto kCompressors = std::to_array<Compressor>({{"gzip", "\x1f\x8b\x08"},
                                                           {"xz", "\xfd\x37zXZ"},
                                                           {"zstd", "\x28\xb5\x2f\xfd"},
                                                           {"zstd", "\x50\x2a\x4d\x18"},
                                                           {"bzip2", "BZh"},
                                                           {"lz4", "\x04\x22\x4d\x18"}});
  for (const Compressor& compressor : kCompressors) {
    if (!AsText(start).starts_with(compressor.magic)) continue;
    return fmt::format(
        "not a perf recording, but a file compressed with {0}: unpack it first, with `{0} -dc FILE "
        "> perf.data`{1}",
        compressor.program,
        compressor.program == "zstd" ? "; if it is a pack, it is damaged or came through a pipe"
                                     : "");
  }
  return std::nullopt;
}

std::optional<std::string> CompressedFileMessage(int fd) {
  std::array<uint8_t, 8> start{};
  return CompressedFileMessage(Bytes(start).first(ReadFullAt(fd, start, 0).value_or(0)));
}

}  // namespace unwindfs::perf
