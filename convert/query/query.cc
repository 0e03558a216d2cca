#include "convert/query/query.h"

#include <algorithm>
#include <array>
#include <deque>
#include <future>

#include "convert/explain/explain.h"
#include "convert/explain/name_coverage.h"
#include "convert/export/export.h"
#include "convert/export/stack_tree.h"
#include "convert/profile/merger.h"
#include "convert/query/columns.h"
#include "convert/query/contents.h"
#include "convert/query/input_reader.h"
#include "convert/query/ledger.h"
#include "convert/query/one_view.h"
#include "convert/query/overlap.h"
#include "convert/query/row_stream.h"
#include "convert/query/table_answer.h"

namespace unwindfs::query {
namespace {

// What is selected of one input.
struct Share {
  profile::Profile profile;
  bool was_profile = false;
  size_t event = 0;
  bool has_samples = false;  // Of that event, selected or not.
  profile::Worth worth;
  explain::NamelessShare nameless;
};

// Nothing if it is outside the selection's time.
Result<std::optional<Share>> ReadShare(const Query& query, const QueryFiles& files,
                                       uint32_t input) {
  const profile::Selection& selection = query.SelectionOf(query.inputs[input].is_base);
  OpenedInput opened = TRY(OpenInput(query, selection, files, input));
  if (!opened.profile) return std::nullopt;
  Share share{.profile = *std::move(opened.profile), .was_profile = opened.was_profile};
  profile::Profile& profile = share.profile;
  const bool needs_times = exports::FormatNamed(query.format).shows_time;
  TRY(profile::ReadSamples(
      profile, needs_times ? profile::ProfileDetail::kSamples : profile::ProfileDetail::kStacks,
      opened.times.RangeOf(selection)));
  share.worth = profile::WorthOf(profile);
  TRY(profile::KeepSelectedStacks(profile, selection));
  share.event = TRY(exports::FormatNamed(query.format).has_all_events
                        ? profile::ChooseEvent(profile, query.event)
                        : ChooseAddedEvent(query, input, profile));
  share.has_samples = profile.events[share.event].samples > 0;
  share.nameless = explain::NamelessShare::Of(profile, share.event);
  const std::vector<profile::Totals> totals = profile::SelectedTotals(profile);
  for (size_t event = 0; event < totals.size(); ++event) {
    static_cast<profile::Totals&>(profile.events[event]) = totals[event];
  }
  return share;
}

// Adds up the shares, in the order of the inputs.
class ShareSummer {
 public:
  ShareSummer(const Query& query, Outcome& outcome)
      : query_(query),
        outcome_(outcome),
        has_all_events_(query.event.empty() && exports::FormatNamed(query.format).has_all_events) {}

  Result<> Add(const Input& input, const Share& share) {
    const profile::EventTotals& event = share.profile.events[share.event];
    Side& side = input.is_base ? outcome_.base : outcome_.now;
    ++side.profiles;
    outcome_.without_host += share.profile.hosts.empty() ? 1 : 0;
    outcome_.without_cgroups += profile::HasCgroups(share.profile) ? 0 : 1;
    if (!share.has_samples) {
      if (columns_.empty()) Name(event);
      if (!input.is_base) tree_.AddEmpty(share.profile);
      return {};
    }
    std::vector<bool> is_wanted(share.profile.events.size(), has_all_events_);
    is_wanted[share.event] = true;
    if (columns_.empty()) {
      first_name_ = input.name;
      Name(columns_.emplace_back(event));
    }
    // To name an event is to say that those which answer to the name are one.
    std::vector<profile::EventTotals> events = share.profile.events;
    if (!query_.event.empty()) events[share.event].name = columns_[0].name;
    const auto column_of = AssignColumns(events, is_wanted, columns_);
    const bool has_first = std::ranges::count(column_of, std::optional<size_t>(0)) > 0;
    if (!has_first && (!has_all_events_ || input.is_base)) {
      return CannotBeAdded(first_name_, columns_[0].name, input.name, event.name);
    }
    for (size_t index = 0; index < column_of.size(); ++index) {
      if (column_of[index]) side.samples += share.profile.events[index].samples;
      if (column_of[index] == 0) side.weight += share.profile.events[index].weight;
    }
    if (!input.is_base) AddReport(share.profile.report);
    nameless_ += share.nameless;
    if (exports::FormatNamed(query_.format).shows_time) {
      tree_.Add(share.profile, column_of, input.is_base);
    } else if (std::ranges::any_of(share.profile.events, &profile::EventTotals::samples)) {
      for (profile::ProfileMerger& merger : mergers_) merger.SetEvents(columns_);
      mergers_[input.is_base ? 1 : 0].Add(share.profile, column_of);
    }
    return {};
  }

