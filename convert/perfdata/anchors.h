// An anchor is a rare sample with a large stack copy. It is recorded only to complete the chains of
// other samples, and views leave its event out.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

inline constexpr std::string_view kAnchorEventName = "unwindfs_anchor";
inline constexpr uint32_t kLargestStackCopy = 65528;

// For each event, whether its samples are anchors. A view needs an event, so they never all are.
std::vector<bool> AnchorEvents(std::span<const Event> events);

// Takes those events out of a view's metadata. Their ids go to the first event that stays, which so
// becomes the event of the mappings and losses that they reported.
void RemoveAnchorEvents(const std::vector<bool>& anchors, Metadata& view);

}  // namespace unwindfs::perf
