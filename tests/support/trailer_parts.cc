#include "tests/support/trailer_parts.h"

#include <xxhash.h>
#include <zstd.h>

#include <cstdint>
#include <cstring>
#include <stdexcept>

namespace unwindfs {
namespace {

constexpr size_t kHeadBeforeSizes = 56;

uint64_t TrailerWord(std::string_view bytes, size_t at) {
  uint64_t word = 0;
  std::memcpy(&word, bytes.substr(at).data(), sizeof word);
  return word;
}

void AppendTrailerWord(uint64_t word, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

TrailerParts TrailerParts::Of(std::string_view profile) {
  const size_t start = TrailerWord(profile, profile.size() - 16);
  const std::string_view trailer = profile.substr(start);
  std::string body(TrailerWord(trailer, kHeadBeforeSizes), '\0');
  const std::string_view packed =
      trailer.substr(kHeadBeforeSizes + 16, TrailerWord(trailer, kHeadBeforeSizes + 8));
  if (ZSTD_decompress(body.data(), body.size(), packed.data(), packed.size()) != body.size()) {
    throw std::runtime_error("a trailer whose body has another size than its head says");
  }
  return {.view = std::string(profile.substr(0, start)),
          .head = std::string(trailer.substr(0, kHeadBeforeSizes)),
          .body = std::move(body)};
}

std::string TrailerParts::File() const {
  std::string packed(ZSTD_compressBound(body.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), body.data(), body.size(), 1));
  std::string file = view + head;
  AppendTrailerWord(body.size(), file);
  AppendTrailerWord(packed.size(), file);
  file += packed + std::string(-packed.size() % 8, '\0');
  AppendTrailerWord(view.size(), file);
  AppendTrailerWord(XXH3_64bits(file.data(), file.size()), file);
  return file;
}

}  // namespace unwindfs
