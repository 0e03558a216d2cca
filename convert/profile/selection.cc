#include "convert/profile/selection.h"

#include <algorithm>

#include "convert/profile/frame_labels.h"

namespace unwindfs::profile {
namespace {

bool IsListedOrAny(const std::vector<uint32_t>& ids, uint32_t id) {
  return ids.empty() || std::ranges::find(ids, id) != ids.end();
}

}  // namespace

SampleTimes::SampleTimes(const perf::Metadata& metadata, int64_t modified_ns)
    : first_sample_ns_(metadata.first_sample_ns.value_or(0)), last_ns_(modified_ns) {
  const std::optional<perf::ClockData>& clock = metadata.clock;
  const uint64_t last_sample_ns = metadata.last_sample_ns.value_or(0);
  offset_ns_ = clock ? clock->wall_ns - clock->clock_ns : modified_ns - last_sample_ns;
  if (last_sample_ns != 0) {
    first_ns_ = TimeOfDay(first_sample_ns_);
    last_ns_ = TimeOfDay(last_sample_ns);
  } else if (clock) {
    // perf reads the clocks before it starts to record.
    first_ns_ = static_cast<int64_t>(clock->wall_ns);
    last_ns_ = std::max(last_ns_, *first_ns_);
  }
}

bool SampleTimes::MayOverlap(const Selection& selection) const {
  const auto& [from, to] = std::tie(selection.from, selection.to);
  return (!from || from->is_relative || from->ns <= last_ns_) &&
         (!to || to->is_relative || !first_ns_ || *first_ns_ < to->ns);
}

TimeRange SampleTimes::RangeOf(const Selection& selection) const {
  const auto on_own_clock = [this](const TimeBound& bound) {
    const __int128 ns = bound.is_relative ? __int128{first_sample_ns_} + bound.ns
                                          : __int128{bound.ns} - static_cast<int64_t>(offset_ns_);
    return static_cast<uint64_t>(std::clamp<__int128>(ns, 0, UINT64_MAX));
  };
  TimeRange range;
  if (selection.from) range.from_ns = on_own_clock(*selection.from);
  if (selection.to) range.to_ns = on_own_clock(*selection.to);
  return range;
}

Result<StackFilter> StackFilter::Create(const Selection& selection, const Profile& profile) {
  StackFilter filter(selection);
  if (!selection.comm.empty()) filter.comm_ = TRY(Pattern::Compile(selection.comm));
  if (selection.focus.empty()) return filter;

  const Pattern focus = TRY(Pattern::Compile(selection.focus));
  const FrameLabels labels =
      LabelFrames(profile, LabelDetail::kFunctions, NamelessCode::kByFunction);
  std::vector<bool> matches(labels.strings.size());
  for (uint32_t id = 0; id < matches.size(); ++id) {
    matches[id] = TRY(focus.IsFoundIn(labels.strings[id]));
  }
  filter.in_focus_.reserve(labels.frames.size());
  for (const LabelGroup& frames : labels.frames) {
    filter.in_focus_.push_back(std::ranges::any_of(
        frames, [&matches](const FrameLabel& label) -> bool { return matches[label.function]; }));
  }
  return filter;
}

Result<bool> StackFilter::KeepsTask(uint32_t pid, uint32_t tid, std::string_view comm) const {
  if (!IsListedOrAny(selection_->pids, pid) || !IsListedOrAny(selection_->tids, tid)) return false;
  return comm_ ? comm_->IsFoundIn(comm) : true;
}

bool StackFilter::KeepsFrames(std::span<const LocationId> frames) const {
  return selection_->focus.empty() ||
         std::ranges::any_of(frames, [this](LocationId frame) { return in_focus_[frame]; });
}

Result<> KeepSelectedStacks(const Selection& selection, Profile& profile) {
  if (selection.keeps_all()) return {};
  const StackFilter filter = TRY(StackFilter::Create(selection, profile));
  std::vector<bool> keeps_thread;
  keeps_thread.reserve(profile.threads.size());
  for (const Thread& thread : profile.threads) {
    keeps_thread.push_back(TRY(filter.KeepsTask(thread.pid, thread.tid, thread.comm)));
  }
  std::erase_if(profile.stacks, [&](const StackTotals& stack) {
    return !keeps_thread[stack.thread] || !filter.KeepsFrames(profile.FramesOf(stack));
  });
  for (EventTotals& event : profile.events) event.samples = event.weight = 0;
  for (const StackTotals& stack : profile.stacks) {
    profile.events[stack.event].samples += stack.samples;
    profile.events[stack.event].weight += stack.weight;
  }
  return {};
}

}  // namespace unwindfs::profile
