#include "convert/pipeline/facts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "convert/base/clock.h"

namespace unwindfs::pipeline {
namespace {

int64_t Nanoseconds(const statx_timestamp& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

}  // namespace

binary::RecordingFacts GatherFacts(const perf::RecordingFiles& files,
                                   const perf::Metadata& metadata, int64_t ended_ns) {
  binary::RecordingFacts facts{.arch = std::string(metadata.Text(perf::Feature::kArch)),
                               .hostname = std::string(metadata.Text(perf::Feature::kHostname)),
                               .os_release = std::string(metadata.Text(perf::Feature::kOsRelease))};
  facts.last_sample_time_ns = metadata.last_sample_ns.value_or(0);
  if (const std::optional<perf::ClockData>& clock = metadata.clock) {
    facts.wall_offset_ns = static_cast<int64_t>(clock->wall_ns - clock->clock_ns);
  }
  for (const perf::BuildIdEntry& entry : metadata.build_ids) {
    if (entry.path == perf::kCompatVdsoPath) facts.compat_vdso_id = entry.id;
  }
  struct statx status {};
  if (ended_ns != 0) {
    facts.modified_ns = ended_ns;
    facts.created_ns = ended_ns - facts.last_sample_time_ns + metadata.first_sample_ns.value_or(0);
  } else if (statx(files.main.get(), "", AT_EMPTY_PATH, STATX_TYPE | STATX_MTIME | STATX_BTIME,
                   &status) == 0 &&
             S_ISREG(status.stx_mode)) {
    facts.modified_ns = Nanoseconds(status.stx_mtime);
    if ((status.stx_mask & STATX_BTIME) != 0) facts.created_ns = Nanoseconds(status.stx_btime);
  } else {
    facts.created_ns = facts.modified_ns = WallClockNs();
    facts.is_pipe = true;
  }
  return facts;
}

}  // namespace unwindfs::pipeline