  Result<> Finish(int output_fd) {
    outcome_.loss = explain::LossText(report_);
    outcome_.nameless = nameless_.Warning();
    if (columns_.empty()) columns_.push_back({{}, outcome_.event, outcome_.unit});
    for (profile::ProfileMerger& merger : mergers_) merger.SetEvents(columns_);
    profile::Profile merged = mergers_[0].Take();
    report_.policy = merged.report.policy;
    merged.report = report_;
    exports::ExportInput input{.profile = merged,
                               .event_was_named = !query_.event.empty(),
                               .nameless = outcome_.nameless,
                               .unread_inputs = outcome_.failures.size(),
                               .tree = &tree_};
    if (query_.has_base) {
      input.base = {.profile = &mergers_[1].profile(),
                    .factor = query_.as_shares ? ShareFactor(outcome_) : 1,
                    .as_shares = query_.as_shares};
    }
    return exports::FormatNamed(query_.format).write_file(input, output_fd);
  }

 private:
  void Name(const profile::EventTotals& event) {
    outcome_.event = event.name;
    outcome_.unit = event.unit;
  }

  void AddReport(const profile::Report& report) {
    report_.samples += report.samples + report.unselected_samples;
    report_.lost_samples += report.lost_samples;
    report_.salvaged |= report.salvaged;
    report_.lost_records += report.lost_records;
    report_.stitched.samples += report.stitched.samples;
    report_.stitched.frames += report.stitched.frames;
    report_.stitched.estimated_error =
        std::max(report_.stitched.estimated_error, report.stitched.estimated_error);
  }

