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

IdMaker::IdMaker(const perf::Metadata& view, sanitize::Policy policy)
    : is_anonymous_(policy == sanitize::Policy::kAnonymous) {
  const std::string_view host = view.Text(perf::Feature::kHostname);
  id_.origin = XXH3_64bits_withSeed(host.data(), host.size(), view.clock ? view.clock->wall_ns : 0);
}

// Sums, since a later release may order samples of one time differently.
void IdMaker::Add(const perf::Sample& sample, const process::AddressSpace& code) {
  const bool has_time = sample.time_ns != 0 && !perf::IsDummyTime(sample.time_ns);
  if (has_time && first_ns_ == 0) first_ns_ = sample.time_ns;
  const RuntimeAddr ip{sample.ip};
  id_.shape += HashOfWords({has_time ? sample.time_ns - first_ns_ : 0, sample.period,
                            PlaceInMapping(ip, code.Find(ip))});
  id_.origin += HashOfWords({sample.time_ns, uint64_t{sample.pid} << 32 | sample.tid, sample.ip});
}

Result<ProfileId> IdOfView(int view_fd, sanitize::Policy policy) {
  const perf::Metadata metadata = TRY(ReadViewMetadata(view_fd));
  IdMaker maker(metadata, policy);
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
    maker.Add(sample, *processes.Code(sample.pid));
    return {};
  }));
  return maker.id();
}

}  // namespace unwindfs::profile
