#include "convert/query/one_view.h"

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/export/export.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/profile/open.h"
#include "convert/profile/selected_view.h"
#include "convert/query/input_reader.h"

namespace unwindfs::query {
namespace {

// A metric is worked out from several events, so they all stay.
Result<std::vector<bool>> KeptEvents(const Query& query, const exports::Format& format,
                                     const profile::Profile& profile) {
  std::vector<bool> kept(profile.events.size());
  std::fill_n(kept.begin(), profile.metadata.events.size(), true);
  if (query.event.empty()) return kept;
  const size_t event = TRY(profile::ChooseEvent(profile, query.event));
  if (profile.events[event].kind == profile::EventKind::kMetric) {
    if (format.has_one_event) return kept;
    return Fail("{} is worked out from other events, and the format {} holds only recorded ones",
                query.event, format.name);
  }
  kept.assign(kept.size(), false);
  kept[event] = true;
  return kept;
}

}  // namespace

Result<> WriteOne(const Query& query, const QueryFiles& files, uint32_t input, Outcome& outcome) {
  Result<OpenedInput> opened = OpenInput(query, query.selection, files, input);
  if (!opened) outcome.failures.push_back({input, opened.error().message});
  if (!opened || !opened->profile) return {};
  if (opened->was_profile) outcome.first_profile = input;
  profile::Profile profile = *std::move(opened->profile);
  const exports::Format& format = exports::FormatNamed(query.format);
  outcome.now = {.profiles = 1, .samples = profile.report.samples};
  outcome.loss = explain::LossText(profile.report);

  if (!query.selection.keeps_all() || (!query.event.empty() && !format.sums_profiles)) {
    const perf::RecordingFiles selected{.main = TRY(CreateMemoryFile())};
    TRY(profile::ReadSelection(profile, profile::ProfileDetail::kSamples, query.selection,
                               opened->times.RangeOf(query.selection)));
    const profile::ViewSelection wanted{query.selection, opened->times.RangeOf(query.selection),
                                        TRY(KeptEvents(query, format, profile))};
    outcome.now.samples = TRY(profile::WriteSelection(profile, wanted, selected.main.get()));
    if (outcome.now.samples == 0) return {};
    profile = TRY(profile::Open(TRY(profile::Classify(selected)), selected));
    // The times of an anonymous part must start afresh too.
    sanitize::ViewOptions view = query.saved_as.value_or(sanitize::ViewOptions());
    view.policy = std::max(view.policy, profile.report.policy);
    if (view.policy == sanitize::Policy::kAnonymous || view.names == sanitize::NamesMode::kOff) {
      const perf::RecordingFiles hidden{.main = TRY(CreateMemoryFile())};
      TRY(pipeline::PassOn(profile, view, hidden.main.get()));
      profile = TRY(profile::Open(TRY(profile::Classify(hidden)), hidden));
    }
  }
  outcome.nameless = TRY(exports::Export(format, profile, query.event, files.output_fd));
  // A wait needs no sample.
  for (const profile::EventTotals& event : profile.events) {
    outcome.now.samples = std::max<uint64_t>(outcome.now.samples, event.samples > 0 ? 1 : 0);
  }
  return {};
}

}  // namespace unwindfs::query
