#include "fs/cli/ask.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/export/formats.h"
#include "fs/cli/input.h"
#include "fs/cli/input_list.h"
#include "fs/cli/input_server.h"
#include "fs/cli/query_usage.h"
#include "fs/cli/selection_values.h"
#include "fs/cli/sum_server.h"
#include "fs/cli/window_name.h"
#include "fs/tree/status.h"

namespace unwindfs::cli {
namespace {

Result<> ListSide(const std::vector<std::string>& operands, bool is_base, InputList& list) {
  for (const std::string& operand : operands) {
    const size_t inputs = list.inputs.size();
    const size_t skipped = list.skipped.size();
    TRY(ListInputs(operand, is_base, list));
    if (list.inputs.size() > inputs) continue;
    if (list.skipped.size() > skipped) return Failure(list.skipped.back());
    return Fail("{} holds no recording, view or pack{}", operand,
                MountOf(operand)
                    ? " that you may read: a mount shows others' only to its group of readers"
                    : "");
  }
  return {};
}

std::optional<profile::Period> PeriodOf(const profile::Selection& selection) {
  const auto is_set = [](const std::optional<profile::TimeBound>& bound) {
    return bound && !bound->is_relative;
  };
  if (!is_set(selection.from) && !is_set(selection.to)) return std::nullopt;
  return profile::Period{is_set(selection.from) ? selection.from->ns : 0,
                         is_set(selection.to) ? selection.to->ns : INT64_MAX};
}

bool HasLeftOutWindows(const query::Query& query) {
  return std::ranges::any_of(query.inputs, &query::Input::vouches_for_names);
}

// Sets the query's inputs and days.
Result<> ListAll(const Invocation& invocation, bool trusts_names, Asked& asked) {
  query::Query& query = asked.query;
  InputList list{.wants_states = CanUseSums(query)};
  for (const bool is_base : {false, true}) {
    if (is_base && !query.has_base) break;
    if (trusts_names) list.wanted = PeriodOf(query.SelectionOf(is_base));
    TRY(ListSide(is_base && !query.base_is_inputs ? invocation.bases : invocation.operands, is_base,
                 list));
  }
  for (const Error& error : list.skipped) Log(LogLevel::kError, "skipped: {}", error.message);
  if (!list.skipped.empty()) asked.status = ExitStatus::kFailure;
  for (query::Input& input : list.inputs) {
    if (input.is_in_mount && query.SelectionOf(input.is_base).to &&
        !(trusts_names && input.named_ns)) {
      input.start_ns = NumberAttribute(input.name, tree::kStartAttribute);
    }
  }
  query.inputs = std::move(list.inputs);
  // A pipe could not be read again, if the names turned out to mislead.
  if (HasLeftOutWindows(query) &&
      std::ranges::count(query.inputs, 0, &query::Input::modified_ns) > 0) {
    return ListAll(invocation, false, asked);
  }
  query.days.clear();
  if (query.inputs.size() > 1) asked.sums = PlanSums(query, list.states);
  return {};
}

Result<> MakeTrustworthy(const query::Query& query, query::Outcome& outcome) {
  const auto is_no_input = [&query](uint32_t input) { return input >= query.inputs.size(); };
  if (std::ranges::any_of(outcome.failures, is_no_input, &query::InputFailure::input) ||
      is_no_input(outcome.first_profile.value_or(0))) {
    return Fail("bad reply from the worker");
  }
  for (std::string* text : {&outcome.event, &outcome.loss}) *text = EscapedText(*text);
  for (std::vector<profile::TopRow>* rows : {&outcome.table.rows, &outcome.table.named}) {
    for (profile::TopRow& row : *rows) {
      for (std::string* text : {&row.name, &row.function, &row.host, &row.label})
        *text = EscapedText(*text);
      if (row.source) row.source = EscapedText(*row.source);
    }
  }
  return {};
}

void LogEmptySelection(const profile::Selection& selection, const query::Contents& contents,
                       std::string_view inputs) {
  Log(LogLevel::kError, "the selection has no samples of {}, which hold:", inputs);
  if (contents.first_ns && contents.last_ns) {
    Log(LogLevel::kInfo, "  times:  {} to {}", FormatTime(*contents.first_ns),
        FormatTime(*contents.last_ns));
  }
  Log(LogLevel::kInfo, "  tasks:  {}", fmt::format("{}", fmt::join(contents.tasks, ", ")));
  Log(LogLevel::kInfo, "  events: {}", fmt::format("{}", fmt::join(contents.events, ", ")));
  if (!selection.host.empty() && !contents.hosts.empty()) {
    Log(LogLevel::kInfo, "  hosts:  {}", fmt::format("{}", fmt::join(contents.hosts, ", ")));
  }
  if (!selection.cgroup.empty() && !contents.cgroups.empty()) {
    Log(LogLevel::kInfo, "  cgroups: {}", fmt::format("{}", fmt::join(contents.cgroups, ", ")));
  }
}

void LogMissingPlaces(const query::Query& query, const query::Outcome& outcome) {
  const std::optional<query::Contents>& empty =
      outcome.now.unselected ? outcome.now.unselected : outcome.base.unselected;
  const auto subject = [&](uint64_t count) {
    const uint64_t all = outcome.now.profiles + outcome.base.profiles;
    return all <= 1 ? "the profile has"
                    : fmt::format("{} of {} profiles {}", count, all, count == 1 ? "has" : "have");
  };
  const bool has_contents = empty && !empty->tasks.empty();
  if ((!query.selection.host.empty() || query.top.grouping == profile::Grouping::kHost) &&
      (outcome.without_host > 0 || (has_contents && empty->hosts.empty()))) {
    Log(LogLevel::kWarning,
        "{} no host name: `unwindfs record` and `perf record` note it if they end normally, and "
        "the anonymous policy removes it",
        subject(outcome.without_host));
  }
  if ((!query.selection.cgroup.empty() || query.top.grouping == profile::Grouping::kCgroup) &&
      (outcome.without_cgroups > 0 || (has_contents && empty->cgroups.empty()))) {
    Log(LogLevel::kWarning,
        "{} no cgroups: give --all-cgroups to `unwindfs record` or `perf record`; the anonymous "
        "policy removes them",
        subject(outcome.without_cgroups));
  }
}

void LogWhatIsLacking(const Invocation& invocation, const query::Query& query,
                      const query::Outcome& outcome) {
  if (outcome.first_profile && invocation.command != Command::kPerf) {
    WarnOfUnusedSearch(invocation.config, query.inputs[*outcome.first_profile].name);
  }
  if (outcome.now.unselected)
    LogEmptySelection(query.selection, *outcome.now.unselected, "the inputs");
  if (outcome.base.unselected)
    LogEmptySelection(
        query.selection, *outcome.base.unselected,
        query.base_is_inputs ? "the inputs in the base's range" : "the --base inputs");
  LogMissingPlaces(query, outcome);
  if (outcome.has_too_many) {
    Log(LogLevel::kError,
        "the inputs hold several profiles, and this is of one: name it. Only the windows of "
        "`record --every` can be joined, and not anonymous ones; any profiles will do for top, and "
        "for the formats {}",
        FormatsWith(&exports::Format::sums_profiles));
  }
  // An explanation says it itself, and the user may have asked for no names.
  if (outcome.is_answered && !outcome.nameless.empty() && invocation.command != Command::kExplain &&
      invocation.config.view.names != sanitize::NamesMode::kOff) {
    Log(LogLevel::kWarning, "{}", outcome.nameless);
  }
}

Result<query::Outcome> RunAnswer(const Invocation& invocation, const Asked& asked,
                                 job::WorkerRunner& runner, index::Cache* cache,
                                 std::optional<InputServer>& server, int output_fd) {
  const query::Query& query = asked.query;
  server.emplace(invocation, query, cache);
  SumServer sums(invocation, asked.sums, cache);
  const std::string name = query.inputs.size() == 1 ? query.inputs[0].name : "reading profiles";
  Result<job::Finished<job::Answer>> done =
      runner.Run(job::Answer{query},
                 {.assignment = {.name = name,
                                 .output_fd = output_fd,
                                 .open_input = std::bind_front(&InputServer::Open, &*server),
                                 .serve_sum = std::bind_front(&SumServer::Serve, &sums)},
                  .may_take_for_ever = true});
  sums.Finish(!HasLeftOutWindows(query));
  if (!done) {
    const Error error = job::NameFullDisk(done.error(), invocation.output);
    return query.inputs.size() == 1 ? InContext(name, error) : Failure(error);
  }
  TRY(MakeTrustworthy(query, done->reply));
  return std::move(done->reply);
}

}  // namespace

Result<Asked> ListQuery(const Invocation& invocation, std::string_view format) {
  // What shows a view's own records must have met the policy.
  const bool passes_on_a_view = !format.empty() && invocation.command != Command::kExplain &&
                                !exports::FormatNamed(format).sums_profiles;
  const sanitize::ViewOptions& view = invocation.config.view;
  Asked asked{.query = {.selection = invocation.selection,
                        .event = invocation.event,
                        .format = format,
                        .top = invocation.top,
                        .has_base = invocation.has_base(),
                        .as_shares = invocation.as_shares,
                        .resolves_all = passes_on_a_view ||
                                        view.policy != sanitize::Policy::kStandard ||
                                        view.callchains != sanitize::CallchainFilter::kAll ||
                                        view.names != sanitize::NamesMode::kOn,
                        .base_selection = BaseSelection(invocation),
                        .base_is_inputs = IsBaseTheInputs(invocation)}};
  // An output that may be a window must be seen among the inputs, so that it is not overwritten.
  std::error_code error;
  const std::filesystem::path output = std::filesystem::canonical(invocation.output, error);
  const bool trusts_names =
      !StartOfWindowNamed(output.parent_path().filename().native(), output.filename().native());
  TRY(ListAll(invocation, trusts_names, asked));
  if (passes_on_a_view && (!invocation.selection.keeps_all() || asked.query.inputs.size() > 1)) {
    asked.query.saved_as = view;
  }
  return asked;
}

Result<> Ask(const Invocation& invocation, Asked& asked, int output_fd) {
  const Config& config = invocation.config;
  const query::Query& query = asked.query;
  job::WorkerRunner runner(config.job, TRY(job::WorkerProcess::Fork()));
  Result<std::unique_ptr<index::Cache>> opened = OpenOptionalCache(config);
  if (!opened && !query.format.empty()) return Failure(opened.error());
  if (!opened) Log(LogLevel::kWarning, "{}", opened.error().message);
  const std::unique_ptr<index::Cache> cache = opened ? *std::move(opened) : nullptr;
  std::optional<InputServer> server;
  Result<query::Outcome> answered =
      RunAnswer(invocation, asked, runner, cache.get(), server, output_fd);
  // What an empty selection's inputs hold is told of them all.
  if (answered && HasLeftOutWindows(query) &&
      (answered->names_mislead || answered->now.unselected || answered->base.unselected)) {
    TRY(ListAll(invocation, false, asked));
    answered = RunAnswer(invocation, asked, runner, cache.get(), server, output_fd);
  }
  query::Outcome outcome = TRY(std::move(answered));

  for (const query::InputFailure& failure : outcome.failures) {
    asked.failures.push_back((query.inputs[failure.input].is_listed ? "skipped: " : "") +
                             server->ErrorOf(failure).message);
  }
  server.reset();  // With its progress bar.
  for (const std::string& failure : asked.failures) Log(LogLevel::kError, "{}", failure);
  LogWhatIsLacking(invocation, query, outcome);
  MaintainOptionalCache(config, cache.get());

  if (!outcome.is_answered || !asked.failures.empty()) asked.status = ExitStatus::kFailure;
  if (outcome.has_too_many) asked.status = ExitStatus::kUsage;
  if (outcome.is_answered) asked.outcome = std::move(outcome);
  return {};
}

}  // namespace unwindfs::cli
