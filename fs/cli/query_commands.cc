// The commands that print an answer: top and explain.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/export/formats.h"
#include "fs/cli/ask.h"
#include "fs/cli/commands.h"
#include "fs/cli/terminal.h"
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

}  // namespace

Result<ExitStatus> RunTop(const Invocation& invocation) {
  Asked asked = TRY(ListQuery(invocation, ""));
  TRY(Ask(invocation, asked, -1));
  if (!asked.outcome) return asked.status;
  TRY(Print(invocation.json ? TopJson(asked.query, *std::move(asked.outcome))
                            : TopTable(asked.query, *std::move(asked.outcome), SizeOfStdout())));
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
