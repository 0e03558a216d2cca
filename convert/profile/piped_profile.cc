#include "convert/profile/piped_profile.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/perfdata/format.h"
#include "convert/perfdata/pipe_header.h"
#include "convert/profile/open.h"

namespace unwindfs::profile {
namespace {

constexpr uint64_t kMaxPipedHeaderBytes = 64 << 20;
constexpr uint64_t kMaxPipedViewBytes = uint64_t{4} << 30;

// False if the pipe ends before `size` bytes have been taken in all, or that is too many.
Result<bool> TakeUpTo(uint64_t size, perf::RecordingFiles& files) {
  Blob& taken = files.taken;
  const size_t had = taken.size();
  if (size > kMaxPipedHeaderBytes) return false;
  if (size <= had) return true;
  taken.resize(size);
  taken.resize(had + TRY(ReadFull(files.main.get(), std::span(taken).subspan(had))));
  return taken.size() == size;
}

// Takes the records that describe the events, and the header of the next.
Result<> TakeHeaderRecords(perf::RecordingFiles& files) {
  for (size_t at = perf::kPipeHeaderSize; TRY(TakeUpTo(at + perf::kRecordHeaderSize, files));) {
    const auto type = static_cast<perf::RecordType>(Load<uint32_t>(&files.taken[at]));
    const size_t length = Load<uint16_t>(&files.taken[at + 6]);
    if (!perf::IsPipeHeaderRecord(type) || length < 12 || !TRY(TakeUpTo(at + length, files))) break;
    // The tracing data follows its record.
    const bool has_more = type == perf::RecordType::kTracingData;
    at += length + (has_more ? AlignUp(size_t{Load<uint32_t>(&files.taken[at + 8])}, 8) : 0);
  }
  return {};
}

// In file mode the command line comes last, so only an event that copies stacks tells early.
Result<bool> FirstEventHasNoStacks(perf::RecordingFiles& files) {
  constexpr size_t kAttrsOffsetAt = 24;
  constexpr size_t kSampleTypeAt = 24;
  if (!TRY(TakeUpTo(perf::kFileHeaderSize, files))) return false;
  const uint64_t at =
      std::min(Load<uint64_t>(&files.taken[kAttrsOffsetAt]), kMaxPipedHeaderBytes) + kSampleTypeAt;
  return TRY(TakeUpTo(at + 8, files)) &&
         (Load<uint64_t>(&files.taken[at]) & perf::kSampleStackUser) == 0;
}

}  // namespace

Result<perf::RecordingFiles> HoldIfPipedView(perf::RecordingFiles files) {
  struct stat status {};
  if (fstat(files.main.get(), &status) != 0 || S_ISREG(status.st_mode) ||
      !TRY(TakeUpTo(perf::kPipeHeaderSize, files)) ||
      !AsText(files.taken).starts_with(perf::kPerfMagic)) {
    return files;
  }
  const bool is_pipe_mode = Load<uint64_t>(&files.taken[8]) == perf::kPipeHeaderSize;
  if (is_pipe_mode) TRY(TakeHeaderRecords(files));
  if (!is_pipe_mode && !TRY(FirstEventHasNoStacks(files))) return files;

  perf::RecordingFiles held{.name = files.name, .main = TRY(CreateMemoryFile())};
  TRY(WriteAll(held.main.get(), files.taken));
  if (is_pipe_mode && !Classify(held).value_or(Input()).is_view) return files;
  uint64_t held_bytes = files.taken.size();
  TRY(Drain(files.main.get(), [&](Bytes bytes) -> Result<> {
    if ((held_bytes += bytes.size()) <= kMaxPipedViewBytes) return WriteAll(held.main.get(), bytes);
    return Fail("it is over the limit of 4 GiB for a profile in a pipe: give its path");
  }));
  return held;
}

}  // namespace unwindfs::profile
