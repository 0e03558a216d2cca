#include "fs/cli/ask.h"

#include <fmt/ranges.h>
#include <sys/xattr.h>

#include <array>
#include <charconv>

#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/export/formats.h"
#include "fs/cli/input.h"
#include "fs/cli/input_list.h"
#include "fs/cli/input_server.h"
#include "fs/cli/optional_cache.h"
#include "fs/cli/query_usage.h"
#include "fs/cli/selection_values.h"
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

std::optional<int64_t> StartInMount(const std::string& path) {
  std::array<char, 24> text{};
  const ssize_t size =
      getxattr(path.c_str(), std::string(tree::kStartAttribute).c_str(), text.data(), text.size());
  int64_t start_ns = 0;
  std::from_chars(text.data(), text.data() + std::max<ssize_t>(size, 0), start_ns);
  return start_ns != 0 ? std::optional(start_ns) : std::nullopt;
}

Result<> MakeTrustworthy(const query::Query& query, query::Outcome& outcome) {
  const auto is_no_input = [&query](uint32_t input) { return input >= query.inputs.size(); };
  if (std::ranges::any_of(outcome.failures, is_no_input, &query::InputFailure::input) ||
      is_no_input(outcome.first_profile.value_or(0))) {
    return Fail("bad reply from the worker");
  }
  for (std::string* text : {&outcome.event, &outcome.loss}) *text = EscapedText(*text);
  for (profile::TopRow& row : outcome.rows) row.name = EscapedText(row.name);
  return {};
}

void LogEmptySelection(const query::Contents& contents, std::string_view inputs) {
  Log(LogLevel::kError, "the selection has no samples of {}, which hold:", inputs);
  if (contents.first_ns && contents.last_ns) {
    Log(LogLevel::kInfo, "  times:  {} to {}", FormatTime(*contents.first_ns),
        FormatTime(*contents.last_ns));
  }
  Log(LogLevel::kInfo, "  tasks:  {}", fmt::format("{}", fmt::join(contents.tasks, ", ")));
  Log(LogLevel::kInfo, "  events: {}", fmt::format("{}", fmt::join(contents.events, ", ")));
}

void LogWhatIsLacking(const Invocation& invocation, const query::Query& query,
                      const query::Outcome& outcome) {
  if (outcome.first_profile && invocation.command != Command::kPerf) {
    WarnOfUnusedSearch(invocation.config, query.inputs[*outcome.first_profile].name);
  }
  if (outcome.now.unselected) LogEmptySelection(*outcome.now.unselected, "the inputs");
  if (outcome.base.unselected) LogEmptySelection(*outcome.base.unselected, "the --base inputs");
  if (outcome.has_too_many) {
    Log(LogLevel::kError,
        "the inputs hold several profiles, and this is of one: name it; several are for top, and "
        "for the formats {}",
        FormatsWith(&exports::Format::sums_profiles));
  }
  // An explanation says it itself, and the user may have asked for no names.
  if (outcome.is_answered && !outcome.nameless.empty() && invocation.command != Command::kExplain &&
      invocation.config.view.names != sanitize::NamesMode::kOff) {
    Log(LogLevel::kWarning, "{}", outcome.nameless);
  }
}

}  // namespace

Result<Asked> ListQuery(const Invocation& invocation, std::string_view format) {
  InputList list;
  TRY(ListSide(invocation.operands, false, list));
  TRY(ListSide(invocation.bases, true, list));
  for (const Error& error : list.skipped) Log(LogLevel::kError, "skipped: {}", error.message);
  for (query::Input& input : list.inputs) {
    if (input.is_in_mount && invocation.selection.to) input.start_ns = StartInMount(input.name);
  }

  // What shows a view's own records must have met the policy.
  const bool passes_on_a_view = !format.empty() && invocation.command != Command::kExplain &&
                                !exports::FormatNamed(format).sums_profiles;
  const bool saves_a_part = passes_on_a_view && !invocation.selection.keeps_all();
  const sanitize::ViewOptions& view = invocation.config.view;
  return Asked{
      .query = {.inputs = std::move(list.inputs),
                .selection = invocation.selection,
                .event = invocation.event,
                .format = format,
                .grouping = invocation.grouping,
                .has_base = !invocation.bases.empty(),
                .as_shares = invocation.as_shares,
                .resolves_all = passes_on_a_view || view.policy != sanitize::Policy::kStandard ||
                                view.callchains != sanitize::CallchainFilter::kAll ||
                                view.names != sanitize::NamesMode::kOn,
                .saved_as = saves_a_part ? std::optional(view) : std::nullopt},
      .status = list.skipped.empty() ? ExitStatus::kSuccess : ExitStatus::kFailure};
}

Result<> Ask(const Invocation& invocation, Asked& asked, int output_fd) {
  const Config& config = invocation.config;
  const query::Query& query = asked.query;
  job::WorkerRunner runner(config.job, TRY(job::WorkerProcess::Fork()));
  const std::unique_ptr<index::Cache> cache = TRY(OpenOptionalCache(config));
  std::optional<InputServer> server(std::in_place, invocation, query, cache.get());
  const std::string name = query.inputs.size() == 1 ? query.inputs[0].name : "reading profiles";
  Result<job::Finished<job::Answer>> done =
      runner.Run(job::Answer{query},
                 {.assignment = {.name = name,
                                 .output_fd = output_fd,
                                 .open_input = std::bind_front(&InputServer::Open, &*server)},
                  .may_take_for_ever = true});
  if (!done) {
    const Error error = job::NameFullDisk(done.error(), invocation.output);
    return query.inputs.size() == 1 ? InContext(name, error) : Failure(error);
  }
  query::Outcome& outcome = done->reply;
  TRY(MakeTrustworthy(query, outcome));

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
