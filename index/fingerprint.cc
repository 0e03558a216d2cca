#include "index/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/perfdata/format.h"
#include "index/checksum.h"

namespace unwindfs::index {

Result<uint64_t> FingerprintOf(const perf::RecordingFiles& files, uint64_t max_size) {
  constexpr uint64_t kSampledBytes = 16 << 10;
  constexpr uint64_t kGaps = 3;
  uint64_t fingerprint = 0;
  for (size_t part = 0; part <= files.parts.size(); ++part) {
    const int fd = (part == 0 ? files.main : files.parts[part - 1]).get();
    const uint64_t size = std::min(TRY(SizeOfFile(fd)), max_size);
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
