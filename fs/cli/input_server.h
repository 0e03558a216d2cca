// Opens the files of a query's inputs for its worker, with the caller's own rights, and resolves
// those that are not profiles yet.
#pragma once

#include <map>
#include <optional>

#include "convert/query/query.h"
#include "fs/cli/invocation.h"
#include "fs/cli/terminal.h"
#include "fs/job/producer.h"

namespace unwindfs::cli {

class InputServer {
 public:
  // All must outlive it. The cache may be null.
  InputServer(const Invocation& invocation, const query::Query& query, index::Cache* cache)
      : invocation_(invocation),
        query_(query),
        has_cache_(cache != nullptr),
        producer_(invocation.config.job, cache),
        bar_(!invocation.quiet) {}

  UniqueFd Open(uint32_t input, query::InputPart part);
  // It names the input.
  Error ErrorOf(const query::InputFailure& failure) const;

 private:
  struct Resolved {
    UniqueFd view;
    UniqueFd bundle;
  };

  Result<UniqueFd> OpenPart(uint32_t input, query::InputPart part);
  Result<perf::RecordingFiles> OpenWithBundle(uint32_t input) const;
  Result<Resolved> Resolve(uint32_t input);
  void ShowProgress(uint32_t input, double done);

  const Invocation& invocation_;
  const query::Query& query_;
  const bool has_cache_;
  job::Producer producer_;
  ProgressBar bar_;
  std::map<uint32_t, Resolved> resolved_;  // Until the worker has both files. A pipe's stay.
  std::map<uint32_t, Error> errors_;
  double shown_ = 0;
  bool has_warned_ = false;
};

}  // namespace unwindfs::cli
