#include "convert/query/query.h"

#include <algorithm>
#include <array>
#include <deque>
#include <future>

#include "convert/explain/explain.h"
#include "convert/profile/merger.h"
#include "convert/query/columns.h"
#include "convert/query/contents.h"
#include "convert/query/input_reader.h"
#include "convert/query/one_view.h"

namespace unwindfs::query {
namespace {

// What is selected of one input. For `top`, the profile has only its events left.
struct Share {
  profile::Profile profile;
  profile::Report report;
  size_t event = 0;
  bool has_samples = false;  // Of that event, selected or not.
  std::vector<profile::TopRow> rows;
};

// Nothing if it is outside the selection's time.
Result<std::optional<Share>> ReadShare(const Query& query, const QueryFiles& files,
                                       uint32_t input) {
  OpenedInput opened = TRY(OpenProfile(query, query.selection, files, input));
  if (!opened.view) return std::nullopt;
  Share share{.profile = TRY(ReadStacks(opened, query.selection)),
              .report = *std::move(opened.bundle.report)};
  profile::Profile& profile = share.profile;
  share.event = TRY(profile::ChooseEvent(profile, query.event));
  share.has_samples = profile.events[share.event].samples > 0;
  TRY(profile::KeepSelectedStacks(query.selection, profile));
  if (profile.policy == sanitize::Policy::kStandard && profile.first_time_ns != 0) {
    profile.start_wall_ns = opened.times.TimeOfDay(profile.first_time_ns);
  }
  if (query.format.empty()) {
    share.rows = profile::TopRowsOf(profile, share.event, query.grouping, query.inputs[input].name);
    profile = {.events = std::move(profile.events)};
  }
  return share;
}

// Adds up the shares, in the order of the inputs.
class ShareSummer {
 public:
  ShareSummer(const Query& query, Outcome& outcome)
      : query_(query),
        outcome_(outcome),
        has_all_events_(!query.format.empty() && query.event.empty() &&
                        exports::FormatNamed(query.format).has_all_events) {}

  Result<> Add(const Input& input, const Share& share) {
    const profile::EventTotals& event = share.profile.events[share.event];
    Side& side = input.is_base ? outcome_.base : outcome_.now;
    ++side.profiles;
    if (!share.has_samples) {
      if (columns_.empty()) Name(event);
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
      return Fail(
          "{} has {} and {} has {}, which cannot be added or compared: choose one with --event",
          first_name_, columns_[0].name, input.name, event.name);
    }
    for (size_t index = 0; index < column_of.size(); ++index) {
      if (column_of[index]) side.samples += share.profile.events[index].samples;
      if (column_of[index] == 0) side.weight += share.profile.events[index].weight;
    }
    if (!input.is_base) AddReport(share.report);
    if (query_.format.empty()) {
      top_.Add(share.rows, input.is_base);
    } else if (std::ranges::any_of(share.profile.events, &profile::EventTotals::samples)) {
      for (profile::ProfileMerger& merger : mergers_) merger.SetEvents(columns_);
      mergers_[input.is_base ? 1 : 0].Add(share.profile, column_of);
    }
    return {};
  }

  Result<> Finish(int output_fd) {
    outcome_.loss = explain::LossText(report_);
    outcome_.rows = top_.Rows();
    if (query_.format.empty()) return {};
    if (columns_.empty()) columns_.push_back({{}, outcome_.event, outcome_.unit});
    for (profile::ProfileMerger& merger : mergers_) merger.SetEvents(columns_);
    profile::Profile merged = mergers_[0].Take();
    report_.policy = merged.policy;
    exports::ExportInput input{
        .report = report_, .profile = merged, .event_was_named = !query_.event.empty()};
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
    report_.samples += report.samples;
    report_.lost_samples += report.lost_samples;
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
  profile::TopSummer top_;
  std::array<profile::ProfileMerger, 2> mergers_;  // The second is for the base.
};

// Stops at the first failure of an input that was named by itself.
Result<> ReadAll(const Query& query, const QueryFiles& files, ShareSummer& summer,
                 Outcome& outcome) {
  std::deque<std::future<Result<std::optional<Share>>>> reading;
  for (uint32_t input = 0; input < query.inputs.size(); ++input) {
    while (reading.size() <= files.threads && input + reading.size() < query.inputs.size()) {
      reading.push_back(std::async(std::launch::async, ReadShare, std::cref(query),
                                   std::cref(files), input + reading.size()));
    }
    const Result<std::optional<Share>> share = reading.front().get();
    reading.pop_front();
    if (!share) outcome.failures.push_back({input, share.error().message});
    if (!share && !query.inputs[input].is_listed) break;
    if (share && *share) TRY(summer.Add(query.inputs[input], **share));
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
  if (query.selection.keeps_all() && query.event.empty()) return true;
  if (outcome.now.samples == 0) {
    outcome.now.unselected = DescribeContents(query, files, false);
  } else if (query.has_base && outcome.base.samples == 0) {
    outcome.base.unselected = DescribeContents(query, files, true);
  }
  return !outcome.now.unselected && !outcome.base.unselected;
}

}  // namespace

double ShareFactor(const Outcome& outcome) {
  if (outcome.base.weight == 0) return 1;
  return static_cast<double>(outcome.now.weight) / static_cast<double>(outcome.base.weight);
}

Result<Outcome> Answer(const Query& query, const QueryFiles& files) {
  Outcome outcome;
  if (!query.format.empty() && !exports::FormatNamed(query.format).sums_profiles) {
    TRY(WriteSelection(query, files, outcome));
    outcome.is_answered = IsAnswered(query, files, outcome);
    return outcome;
  }
  ShareSummer summer(query, outcome);
  TRY(ReadAll(query, files, summer, outcome));
  outcome.is_answered = IsAnswered(query, files, outcome);
  if (outcome.is_answered) TRY(summer.Finish(files.output_fd));
  return outcome;
}

}  // namespace unwindfs::query
