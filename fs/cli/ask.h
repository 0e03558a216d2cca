// Has a worker answer a question about a command's inputs. Every table and export comes this way.
#pragma once

#include <optional>
#include <string_view>

#include "convert/query/query.h"
#include "fs/cli/invocation.h"
#include "index/sums.h"

namespace unwindfs::cli {

struct Asked {
  query::Query query;
  std::optional<query::Outcome> outcome;  // Its texts are printable. Nothing if there is no answer.
  std::vector<std::string> failures;      // They have been logged.
  ExitStatus status = ExitStatus::kSuccess;
  std::vector<index::SumPlace> sums;
};

// Lists the inputs. `format` is empty for the table of `top`.
Result<Asked> ListQuery(const Invocation& invocation, std::string_view format);

// Writes the answer to `output_fd`, and logs what went wrong with some inputs or what the answer
// lacks. For a process that has one thread.
Result<> Ask(const Invocation& invocation, Asked& asked, int output_fd);

}  // namespace unwindfs::cli
