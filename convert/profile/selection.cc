#include "convert/profile/selection.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include "convert/base/pattern.h"
#include "convert/profile/frame_labels.h"

namespace unwindfs::profile {
namespace {

bool IsListedOrAny(const std::vector<uint32_t>& ids, uint32_t id) {
  return ids.empty() || std::ranges::find(ids, id) != ids.end();
}

Result<std::vector<bool>> LocationsInFocus(const std::string& pattern, const Profile& profile) {
  const Pattern focus = TRY(Pattern::Compile(pattern));
  const FrameLabels labels =
      LabelFrames(profile, LabelDetail::kFunctions, NamelessCode::kByFunction);
  std::vector<bool> matches(labels.strings.size());
  for (uint32_t id = 0; id < matches.size(); ++id) {
    matches[id] = TRY(focus.IsFoundIn(labels.strings[id]));
  }
  std::vector<bool> in_focus;
  in_focus.reserve(labels.frames.size());
  for (const LabelGroup& frames : labels.frames) {
    in_focus.push_back(std::ranges::any_of(
        frames, [&matches](const FrameLabel& label) -> bool { return matches[label.function]; }));
  }
  return in_focus;
}

}  // namespace

bool Selection::KeepsIds(uint32_t pid, uint32_t tid) const {
  return IsListedOrAny(pids, pid) && IsListedOrAny(tids, tid);
}

Result<std::vector<bool>> SelectedTasks(const Selection& selection,
                                        std::span<const Thread> threads) {
  std::vector<bool> is_kept(threads.size(), true);
  for (const auto& [wanted, text] : {std::pair(&Selection::comm, &Thread::comm),
                                     {&Selection::host, &Thread::host},
                                     {&Selection::cgroup, &Thread::cgroup}}) {
    if ((selection.*wanted).empty()) continue;
    const Pattern pattern = TRY(Pattern::Compile(selection.*wanted));
    absl::flat_hash_map<std::string_view, bool> matches;
    for (size_t index = 0; index < threads.size(); ++index) {
      const auto [match, is_new] = matches.try_emplace(threads[index].*text);
      if (is_new) match->second = TRY(pattern.IsFoundIn(match->first));
      if (!match->second) is_kept[index] = false;
    }
  }
  return is_kept;
}

SampleTimes::SampleTimes(const perf::Metadata& metadata, int64_t modified_ns)
    : first_sample_ns_(metadata.first_sample_ns.value_or(0)), span_{.last_ns = modified_ns} {
  const std::optional<perf::ClockData>& clock = metadata.clock;
  const uint64_t last_sample_ns = metadata.last_sample_ns.value_or(0);
  offset_ns_ = clock ? clock->wall_ns - clock->clock_ns : modified_ns - last_sample_ns;
  span_.has_waits = std::ranges::any_of(metadata.events, [](const perf::Event& event) {
    return KindOf(event) == EventKind::kSwitches;
  });
  if (last_sample_ns != 0) {
    span_.first_ns = TimeOfDay(first_sample_ns_);
    span_.last_ns = TimeOfDay(last_sample_ns);
  } else if (clock) {
    // perf reads the clocks before it starts to record.
    span_.first_ns = static_cast<int64_t>(clock->wall_ns);
    span_.last_ns = std::max(span_.last_ns, *span_.first_ns);
  }
}

bool SampleSpan::MayOverlap(const Selection& selection) const {
  if (has_waits) return true;
  const auto& [from, to] = std::tie(selection.from, selection.to);
  return (!from || from->is_relative || from->ns <= last_ns) &&
         (!to || to->is_relative || !first_ns || *first_ns < to->ns);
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

Result<> ReadSelection(Profile& profile, ProfileDetail detail, const Selection& selection,
                       TimeRange range) {
  TRY(ReadSamples(profile, detail, range));
  return KeepSelectedStacks(profile, selection);
}

Result<> KeepSelectedStacks(Profile& profile, const Selection& selection) {
  if (selection.keeps_every_stack()) return {};
  const std::vector<bool> keeps_task = TRY(SelectedTasks(selection, profile.threads));
  std::vector<bool> in_focus;
  if (!selection.focus.empty()) in_focus = TRY(LocationsInFocus(selection.focus, profile));

  constexpr uint32_t kDropped = UINT32_MAX;
  std::vector<uint32_t> new_index;
  std::vector<StackTotals> kept;
  for (const StackTotals& stack : profile.stacks) {
    const Thread& thread = profile.threads[stack.thread];
    const bool is_kept =
        keeps_task[stack.thread] && selection.KeepsIds(thread.pid, thread.tid) &&
        (selection.focus.empty() ||
         std::ranges::any_of(profile.FramesOf(stack),
                             [&in_focus](LocationId frame) -> bool { return in_focus[frame]; }));
    new_index.push_back(is_kept ? kept.size() : kDropped);
    if (is_kept) kept.push_back(stack);
  }
  profile.stacks = std::move(kept);
  for (SampleEntry& sample : profile.samples) sample.stack = new_index[sample.stack];
  std::erase_if(profile.samples,
                [](const SampleEntry& sample) { return sample.stack == kDropped; });
  return {};
}

std::vector<Totals> SelectedTotals(const Profile& profile) {
  std::vector<Totals> totals(profile.events.size());
  for (const StackTotals& stack : profile.stacks) {
    totals[stack.event].samples += stack.samples;
    totals[stack.event].weight += stack.weight;
  }
  return totals;
}

}  // namespace unwindfs::profile
