#include "convert/perfdata/anchors.h"

#include <algorithm>
#include <utility>

#include "convert/perfdata/feature_string.h"

namespace unwindfs::perf {
namespace {

// mmap, comm, task, mmap2, comm_exec, context_switch and build_id: which other records there are.
constexpr uint64_t kTrackingFlags =
    1ULL << 8 | 1ULL << 9 | 1ULL << 13 | 1ULL << 23 | 1ULL << 24 | 1ULL << 26 | 1ULL << 34;

// GROUP_DESC is a count, and for each group its name, its first event and its number of events.
Blob GroupsWithout(const std::vector<bool>& anchors, Bytes table) {
  const auto kept_before = [&anchors](uint64_t event) {
    const auto end = anchors.begin() + std::min<uint64_t>(event, anchors.size());
    return static_cast<uint32_t>(std::count(anchors.begin(), end, false));
  };
  Cursor in(table);
  ByteWriter out;
  out.U32(0);
  uint32_t groups = 0;
  for (uint32_t left = in.U32(); left > 0 && in.ok(); --left) {
    const std::string_view name = ParseFeatureString(in);
    const uint64_t first = in.U32();
    const uint32_t members = kept_before(first + in.U32()) - kept_before(first);
    if (members < 2) continue;
    WriteFeatureString(name, out);
    out.U32(kept_before(first));
    out.U32(members);
    out.Patch(0, ++groups);
  }
  return out.ToBlob();
}

}  // namespace

std::vector<bool> AnchorEvents(std::span<const Event> events) {
  std::vector<bool> anchors;
  anchors.reserve(events.size());
  for (const Event& event : events) {
    // perf adds ":u" to the name when it may not sample the kernel. The counts of a sampled group
    // name each member, so none of those can be left out.
    anchors.push_back(event.name.substr(0, event.name.find(':')) == kAnchorEventName &&
                      event.attr.Samples(kSampleStackUser) && !event.attr.Samples(kSampleRead));
  }
  if (std::count(anchors.begin(), anchors.end(), false) == 0) anchors.flip();
  return anchors;
}

void RemoveAnchorEvents(const std::vector<bool>& anchors, Metadata& view) {
  std::vector<Event> removed;
  std::vector<Event> kept;
  for (size_t i = 0; i < anchors.size(); ++i) {
    (anchors[i] ? removed : kept).push_back(std::move(view.events[i]));
  }
  view.events = std::move(kept);
  for (const Event& event : removed) {
    Event& heir = view.events.front();
    heir.ids.insert(heir.ids.end(), event.ids.begin(), event.ids.end());
    heir.attr.flags |= event.attr.flags & kTrackingFlags;
  }
  const auto groups = view.tables.find(Feature::kGroupDesc);
  if (removed.empty() || groups == view.tables.end()) return;
  groups->second = GroupsWithout(anchors, groups->second);
}

}  // namespace unwindfs::perf
