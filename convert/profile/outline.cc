#include "convert/profile/outline.h"

#include <xxhash.h>

#include "convert/profile/open.h"
#include "convert/profile/selection.h"

namespace unwindfs::profile {
namespace {

using sanitize::Policy;

// For a view without a trailer.
std::optional<Policy> PolicyByHeader(const perf::Metadata& header) {
  if (const std::string_view host = header.Text(perf::Feature::kHostname); !host.empty()) {
    return host == "anonymous" ? Policy::kAnonymous : Policy::kStandard;
  }
  // A killed recorder names no host. An anonymous view has only the base names of its binaries.
  for (const perf::BuildIdEntry& entry : header.build_ids) {
    if (entry.mode != perf::CpuMode::kUser || entry.path.starts_with('[')) continue;
    return entry.path.starts_with('/') ? Policy::kStandard : Policy::kAnonymous;
  }
  return std::nullopt;
}

Outline OutlineUnder(const Profile& profile, std::optional<Policy> policy) {
  const perf::Metadata& header = profile.metadata;
  const uint64_t last_ns = header.last_sample_ns.value_or(0);
  Outline outline{.span_ns = last_ns - header.first_sample_ns.value_or(0), .policy = policy};
  if (policy != Policy::kStandard || header.events.empty()) return outline;

  const std::string_view host = header.Text(perf::Feature::kHostname);
  const Bytes ids = BytesOf<uint64_t>(header.events[0].ids);
  const uint64_t seed = XXH3_64bits_withSeed(host.data(), host.size(), last_ns);
  outline.stamp = XXH3_64bits_withSeed(ids.data(), ids.size(), seed) | 1;
  if (header.clock || profile.report.modified_ns != 0) {
    const SampleTimes times(header, static_cast<int64_t>(profile.report.modified_ns));
    outline.start_ns = times.first_ns().value_or(0);
  }
  return outline;
}

}  // namespace

Outline OutlineOf(const Profile& profile) { return OutlineUnder(profile, profile.report.policy); }

std::optional<Outline> ReadOutline(const perf::RecordingFiles& files) {
  if (files.MayBePack()) return std::nullopt;
  const Result<Input> input = Classify(files);
  if (!input || !input->is_view) return std::nullopt;
  const Profile& head = input->head;
  const bool has_head = input->has_trailer && head.id != ProfileId();
  return OutlineUnder(head, has_head ? head.report.policy : PolicyByHeader(head.metadata));
}

}  // namespace unwindfs::profile
