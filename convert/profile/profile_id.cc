#include "convert/profile/profile_id.h"

#include <xxhash.h>

#include <array>

#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/process_table.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::profile {
namespace {

uint64_t HashOfWords(const std::array<uint64_t, 3>& words) {
  return XXH3_64bits(words.data(), sizeof words);
}

// The anonymous policy moves each mapping by whole pages.
uint64_t PlaceInMapping(RuntimeAddr address, const process::Mapping* mapping) {
  if (mapping == nullptr) return 0;
  if (mapping->file->kind == process::FileKind::kFile) return Raw(mapping->OffsetOf(address));
  return mapping->file->kind == process::FileKind::kAnonymous ? Raw(address) % 4096 : 0;
}

}  // namespace

// Sums, since a later release may order samples of one time differently.
Result<ProfileId> IdOfView(int view_fd, sanitize::Policy policy) {
  const perf::Metadata metadata = TRY(ReadViewMetadata(view_fd));
  const uint64_t first_ns = metadata.first_sample_ns.value_or(0);
  const std::string_view host = metadata.Text(perf::Feature::kHostname);
  const uint64_t wall_ns = metadata.clock ? metadata.clock->wall_ns : 0;
  ProfileId id{.origin = XXH3_64bits_withSeed(host.data(), host.size(), wall_ns)};
  process::ProcessTable processes(metadata);
  TRY(ReadViewRecords(view_fd, [&](const perf::Record& record) -> Result<> {
    if (!perf::IsKernelRecord(record.type)) return {};
    const perf::Attr& attr = metadata.events[record.event].attr;
    if (record.type != perf::RecordType::kSample) {
      TRY(processes.Apply(TRY(perf::ParseSideband(record, attr))));
      return {};
    }
    perf::Sample sample;
    TRY(perf::ParseSample(record, attr, sample));
    const bool has_time = sample.time_ns != 0 && !perf::IsDummyTime(sample.time_ns);
    const RuntimeAddr ip{sample.ip};
    id.shape += HashOfWords({has_time ? sample.time_ns - first_ns : 0, sample.period,
                             PlaceInMapping(ip, processes.Code(sample.pid)->Find(ip))});
    id.origin += HashOfWords({sample.time_ns, uint64_t{sample.pid} << 32 | sample.tid, sample.ip});
    return {};
  }));
  id.origin = policy == sanitize::Policy::kAnonymous ? 0 : id.origin | 1;
  return id;
}

}  // namespace unwindfs::profile
