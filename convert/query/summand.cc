#include "convert/query/summand.h"

#include <algorithm>
#include <utility>

namespace unwindfs::query {
namespace {

profile::Period RecordedPeriod(const profile::Profile& profile, const profile::SampleTimes& times) {
  const auto period = [](int64_t from_ns, int64_t to_ns) {
    return profile::Period{std::max<int64_t>(from_ns, 0), to_ns};
  };
  const profile::Period window = period(static_cast<int64_t>(profile.report.window_from_ns),
                                        static_cast<int64_t>(profile.report.window_to_ns));
  if (!window.empty() && profile.report.samples == 0) return window;
  // Waits go on beyond the samples.
  return profile::Around(
      {window,
       period(times.first_ns().value_or(times.last_ns()),
              std::min(times.last_ns(), INT64_MAX - 1) + 1),
       period(times.TimeOfDay(profile.first_time_ns), times.TimeOfDay(profile.last_time_ns))});
}

profile::Period CutToRange(profile::Period period, const profile::SampleTimes& times,
                           const profile::Selection& selection) {
  const profile::TimeRange range = times.RangeOf(selection);
  if (const auto& from = selection.from) {
    period.from_ns =
        std::max(period.from_ns, from->is_relative ? times.TimeOfDay(range.from_ns) : from->ns);
  }
  if (const auto& to = selection.to) {
    period.to_ns = std::min(period.to_ns, to->is_relative ? times.TimeOfDay(range.to_ns) : to->ns);
  }
  return period;
}

void AddStacks(const profile::Profile& profile, size_t event, Summand& summand) {
  for (const profile::StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    summand.sum += profile::WeightSum::Of(profile, stack);
    if (stack.depth > 0 && profile.table.locations[profile.FramesOf(stack)[0]].names == nullptr) {
      summand.nameless_weight += stack.weight;
    }
  }
}

}  // namespace

bool Summand::IsWithin(const profile::Selection& selection) const {
  return span.MayOverlap(selection) &&
         (!selection.from || selection.from->ns <= recorded.from_ns) &&
         (!selection.to || recorded.to_ns <= selection.to->ns);
}

Result<std::optional<ReadInput>> ReadSummand(const Query& query, const QueryFiles& files,
                                             uint32_t input, int64_t step_ns) {
  const profile::Selection& selection = query.SelectionOf(query.inputs[input].is_base);
  OpenedInput opened = TRY(OpenInput(query, selection, files, input));
  if (!opened.profile) return std::nullopt;
  ReadInput read{*std::move(opened.profile), opened.times};
  profile::Profile& profile = read.profile;
  TRY(profile::ReadSamples(profile,
                           profile::CrossesSteps(read.times.span(), step_ns)
                               ? profile::ProfileDetail::kSamples
                               : profile::ProfileDetail::kStacks,
                           read.times.RangeOf(selection)));
  read.event = TRY(ChooseAddedEvent(query, input, profile));

  const profile::EventTotals& event = profile.events[read.event];
  const profile::Report& report = profile.report;
  const profile::Period recorded = RecordedPeriod(profile, read.times);
  const bool has_times = std::ranges::all_of(profile.metadata.events, [](const perf::Event& each) {
    return each.attr.Samples(perf::kSampleTime);
  });
  read.summand = {.is_summed = opened.is_self_contained && has_times &&
                               profile::CheckStepCount(recorded, profile::kHourNs),
                  .was_profile = opened.was_profile,
                  .id = profile.id,
                  .worth = profile::WorthOf(profile),
                  .span = read.times.span(),
                  .recorded = recorded,
                  .host = profile::HostOf(profile),
                  .has_cgroups = profile::HasCgroups(profile),
                  .event = event.name,
                  .unit = event.unit,
                  .kind = event.kind,
                  .has_samples = event.samples > 0,
                  .recorded_samples = report.samples + report.unselected_samples,
                  .lost_samples = report.lost_samples,
                  .lost_records = report.lost_records,
                  .gaps = report.gaps};
  AddStacks(profile, read.event, read.summand);
  read.is_whole = read.summand.IsWithin(selection) &&
                  std::ranges::equal(profile::SelectedTotals(profile), profile.events,
                                     [](const profile::Totals& a, const profile::Totals& b) {
                                       return a.samples == b.samples && a.weight == b.weight;
                                     });
  read.summand.recorded = CutToRange(recorded, read.times, selection);
  return read;
}

}  // namespace unwindfs::query
