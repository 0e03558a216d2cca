#include "index/fingerprint.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/perfdata/format.h"
#include "index/checksum.h"

namespace unwindfs::index {
namespace {

std::vector<int> DataFilesOf(const perf::RecordingFiles& files) {
  std::vector<int> fds = {files.main.get()};
  for (const UniqueFd& part : files.parts) fds.push_back(part.get());
  return fds;
}

}  // namespace

Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size) {
  constexpr uint64_t kSampledBytes = 16 << 10;
  constexpr uint64_t kGaps = 3;
  uint64_t fingerprint = 0;
  for (const int fd : DataFilesOf(files)) {
    struct stat status {};
    if (fstat(fd, &status) != 0) return FailErrno("cannot stat the recording");
    const uint64_t size = std::min<uint64_t>(status.st_size, max_size);
    const uint64_t begin = std::min<uint64_t>(size, perf::kFileHeaderSize);
    Blob piece(std::min(size - begin, kSampledBytes));
    for (uint64_t i = 0; i <= kGaps; ++i) {
      TRY(ReadFullAt(fd, piece, begin + (size - begin - piece.size()) * i / kGaps));
      fingerprint = Checksum(piece, fingerprint + size);
    }
  }
  return fingerprint;
}

Result<std::string> HashOfContent(const perf::RecordingFiles& files, const std::stop_token& stop) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (XXH3_128bits_reset(state.get()) != XXH_OK) return FailErrno("cannot hash the recording");
  Blob piece(size_t{256} << 10);
  for (const int fd : DataFilesOf(files)) {
    for (uint64_t offset = 0, size = piece.size(); size == piece.size(); offset += size) {
      errno = ECANCELED;
      if (stop.stop_requested()) return FailErrno("stopped");
      size = TRY(ReadFullAt(fd, piece, offset));
      XXH3_128bits_update(state.get(), piece.data(), size);
    }
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace unwindfs::index
