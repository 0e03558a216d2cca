#include "index/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>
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

}  // namespace unwindfs::index
