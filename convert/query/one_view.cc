#include "convert/query/one_view.h"

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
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

Result<> WriteSelection(const Query& query, const QueryFiles& files, Outcome& outcome) {
  const Result<OpenedInput> input = OpenProfile(query, query.selection, files, 0);
  if (!input) outcome.failures.push_back({0, input.error().message});
  if (!input || !input->view) return {};
  const exports::Format& format = exports::FormatNamed(query.format);
  profile::Profile whole = TRY(ReadStacks(*input, {}));
  const profile::ViewSelection wanted{query.selection, input->times.RangeOf(query.selection),
                                      TRY(KeptEvents(query, format, whole))};
  const UniqueFd view = format.is_view() ? UniqueFd() : TRY(CreateMemoryFile());
  const profile::Report report = TRY(profile::WriteSelectedView(
      input->view.get(), whole, *input->bundle.report, wanted,
      format.name == exports::kPipeView ? perf::OutputMode::kPipe : perf::OutputMode::kFile,
      view ? view.get() : files.output_fd));
  outcome.now = {.profiles = 1, .samples = report.samples};
  outcome.loss = explain::LossText(*input->bundle.report);
  if (!view || report.samples == 0) return {};
  const auto find_names = [&whole](const profile::Profile& selected) {
    return profile::SelectedNames(whole, selected);
  };
  return files.write_export(format,
                            {.view_fd = view.get(),
                             .report = report,
                             .find_names = find_names,
                             .event = format.has_one_event ? query.event : ""},
                            files.output_fd);
}

}  // namespace unwindfs::query
