#include "convert/query/table_answer.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "convert/base/text.h"
#include "convert/explain/explain.h"
#include "convert/query/columns.h"
#include "convert/query/overlap.h"
#include "convert/query/source_lines.h"
#include "convert/query/table_reader.h"

namespace unwindfs::query {
namespace {

struct CountedInput {
  uint32_t index;
  const Input& input;
  const Summand& summand;
};

// What a table by time covers: the range that was asked for, as far as that has bounds.
profile::Period ShownPeriod(const profile::Selection& selection,
                            const std::vector<profile::Period>& recorded) {
  profile::Period period = profile::Around(recorded);
  if (period.empty()) return period;
  if (const auto& from = selection.from; from && !from->is_relative) {
    period.from_ns = std::clamp<int64_t>(from->ns, 0, period.from_ns);
  }
  if (const auto& to = selection.to; to && !to->is_relative) {
    period.to_ns = std::max(period.to_ns, to->ns);
  }
  return period;
}

// It only saves reading the inputs twice.
int64_t GuessStep(const Query& query) {
  const profile::Selection& selection = query.selection;
  std::vector<profile::Period> times;
  for (const Input& input : query.inputs) {
    const int64_t time_ns = input.named_ns.value_or(input.modified_ns);
    if (input.is_listed && profile::SampleSpan{time_ns, time_ns}.MayOverlap(selection)) {
      times.push_back({time_ns, time_ns + 1});
    }
  }
  return profile::FittingStep(ShownPeriod(selection, times), query.top.max_steps);
}

// Lists the failures, up to that of an input which was named by itself. False if an input that has
// been added turns out to be a copy.
bool CountInputs(const Query& query, const TableReading& reading, Ledger& ledger, Outcome& outcome,
                 std::vector<CountedInput>& counted) {
  bool has_no_copy = true;
  for (uint32_t index = 0; index < query.inputs.size(); ++index) {
    const Input& input = query.inputs[index];
    const auto& [summand, failure, nameless] = reading.inputs[index];
    if (failure) outcome.failures.push_back({index, *failure});
    if (failure && !input.is_listed) return true;
    if (!summand) continue;
    if (summand->was_profile && !outcome.first_profile) outcome.first_profile = index;
    has_no_copy &= ledger.Offer(index, input.is_base, summand->id, summand->worth);
    counted.push_back({index, input, *summand});
  }
  return ledger.Close() && has_no_copy;
}

Result<> DescribeProfiles(const Query& query, const std::vector<CountedInput>& counted,
                          Outcome& outcome) {
  profile::Report report;
  const CountedInput* first = nullptr;  // That has samples.
  for (const CountedInput& each : counted) {
    const Summand& summand = each.summand;
    ++(each.input.is_base ? outcome.base : outcome.now).profiles;
    outcome.without_host += summand.host.empty() ? 1 : 0;
    outcome.without_cgroups += summand.has_cgroups ? 0 : 1;
    if (first == nullptr)
      std::tie(outcome.event, outcome.unit) = std::tie(summand.event, summand.unit);
    if (!summand.has_samples) continue;
    if (first == nullptr) first = &each;
    // To name an event is to say that those which answer to the name are one.
    if (!MeasureTheSame({{}, outcome.event, outcome.unit, first->summand.kind},
                        {{},
                         query.event.empty() ? summand.event : outcome.event,
                         summand.unit,
                         summand.kind})) {
      return CannotBeAdded(first->input.name, outcome.event, each.input.name, summand.event);
    }
    if (each.input.is_base) continue;
    report.samples += summand.recorded_samples;
    report.lost_samples += summand.lost_samples;
    report.lost_records += summand.lost_records;
  }
  outcome.loss = explain::LossText(report);
  return {};
}

// Sums do not say why a frame has no name, so the likeliest of their profiles are read again.
std::string NamelessWarning(const Query& query, const QueryFiles& files,
                            const TableReading& reading, const std::vector<CountedInput>& counted) {
  constexpr size_t kProfilesToTry = 16;
  auto share = explain::NamelessShare::Of(reading.selected[0].weight + reading.selected[1].weight,
                                          reading.nameless);
  std::vector<std::pair<uint64_t, uint32_t>> summed;
  for (const CountedInput& each : counted) {
    share.TakeAdvice(reading.inputs[each.index].nameless);
    if (each.summand.is_summed) summed.emplace_back(~each.summand.nameless_weight, each.index);
  }
  std::ranges::sort(summed);
  for (size_t at = 0; at < std::min(summed.size(), kProfilesToTry) && share.lacks_advice(); ++at) {
    const uint32_t input = summed[at].second;
    Result<std::optional<ReadInput>> read = ReadSummand(query, files, input, 0);
    if (read && *read &&
        profile::KeepSelectedStacks((*read)->profile,
                                    query.SelectionOf(query.inputs[input].is_base))) {
      share.TakeAdvice(explain::NamelessShare::Of((*read)->profile, (*read)->event));
    }
  }
  return share.Warning();
}

// Another host's recording says nothing of whether these were idle.
Result<std::vector<profile::Period>> RecordedPeriods(const Query& query,
                                                     const std::vector<CountedInput>& counted) {
  std::vector<profile::Thread> hosts;
  hosts.reserve(counted.size());
  for (const CountedInput& each : counted) hosts.push_back({.host = each.summand.host});
  const std::vector<bool> is_wanted =
      TRY(profile::SelectedTasks({.host = query.selection.host}, hosts));
  std::vector<profile::Period> periods;
  for (size_t index = 0; index < counted.size(); ++index) {
    if (!is_wanted[index]) continue;
    const Summand& summand = counted[index].summand;
    for (const auto& [from_ns, to_ns] :
         profile::WithoutGaps(summand.recorded.from_ns, summand.recorded.to_ns, summand.gaps)) {
      periods.push_back({from_ns, to_ns});
    }
  }
  return periods;
}

profile::TopTable TableOfRows(const Query& query, TableReading& reading,
                              const std::vector<CountedInput>& counted, double base_factor) {
  std::array<int64_t, 2> starts_ns = {INT64_MAX, INT64_MAX};
  for (const auto& [index, input, summand] : counted) {
    if (summand.sum.empty()) continue;
    int64_t& start_ns = starts_ns[input.is_base ? 1 : 0];
    start_ns = std::min(start_ns, summand.span.first_ns.value_or(summand.span.last_ns));
    if (query.top.grouping != profile::Grouping::kRecording) continue;
    reading.rows.Add({{EscapedText(input.name), profile::TopAmounts::OfWhole(summand.sum)}},
                     input.is_base);
  }
  profile::TopTable table =
      query.top.grouping == profile::Grouping::kPid
          ? std::move(reading.processes).Table(query.top.max_processes, base_factor)
          : profile::TableOf(query.top, reading.rows.Rows(), reading.named.Rows());
  table.whole = {.now = profile::TopAmounts::OfWhole(reading.selected[0]),
                 .base = profile::TopAmounts::OfWhole(reading.selected[1])};
  if (query.top.wants_source) AddSourceLines(table, starts_ns[0], starts_ns[1]);
  return table;
}

}  // namespace

Result<Outcome> ReadTable(const Query& query, const QueryFiles& files) {
  const profile::TopQuestion& question = query.top;
  int64_t step_ns = question.step_ns != 0 ? question.step_ns : GuessStep(query);
  for (Ledger ledger;; ledger.BeginAgain()) {
    TableReading reading = TRY(ReadTableInputs(query, files, ledger, step_ns));
    Outcome outcome;
    std::vector<CountedInput> counted;
    if (!CountInputs(query, reading, ledger, outcome, counted)) continue;
    TRY(RefuseOverlaps(query, files, ledger));
    TRY(DescribeProfiles(query, counted, outcome));
    for (const auto& [side, sum] :
         {std::pair(&outcome.now, reading.selected[0]), {&outcome.base, reading.selected[1]}}) {
      side->samples = sum.samples;
      side->weight = sum.weight;
    }
    outcome.table =
        TableOfRows(query, reading, counted, query.as_shares ? ShareFactor(outcome) : 1);
    if (question.grouping == profile::Grouping::kTime) {
      std::vector<profile::Period> recorded = TRY(RecordedPeriods(query, counted));
      const profile::Period shown = ShownPeriod(query.selection, recorded);
      const int64_t fitting_ns = profile::FittingStep(shown, question.max_steps);
      if (question.step_ns == 0 && std::exchange(step_ns, fitting_ns) > fitting_ns) continue;
      outcome.table.step_ns = step_ns;
      outcome.table.steps =
          TRY(profile::StepsOf(reading.steps, shown, std::move(recorded), step_ns));
    }
    outcome.nameless = NamelessWarning(query, files, reading, counted);
    return outcome;
  }
}

}  // namespace unwindfs::query
