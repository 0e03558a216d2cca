// What events, names and times reveal, and the finished report.
#include "convert/audit/inspector.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

namespace unwindfs::audit {
namespace {

constexpr size_t kAuditedAttrSize = 136;
constexpr uint64_t kLowestMappedAddress = 4096;
// A clock that starts with the recording shows less than this at its first record.
constexpr uint64_t kLatestNeutralStartNs = 2'000'000'000;

}  // namespace

perf::Attr Inspector::InspectAttr(Bytes bytes) {
  std::array<uint8_t, kAuditedAttrSize> whole{};
  const size_t known = std::min(bytes.size(), whole.size());
  std::copy_n(bytes.begin(), known, whole.begin());
  tally_.AddNonzero(Leak::kPadding, bytes.subspan(known));

  Cursor in(whole);
  perf::Attr attr{.type = in.U32()};
  in.U32();
  for (uint64_t* field :
       {&attr.config, &attr.sample_period, &attr.sample_type, &attr.read_format, &attr.flags}) {
    *field = in.U64();
  }
  in.Skip(8);
  for (uint64_t* field :
       {&attr.config1, &attr.config2, &attr.branch_sample_type, &attr.sample_regs_user}) {
    *field = in.U64();
  }
  in.Skip(8);
  attr.sample_regs_intr = in.U64();
  in.Skip(6);
  tally_.AddNonzero(Leak::kPadding, in.Take(2));
  in.Skip(8);
  tally_.AddIfSet(Leak::kDataAddresses, in.U64());  // sig_data
  // These hold a breakpoint's or a probe's address. For a breakpoint, config2 is only a length.
  const uint64_t config2 = attr.type == perf::kTypeBreakpoint ? 0 : attr.config2;
  tally_.AddIfSet(Leak::kDataAddresses, attr.config1 | config2 | in.U64());
  return attr;
}

Result<> Inspector::InspectEvent(Bytes attr_bytes, Words ids) {
  const perf::Attr attr = InspectAttr(attr_bytes);
  if (const uint64_t unknown = attr.sample_type & ~perf::kSampleKnownBits; unknown != 0) {
    return Fail("event {} has the unknown sample_type bit {}", events_.size(),
                std::countr_zero(unknown));
  }
  for (size_t i = 0; i < ids.size(); ++i) event_by_id_.emplace(ids[i], events_.size());
  layouts_differ_ |= !events_.empty() && events_[0].attr.sample_type != attr.sample_type;
  events_.push_back({.attr = attr});
  return {};
}

const Inspector::AuditedEvent* Inspector::EventOf(perf::RecordType type, Bytes body) const {
  if (events_.empty()) return nullptr;
  const perf::Attr& first = events_[0].attr;
  const bool is_sample = type == perf::RecordType::kSample;
  if (events_.size() == 1 || !first.Samples(perf::kSampleId | perf::kSampleIdentifier) ||
      (!is_sample && !first.Has(perf::kAttrSampleIdAll))) {
    return events_.data();
  }
  // The id is at the same place for all events: so many words from the start, or from the end.
  const uint64_t between =
      is_sample ? perf::kSampleIp | perf::kSampleTid | perf::kSampleTime | perf::kSampleAddr
                : perf::kSampleStreamId | perf::kSampleCpu;
  const size_t distance =
      first.Samples(perf::kSampleIdentifier) ? 0 : std::popcount(first.sample_type & between);
  const Words words(is_sample ? body : body.subspan(body.size() % 8));
  if (distance >= words.size()) return nullptr;
  const uint64_t id = words[is_sample ? distance : words.size() - 1 - distance];
  // perf gives the id 0 to the records that it makes up, whichever event lists that id.
  if (id == 0) return events_.data();
  if (const auto found = event_by_id_.find(id); found != event_by_id_.end()) {
    return &events_[found->second];
  }
  return layouts_differ_ ? nullptr : events_.data();
}

bool Inspector::KeepsPayload(std::string_view event_name) const {
  const std::vector<std::string>& kept = options_.keep_payload;
  return std::find(kept.begin(), kept.end(), event_name) != kept.end();
}

void Inspector::InspectEventName(std::string_view name) {
  // "mem:0x404028:w"
  constexpr std::string_view kBreakpoint = "mem:";
  if (!name.starts_with(kBreakpoint)) return;
  const std::string address(name.substr(kBreakpoint.size()));
  if (std::strtoull(address.c_str(), nullptr, 0) >= kLowestMappedAddress) {
    tally_.Add(Leak::kDataAddresses);
  }
}

void Inspector::InspectPath(std::string_view path) {
  // Leading slashes alone name no directory, as in "//anon".
  const size_t slash = path.find('/', path.find_first_not_of('/'));
  if (slash != std::string_view::npos && !paths_.contains(path)) paths_.emplace(path);
}

void Inspector::InspectTime(uint64_t time_ns) {
  // 0 means "no time". So does anything from where perf starts to number its off-CPU sums.
  if (time_ns == 0 || time_ns >= ~uint64_t{0} << 32) return;
  // No clock gets this far. It is one of those numbers, less the uptime.
  if (time_ns > INT64_MAX) return tally_.Add(Leak::kClock);
  first_time_ns_ = std::min(time_ns, first_time_ns_.value_or(time_ns));
}

uint32_t Inspector::InspectTasks(Cursor& in) {
  const uint32_t pid = in.U32();
  addresses_.Task(pid);
  addresses_.Task(in.U32());
  return pid;
}

AuditReport Inspector::Finish() {
  addresses_.CountLeaks(tally_);
  if (first_time_ns_.value_or(0) > kLatestNeutralStartNs) tally_.Add(Leak::kClock);
  tally_.Add(Leak::kPaths, paths_.size());
  tally_.Add(Leak::kNames, names_.size());
  tally_.Add(Leak::kBuildIds, build_ids_.size());
  return {.policy = options_.policy,
          .samples = samples_,
          .findings = tally_.Findings(options_.policy),
          .environment_names = {environment_.begin(), environment_.end()},
          .task_names = {names_.begin(), names_.end()},
          .library_names = {libraries_.begin(), libraries_.end()}};
}

}  // namespace unwindfs::audit
