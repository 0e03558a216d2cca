#include "convert/base/file_hash.h"

#include "convert/base/xxhash.h"

#include <memory>

#include "convert/base/file_io.h"

namespace unwindfs {

Result<FileHash> HashFile(int fd, uint64_t size, Bytes more) {
  // One state serves both widths.
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (XXH3_64bits_reset(state.get()) != XXH_OK) return FailErrno("cannot hash a file");
  const auto add = [&state](Bytes bytes) -> Result<> {
    XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
    return {};
  };
  TRY(ReadInPieces(fd, add, size));
  TRY(add(more));
  const XXH128_hash_t wide = XXH3_128bits_digest(state.get());
  return FileHash{XXH3_64bits_digest(state.get()), {wide.low64, wide.high64}};
}

}  // namespace unwindfs
