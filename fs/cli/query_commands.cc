// The commands that ask about several profiles, or about part of one: top, and convert.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "convert/base/file_io.h"
#include "fs/cli/commands.h"
#include "fs/cli/input.h"
#include "fs/cli/input_list.h"
#include "fs/cli/input_server.h"
#include "fs/cli/optional_cache.h"
#include "fs/cli/output.h"
#include "fs/cli/selection_values.h"
#include "fs/cli/top_text.h"
#include "fs/job/query_job.h"

namespace unwindfs::cli {
namespace {

struct ListedQuery {
  query::Query query;
  bool is_whole = true;  // No input was skipped.
};

Result<ListedQuery> ListQuery(const Invocation& invocation) {
  InputList list;
  for (const std::string& operand : invocation.operands) TRY(ListInputs(operand, false, list));
  for (const std::string& operand : invocation.bases) TRY(ListInputs(operand, true, list));
  for (const Error& error : list.skipped) Log(LogLevel::kError, "skipped: {}", error.message);
  const sanitize::ViewOptions& view = invocation.config.view;
  return ListedQuery{{.inputs = std::move(list.inputs),
                      .selection = invocation.selection,
                      .event = invocation.event,
                      .grouping = invocation.grouping,
                      .has_base = !invocation.bases.empty(),
                      .as_shares = invocation.as_shares,
                      .resolves_all = view.policy != sanitize::Policy::kStandard ||
                                      view.callchains != sanitize::CallchainFilter::kAll},
                     list.skipped.empty()};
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

// Says what went wrong, and calls `deliver` if there is an answer.
Result<ExitStatus> RunQuery(const Invocation& invocation, const ListedQuery& listed, int output_fd,
                            const std::function<Result<>(query::Outcome)>& deliver) {
  const Config& config = invocation.config;
  job::WorkerProcess worker = TRY(job::WorkerProcess::Fork());
  const std::unique_ptr<index::Cache> cache = TRY(OpenOptionalCache(config));
  std::optional<InputServer> server(std::in_place, invocation, listed.query, cache.get());
  query::Outcome outcome =
      TRY(job::QueryInWorker(std::move(worker), config.job, listed.query,
                             std::bind_front(&InputServer::Open, &*server), output_fd));
  std::vector<std::string> failures;
  for (const query::InputFailure& failure : outcome.failures) {
    failures.push_back((listed.query.inputs[failure.input].is_listed ? "skipped: " : "") +
                       server->ErrorOf(failure).message);
  }
  server.reset();  // With its progress bar.
  for (const std::string& failure : failures) Log(LogLevel::kError, "{}", failure);
  if (outcome.now.unselected) LogEmptySelection(*outcome.now.unselected, "the inputs");
  if (outcome.base.unselected) LogEmptySelection(*outcome.base.unselected, "the --base inputs");
  const bool is_answered = outcome.is_answered;
  if (is_answered) TRY(deliver(std::move(outcome)));
  MaintainOptionalCache(config, cache.get());
  return is_answered && failures.empty() && listed.is_whole ? ExitStatus::kSuccess
                                                            : ExitStatus::kFailure;
}

// A pipe gets every row, and whole names unless COLUMNS is set.
TableSize SizeOfStdout() {
  TableSize size;
  if (isatty(STDOUT_FILENO) != 0) {
    winsize window{};
    const bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    size = is_known ? TableSize{window.ws_col, window.ws_row} : TableSize{80, 24};
  }
  const char* columns = std::getenv("COLUMNS");
  if (const size_t width = columns != nullptr ? std::strtoul(columns, nullptr, 10) : 0; width > 0) {
    size.columns = std::min(size.columns, width);
  }
  return size;
}

Result<> CheckIsNoInput(const std::string& output, const query::Query& query) {
  std::error_code error;
  for (const query::Input& input : query.inputs) {
    if (!input.is_in_mount && std::filesystem::equivalent(output, input.name, error)) {
      return Fail("{}: this is an input, which is never overwritten", output);
    }
  }
  return {};
}

}  // namespace

Result<ExitStatus> RunTop(const Invocation& invocation) {
  const ListedQuery listed = TRY(ListQuery(invocation));
  return RunQuery(invocation, listed, -1, [&](query::Outcome outcome) {
    return Print(invocation.json ? TopJson(listed.query, std::move(outcome))
                                 : TopTable(listed.query, std::move(outcome), SizeOfStdout()));
  });
}

bool IsQuery(const Invocation& invocation) {
  const exports::Format& format = exports::FormatNamed(invocation.format);
  const bool selects_event =
      !invocation.event.empty() && !(format.has_one_event && format.sums_profiles);
  return invocation.operands.size() > 1 || !invocation.bases.empty() ||
         !invocation.selection.keeps_all() || selects_event ||
         (format.sums_profiles && IsDirectoryOfInputs(invocation.operands[0]));
}

Result<ExitStatus> RunConvertQuery(const Invocation& invocation) {
  const exports::Format& format = exports::FormatNamed(invocation.format);
  ListedQuery listed = TRY(ListQuery(invocation));
  perf::RecordingFiles only_input;
  if (!format.sums_profiles) {
    only_input = TRY(OpenInput(invocation.operands[0]));
    TRY(FindBundle(invocation.symbols, BundleSearch::kBeside, only_input));
    // A view that is passed on must have met the policy.
    listed.query.resolves_all = true;
  }
  TRY(CheckIsNoInput(invocation.output, listed.query));
  Output output = TRY(Output::Prepare(invocation.output, format, only_input));
  listed.query.format = format.is_view() && output.is_pipe() ? exports::kPipeView : format.name;
  index::CachedFile file{.fd = output.unnamed_fd() >= 0 ? UniqueFd(dup(output.unnamed_fd()))
                                                        : TRY(CreateMemoryFile())};
  const auto deliver = [&](const query::Outcome& outcome) -> Result<> {
    file.size = lseek(file.fd.get(), 0, SEEK_END);
    TRY(output.Commit(file));
    if (!invocation.quiet && IsProgressShown() && !output.is_pipe()) {
      // A lost sample has no task or stack to be selected by, so the count is of whole profiles.
      Log(LogLevel::kInfo, "wrote {}: {} of {}{}, {}", invocation.output,
          Counted(outcome.now.samples, "sample"), Counted(outcome.now.profiles, "profile"),
          outcome.loss.empty() ? "" : fmt::format(" (in all, {})", outcome.loss),
          FormatSize(file.size));
    }
    return {};
  };
  return RunQuery(invocation, listed, file.fd.get(), deliver);
}

}  // namespace unwindfs::cli