  const Query& query_;
  Outcome& outcome_;
  const bool has_all_events_;
  std::vector<profile::EventTotals> columns_;  // The first is the event that is shown.
  std::string first_name_;
  profile::Report report_;
  explain::NamelessShare nameless_;
  std::array<profile::ProfileMerger, 2> mergers_;  // The second is for the base.
  exports::StackTree tree_;                        // In their place, for a format that shows time.
};

// Gives `take` the share of each input that counts, in order, until it returns false. Stops too at
// the first failure of an input that was named by itself.
Result<> ReadAll(const Query& query, const QueryFiles& files, Ledger& ledger, Outcome& outcome,
                 const std::function<Result<bool>(uint32_t input, const Share&)>& take) {
  std::deque<std::pair<uint32_t, std::future<Result<std::optional<Share>>>>> reading;
  for (uint32_t next = 0; next < query.inputs.size() || !reading.empty();) {
    if (next < query.inputs.size() && reading.size() <= files.threads) {
      if (!ledger.IsSpare(next)) {
        reading.emplace_back(next, std::async(std::launch::async, ReadShare, std::cref(query),
                                              std::cref(files), next));
      }
      ++next;
      continue;
    }
    const uint32_t input = reading.front().first;
    const Result<std::optional<Share>> read = reading.front().second.get();
    reading.pop_front();
    if (!read) outcome.failures.push_back({input, read.error().message});
    if (!read && !query.inputs[input].is_listed) break;
    if (!read || !*read) continue;
    const Share& share = **read;
    if (share.was_profile && !outcome.first_profile) outcome.first_profile = input;
    if (ledger.Offer(input, query.inputs[input].is_base, share.profile.id, share.worth) &&
        !TRY(take(input, share))) {
      break;
    }
  }
  return {};
}

// Whether there is something to write. If not, the outcome says why.
bool IsAnswered(const Query& query, const QueryFiles& files, Outcome& outcome) {
  std::array<size_t, 2> readable{};
  for (const Input& input : query.inputs) ++readable[input.is_base ? 1 : 0];
  for (const InputFailure& failure : outcome.failures) {
    if (!query.inputs[failure.input].is_listed) return false;
    if (--readable[query.inputs[failure.input].is_base ? 1 : 0] == 0) return false;
  }
  if (query.selection.keeps_all() && query.base_selection.keeps_all() && query.event.empty())
    return true;
  if (outcome.now.samples == 0) {
    outcome.now.unselected = DescribeContents(query, files, false);
  } else if (query.has_base && outcome.base.samples == 0) {
    outcome.base.unselected = DescribeContents(query, files, true);
  }
  return !outcome.now.unselected && !outcome.base.unselected;
}

Result<Outcome> AnswerFromSums(const Query& query, const QueryFiles& files) {
  for (Ledger ledger;; ledger.BeginAgain()) {
    Outcome outcome;
    ShareSummer summer(query, outcome);
    TRY(ReadAll(query, files, ledger, outcome, [&](uint32_t input, const Share& share) {
      return summer.Add(query.inputs[input], share).map([] { return true; });
    }));
    if (!ledger.Close()) continue;
    TRY(RefuseOverlaps(query, files, ledger));
    outcome.is_answered = IsAnswered(query, files, outcome);
    if (outcome.is_answered) TRY(summer.Finish(files.output_fd));
    return outcome;
  }
}

// Several inputs will do, if they are all one profile, or are windows.
Result<Outcome> AnswerFromOne(const Query& query, const QueryFiles& files) {
  Outcome outcome;
  std::vector<ViewPart> parts;
  if (query.inputs.size() == 1) {
    parts.emplace_back();
  } else {
    Ledger ledger;
    bool are_windows = true;
    TRY(ReadAll(query, files, ledger, outcome, [&](uint32_t input, const Share& share) {
      parts.push_back({profile::PlaceOfWindow(share.profile), input});
      are_windows &= parts.back().place.has_value();
      return are_windows || ledger.recordings() == 1;
    }));
    std::erase_if(parts, [&ledger](const ViewPart& part) { return ledger.IsSpare(part.input); });
    outcome.has_too_many = parts.size() > 1 && !are_windows;
    if (are_windows) TRY(RefuseOverlaps(query, files, ledger));
  }
  if (!parts.empty() && !outcome.has_too_many) TRY(WriteOne(query, files, parts, outcome));
  outcome.is_answered = !outcome.has_too_many && IsAnswered(query, files, outcome);
  return outcome;
}

// The one range holds the other, and no more samples than it.
bool ComparesAPeriodWithItself(const Query& query, const Outcome& outcome) {
  const auto holds = [](const profile::Selection& outer, const profile::Selection& inner) {
    return (!outer.from || (inner.from && outer.from->ns <= inner.from->ns)) &&
           (!outer.to || (inner.to && inner.to->ns <= outer.to->ns));
  };
  return query.base_is_inputs && outcome.is_answered &&
         outcome.now.samples == outcome.base.samples && outcome.now.weight == outcome.base.weight &&
         (holds(query.selection, query.base_selection) ||
          holds(query.base_selection, query.selection));
}

Result<Outcome> AnswerInFormat(const Query& query, const QueryFiles& files) {
  if (query.format.empty()) {
    Outcome outcome = TRY(ReadTable(query, files));
    outcome.is_answered = IsAnswered(query, files, outcome);
    return outcome;
  }
  if (query.format == exports::kRows) {
    return StreamRows(query, files,
                      std::bind_front(IsAnswered, std::cref(query), std::cref(files)));
  }
  const bool is_one_whole =
      query.inputs.size() == 1 && !query.inputs[0].is_listed && query.selection.keeps_all();
  return exports::FormatNamed(query.format).sums_profiles && !is_one_whole
             ? AnswerFromSums(query, files)
             : AnswerFromOne(query, files);
}

}  // namespace

double ShareFactor(const Outcome& outcome) {
  if (outcome.base.weight == 0) return 1;
  return static_cast<double>(outcome.now.weight) / static_cast<double>(outcome.base.weight);
}

Result<Outcome> Answer(const Query& query, const QueryFiles& files) {
  if (DoNamesMislead(query, files)) return Outcome{.names_mislead = true};
  Outcome outcome = TRY(AnswerInFormat(query, files));
  if (ComparesAPeriodWithItself(query, outcome)) {
    return Fail(
        "the base's range has the same samples as the other, and a period is not compared with "
        "itself: give --from, --base-from and --base-to");
  }
  return outcome;
}

}  // namespace unwindfs::query
