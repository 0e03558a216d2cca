// The commands that print an answer: top and explain.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include <span>
#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/explain/explain.h"
#include "convert/export/formats.h"
#include "convert/profile/time_steps.h"
#include "fs/cli/ask.h"
#include "fs/cli/commands.h"
#include "fs/cli/terminal.h"
#include "fs/cli/time_text.h"
#include "fs/cli/top_text.h"

namespace unwindfs::cli {
namespace {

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

Result<Asked> Explain(const Invocation& invocation) {
  Asked asked =
      TRY(ListQuery(invocation, invocation.json ? exports::kReport : exports::kExplanation));
  const UniqueFd text = TRY(CreateMemoryFile());
  TRY(Ask(invocation, asked, text.get()));
  if (asked.outcome)
    TRY(ReadInPieces(text.get(), [](Bytes bytes) { return Print(AsText(bytes)); }));
  return asked;
}

// False, and says why, unless the name of --callers or --callees means one function.
bool HasOneFunction(const std::string& typed, const query::Outcome& outcome) {
  constexpr size_t kCandidatesShown = 20;
  const std::vector<profile::TopRow>& named = outcome.table.named;
  if (named.size() == 1) return true;
  if (named.empty()) {
    Log(LogLevel::kError,
        "no function in the selected samples is named, or matches, '{}': `unwindfs top` lists them",
        typed);
    return false;
  }
  Log(LogLevel::kError, "'{}' matches {} functions: name one of them", typed, named.size());
  for (const profile::TopRow& row :
       std::span(named).first(std::min(named.size(), kCandidatesShown))) {
    Log(LogLevel::kError, "{:>10}  {}", profile::FormatAmount(row.now.total, outcome.unit),
        row.name);
  }
  if (named.size() > kCandidatesShown)
    Log(LogLevel::kError, "  and {} lighter ones", named.size() - kCandidatesShown);
  return false;
}

void LogMissingLines(const profile::TopTable& table, bool wants_source) {
  if (std::ranges::all_of(table.rows,
                          [](const profile::TopRow& row) { return row.name == "??:0"; })) {
    Log(LogLevel::kWarning,
        "no frame has a line: build with -g, or install the debug files, and record again or use "
        "--names=add");
  } else if (table.newer_sources > 0) {
    Log(LogLevel::kWarning, "no text is shown of {} that changed after the recording began",
        Counted(table.newer_sources, "source file"));
  } else if (wants_source && std::ranges::none_of(table.rows, [](const profile::TopRow& row) {
               return row.source.has_value();
             })) {
    Log(LogLevel::kWarning,
        "no source file can be read here, at the absolute path that it was compiled at");
  }
}

}  // namespace

Result<ExitStatus> RunTop(const Invocation& invocation) {
  const TableSize size = SizeOfStdout();
  Asked asked = TRY(ListQuery(invocation, ""));
  profile::TopQuestion& question = asked.query.top;
  // The heading, the change and the prompt take the other lines.
  const size_t fitting = invocation.json
                             ? question.max_steps
                             : std::clamp<size_t>(size.lines, 20, question.max_steps + 8) - 8;
  question.max_steps = std::min(invocation.order.rows.value_or(fitting), profile::kMaxSteps);
  question.max_processes = std::max(question.max_processes, invocation.order.rows.value_or(0));
  TRY(Ask(invocation, asked, -1));
  if (!asked.outcome) return asked.status;
  query::Outcome& outcome = *asked.outcome;
  if (question.is_of_calls() && !HasOneFunction(question.function, outcome))
    return ExitStatus::kFailure;
  if (question.grouping == profile::Grouping::kLine)
    LogMissingLines(outcome.table, question.wants_source);
  if (const profile::TopTable& table = outcome.table;
      table.left_out > 0 && !invocation.order.rows) {
    Log(LogLevel::kWarning, "the table has only the first {} of {} processes: -n gets more",
        table.rows.size(), table.rows.size() + table.left_out);
  }
  if (question.grouping == profile::Grouping::kTime) {
    TRY(Print(invocation.json ? TimeJson(invocation, outcome)
                              : TimeText(invocation, outcome, size)));
  } else {
    TRY(Print(invocation.json ? TopJson(asked.query, std::move(outcome), invocation.order)
                              : TopText(asked.query, std::move(outcome), invocation.order, size)));
  }
  return asked.status;
}

Result<ExitStatus> RunExplain(const Invocation& invocation) {
  const Result<Asked> asked = Explain(invocation);
  if (invocation.json && (!asked || !asked->outcome)) {
    TRY(Print(explain::FailureJson(!asked                    ? asked.error().message
                                   : asked->failures.empty() ? "it holds several profiles"
                                                             : asked->failures[0])));
  }
  return asked.map([](const Asked& answered) { return answered.status; });
}

}  // namespace unwindfs::cli
