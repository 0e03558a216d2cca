#include "convert/query/row_stream.h"

#include <map>
#include <set>
#include <vector>

#include "convert/explain/name_coverage.h"
#include "convert/export/rows.h"
#include "convert/query/input_reader.h"
#include "convert/query/ledger.h"
#include "convert/query/overlap.h"

namespace unwindfs::query {
namespace {

// What is written cannot be taken back, so copies are found first. Only those profiles are read
// whose ids say that they may be copies. A failure is met again when its input is written.
Ledger FindCopies(const Query& query, const QueryFiles& files) {
  std::map<uint64_t, std::vector<uint32_t>> by_shape;
  for (uint32_t input = 0; query.inputs.size() > 1 && input < query.inputs.size(); ++input) {
    const Result<OpenedInput> opened = OpenInput(query, query.selection, files, input);
    if (!opened || !opened->profile) continue;
    const profile::ProfileId& id = opened->profile->id;
    by_shape[id.shape].push_back(input);
    for (const profile::WindowId& window : id.windows) by_shape[window.shape].push_back(input);
  }
  std::set<uint32_t> suspects;
  for (const auto& [shape, inputs] : by_shape) {
    if (inputs.size() > 1) suspects.insert(inputs.begin(), inputs.end());
  }
  Ledger ledger;
  for (const uint32_t input : suspects) {
    Result<OpenedInput> opened = OpenInput(query, query.selection, files, input);
    if (!opened || !opened->profile) continue;
    profile::Profile& profile = *opened->profile;
    if (!profile::ReadSamples(profile, profile::ProfileDetail::kStacks)) continue;
    ledger.Offer(input, false, profile.id, profile::WorthOf(profile));
  }
  ledger.Close();
  return ledger;
}

struct RowSource {
  OpenedInput opened;
  size_t event = 0;  // That `top` would show.
};

Result<RowSource> ReadRowSource(const Query& query, const QueryFiles& files, uint32_t input) {
  RowSource source{TRY(OpenInput(query, query.selection, files, input))};
  if (std::optional<profile::Profile>& profile = source.opened.profile) {
    TRY(profile::ReadSelection(*profile, profile::ProfileDetail::kSamples, query.selection,
                               source.opened.times.RangeOf(query.selection)));
    source.event = TRY(profile::ChooseEvent(*profile, query.event));
  }
  return source;
}

}  // namespace

Result<Outcome> StreamRows(const Query& query, const QueryFiles& files,
                           const std::function<bool(Outcome&)>& is_answered) {
  const Ledger ledger = FindCopies(query, files);
  TRY(RefuseOverlaps(query, files, ledger));
  Outcome outcome;
  explain::NamelessShare nameless;
  exports::RowWriter writer(files.output_fd);
  for (uint32_t input = 0; input < query.inputs.size(); ++input) {
    if (ledger.IsSpare(input)) continue;
    const Result<RowSource> source = ReadRowSource(query, files, input);
    if (!source) outcome.failures.push_back({input, source.error().message});
    if (!source && !query.inputs[input].is_listed) break;
    if (!source || !source->opened.profile) continue;
    const profile::Profile& profile = *source->opened.profile;
    if (source->opened.was_profile && !outcome.first_profile) outcome.first_profile = input;
    const profile::Totals written =
        TRY(writer.Add(profile, query.event.empty() ? std::nullopt : std::optional(source->event)));
    outcome.now.samples += written.samples;
    ++outcome.now.profiles;
    outcome.without_host += profile.hosts.empty() ? 1 : 0;
    outcome.without_cgroups += profile::HasCgroups(profile) ? 0 : 1;
    nameless += explain::NamelessShare::Of(profile, source->event);
  }
  outcome.nameless = nameless.Warning();
  outcome.is_answered = is_answered(outcome);
  if (outcome.is_answered) TRY(writer.Finish());
  return outcome;
}

}  // namespace unwindfs::query
