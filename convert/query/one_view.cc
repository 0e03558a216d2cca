#include "convert/query/one_view.h"

#include <algorithm>

#include <utility>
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

Result<profile::Profile> OpenWritten(UniqueFd fd) {
  const perf::RecordingFiles files{.main = std::move(fd)};
  return profile::Open(TRY(profile::Classify(files)), files);
}

bool SelectsAPart(const Query& query) {
  return !query.selection.keeps_all() ||
         (!query.event.empty() && !exports::FormatNamed(query.format).sums_profiles);
}

// Nothing if the input cannot be read, or has nothing that is selected.
Result<std::optional<profile::Profile>> ReadPart(const Query& query, const QueryFiles& files,
                                                 uint32_t input, Outcome& outcome) {
  Result<OpenedInput> opened = OpenInput(query, query.selection, files, input);
  if (!opened) outcome.failures.push_back({input, opened.error().message});
  if (!opened || !opened->profile) return std::nullopt;
  if (opened->was_profile && !outcome.first_profile) outcome.first_profile = input;
  profile::Profile& profile = *opened->profile;
  ++outcome.now.profiles;
  if (!SelectsAPart(query)) {
    outcome.now.samples += profile.report.samples;
    return std::move(profile);
  }
  const profile::TimeRange range = opened->times.RangeOf(query.selection);
  TRY(profile::ReadSelection(profile, profile::ProfileDetail::kSamples, query.selection, range));
  const profile::ViewSelection wanted{
      query.selection, range, TRY(KeptEvents(query, exports::FormatNamed(query.format), profile))};
  UniqueFd selected = TRY(CreateMemoryFile());
  const uint64_t samples = TRY(profile::WriteSelection(profile, wanted, selected.get()));
  if (samples == 0) return std::nullopt;
  outcome.now.samples += samples;
  return TRY(OpenWritten(std::move(selected)));
}

Result<std::optional<profile::Profile>> ReadJoined(const Query& query, const QueryFiles& files,
                                                   std::vector<ViewPart> parts, Outcome& outcome) {
  std::ranges::sort(parts, {}, &ViewPart::place);
  UniqueFd joined = TRY(CreateMemoryFile());
  profile::WindowJoiner joiner(joined.get());
  uint32_t previous = 0;
  for (const auto& [place, input] : parts) {
    std::optional<profile::Profile> part = TRY(ReadPart(query, files, input, outcome));
    if (!part) {
      joiner.Cover(*place);
      continue;
    }
    if (const Result<> added = joiner.Add(*place, *part); !added) {
      return InContext(fmt::format("{} and {} cannot be joined", query.inputs[previous].name,
                                   query.inputs[input].name),
                       added.error());
    }
    previous = input;
  }
  if (joiner.empty()) return std::nullopt;
  TRY(joiner.Finish());
  return TRY(OpenWritten(std::move(joined)));
}

}  // namespace

Result<> WriteOne(const Query& query, const QueryFiles& files, std::vector<ViewPart> parts,
                  Outcome& outcome) {
  std::optional<profile::Profile> read =
      TRY(parts.size() == 1 ? ReadPart(query, files, parts[0].input, outcome)
                            : ReadJoined(query, files, std::move(parts), outcome));
  if (!read) return {};
  profile::Profile profile = *std::move(read);
  const exports::Format& format = exports::FormatNamed(query.format);
  outcome.loss = explain::LossText(profile.report);
  // The times of an anonymous part must start afresh too.
  sanitize::ViewOptions view = query.saved_as.value_or(sanitize::ViewOptions());
  view.policy = std::max(view.policy, profile.report.policy);
  if ((query.saved_as || SelectsAPart(query)) &&
      (view.policy == sanitize::Policy::kAnonymous || view.names == sanitize::NamesMode::kOff)) {
    UniqueFd hidden = TRY(CreateMemoryFile());
    TRY(pipeline::PassOn(profile, view, hidden.get()));
    profile = TRY(OpenWritten(std::move(hidden)));
  }
  outcome.nameless = TRY(exports::Export(format, profile, query.event, files.output_fd));
  // A wait needs no sample.
  for (const profile::EventTotals& event : profile.events) {
    outcome.now.samples = std::max<uint64_t>(outcome.now.samples, event.samples > 0 ? 1 : 0);
  }
  return {};
}

}  // namespace unwindfs::query
