// Reads every input of a table once, on all threads, and adds up its rows. Where the index has the
// sums of a day or an hour that lies within the range, those stand for its inputs. Where it lacks
// them, they are made on the way.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "convert/explain/name_coverage.h"
#include "convert/profile/process_rows.h"
#include "convert/profile/stack_rows.h"
#include "convert/query/ledger.h"
#include "convert/query/summand.h"

namespace unwindfs::query {

struct InputReading {
  std::optional<Summand> summand;  // Nothing if it is spare, is outside the range or failed.
  std::optional<std::string> failure;
  explain::NamelessShare nameless;  // For its advice, if it was not summed with others.
};

struct TableReading {
  std::vector<InputReading> inputs;
  std::array<profile::WeightSum, 2> selected;  // The second is the base's.
  profile::NamelessWeights nameless;
  profile::TopSummer rows;
  profile::TopSummer named;
  profile::ProcessSummer processes;
  std::map<int64_t, profile::TimeStep> steps;
};

// It leaves out the inputs that the ledger has found spare. For a table by time, each step of the
// result lies within one of `step_ns`, or if the question has no step of its own, within one of any
// longer FittingStep that fits the whole.
Result<TableReading> ReadTableInputs(const Query& query, const QueryFiles& files,
                                     const Ledger& ledger, int64_t step_ns);

}  // namespace unwindfs::query
