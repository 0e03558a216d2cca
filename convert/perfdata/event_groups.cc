#include "convert/perfdata/event_groups.h"

#include <algorithm>
#include <span>
#include <vector>

#include "convert/perfdata/feature_string.h"

namespace unwindfs::perf {
namespace {

bool AsksForBranchCounters(const Event& event) {
  return (event.attr.branch_sample_type & kBranchCounters) != 0;
}

// perf opens a leader disabled, and its members, which follow it, enabled.
Blob GroupsFromAttrs(std::span<const Event> events) {
  ByteWriter out;
  out.U32(0);
  uint32_t groups = 0;
  for (size_t leader = 0, next = 1; leader < events.size(); leader = next++) {
    while (next < events.size() && !events[next].attr.Has(kAttrDisabled)) ++next;
    if (next - leader == 1) continue;
    WriteFeatureString("{anon_group}", out);
    out.U32(static_cast<uint32_t>(leader));
    out.U32(static_cast<uint32_t>(next - leader));
    out.Patch(0, ++groups);
  }
  return out.ToBlob();
}

}  // namespace

void ApplyEventGroups(bool is_finished, Metadata& metadata) {
  const std::span<Event> events = metadata.events;
  if (std::ranges::none_of(events, AsksForBranchCounters)) return;
  if (!is_finished && events.size() > 1) {
    metadata.tables.try_emplace(Feature::kGroupDesc, GroupsFromAttrs(events));
  }
  const auto table = metadata.tables.find(Feature::kGroupDesc);
  if (table == metadata.tables.end()) return;

  Cursor in(table->second);
  // There are no more groups than events, however many a damaged table lists.
  for (size_t left = std::min<size_t>(in.U32(), events.size()); left > 0; --left) {
    ParseFeatureString(in);
    const std::span<Event> rest = events.subspan(std::min<size_t>(in.U32(), events.size()));
    const std::span<Event> group = rest.first(std::min<size_t>(in.U32(), rest.size()));
    if (std::ranges::none_of(group, AsksForBranchCounters)) continue;
    for (Event& event : group) event.attr.group_counts_branches = true;
  }
}

}  // namespace unwindfs::perf
