#include "convert/query/input_reader.h"

#include "convert/base/clock.h"
#include "convert/profile/open.h"
#include "convert/profile/trailer.h"

namespace unwindfs::query {
namespace {

Result<perf::RecordingFiles> NeedFiles(const QueryFiles& files, uint32_t input, bool resolved) {
  perf::RecordingFiles opened = files.open(input, resolved);
  if (opened.main) return opened;
  return Failure(Error());
}

// A profile that has no date of its own, as an anonymous one, is taken to end at `otherwise_ns`.
profile::SampleTimes TimesOf(const profile::Profile& profile, int64_t otherwise_ns) {
  const auto date_ns = static_cast<int64_t>(profile.report.modified_ns);
  return {profile.metadata, date_ns != 0 ? date_ns : otherwise_ns};
}

}  // namespace

bool MustStayUnopened(const Input& input, const profile::Selection& selection) {
  if (!input.is_in_mount) return false;
  const bool starts_too_late = input.start_ns && selection.to && !selection.to->is_relative &&
                               *input.start_ns >= selection.to->ns;
  return starts_too_late || !profile::SampleTimes({}, input.modified_ns).MayOverlap(selection);
}

Result<OpenedInput> OpenInput(const Query& query, const profile::Selection& selection,
                              const QueryFiles& files, uint32_t index) {
  const Input& input = query.inputs[index];
  // No sample is later than its recording's mtime.
  OpenedInput opened{profile::SampleTimes({}, input.modified_ns)};
  if (MustStayUnopened(input, selection)) return opened;

  if (input.modified_ns != 0) {
    const perf::RecordingFiles own = TRY(NeedFiles(files, index, false));
    // Resolving says best what is wrong with an input.
    profile::Input classified = profile::Classify(own).value_or(profile::Input());
    opened.times = TimesOf(classified.head, input.modified_ns);
    opened.was_profile = classified.form != profile::Form::kRecording;
    // A profile in pipe mode has no times in its header, and only resolving gives it them.
    const bool has_header =
        !classified.head.metadata.events.empty() &&
        !(opened.was_profile && TRY(profile::IsInPipeMode(classified.head.view.get())));
    if (has_header && !opened.times.MayOverlap(selection)) return opened;
    if (has_header && opened.was_profile && !query.resolves_all) {
      const bool is_bundled = classified.form == profile::Form::kBundled || own.bundle_is_required;
      Result<profile::Profile> profile = profile::Open(std::move(classified), own);
      if (profile && profile->has_report()) opened.profile = *std::move(profile);
      opened.is_self_contained = opened.profile && !is_bundled;
    }
  }
  const int64_t last_ns = input.modified_ns != 0 ? opened.times.last_ns() : WallClockNs();
  if (!opened.profile) {
    const perf::RecordingFiles resolved = TRY(NeedFiles(files, index, true));
    opened.profile = TRY(profile::Open(TRY(profile::Classify(resolved)), resolved));
    if (!opened.profile->damage.empty()) return Fail("{}", opened.profile->damage);
  }
  opened.times = TimesOf(*opened.profile, last_ns);
  return opened;
}

Result<size_t> ChooseAddedEvent(const Query& query, uint32_t index,
                                const profile::Profile& profile) {
  // Only its name tells an anonymous window.
  const bool is_window = profile.report.boot != 0 || query.inputs[index].named_ns.has_value();
  if (!is_window || !query.event.empty() || profile.events.empty()) {
    return profile::ChooseEvent(profile, query.event);
  }
  const auto hybrid = profile.hybrid_of.find(0);
  return hybrid != profile.hybrid_of.end() ? hybrid->second : size_t{0};
}

bool DoNamesMislead(const Query& query, const QueryFiles& files) {
  // Names in local time are earlier by more than this, or else later.
  constexpr int64_t kLatestStartNs = int64_t{30} * 60 * 1'000'000'000;
  for (uint32_t index = 0; index < query.inputs.size(); ++index) {
    const Input& input = query.inputs[index];
    if (!input.vouches_for_names || !input.named_ns) continue;
    const perf::RecordingFiles own = files.open(index, false);
    const Result<profile::Input> classified = profile::Classify(own);
    if (!classified) return true;
    // A window reads the clocks as it begins.
    const profile::Profile& head = classified->head;
    const int64_t start_ns = head.metadata.clock
                                 ? static_cast<int64_t>(head.metadata.clock->wall_ns)
                                 : TimesOf(head, input.modified_ns).first_ns().value_or(0);
    if (start_ns < *input.named_ns || start_ns - *input.named_ns > kLatestStartNs) return true;
  }
  return false;
}

}  // namespace unwindfs::query
