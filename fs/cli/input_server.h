// Opens the files of a query's inputs for its worker, with the caller's own rights, and resolves
// those that are not profiles yet.
#pragma once

#include <future>
#include <map>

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
        producer_(invocation.config.job, cache),
        bar_(!invocation.quiet) {}

  // A job::InputOpener.
  const perf::RecordingFiles* Open(uint32_t input, bool resolved);

  // It names the input.
  Error ErrorOf(const query::InputFailure& failure) const;

 private:
  Result<perf::RecordingFiles> OpenFiles(uint32_t input, bool resolved);
  Result<perf::RecordingFiles> OpenInMount(uint32_t input);
  void ShowProgress(uint32_t input, double done);

  const Invocation& invocation_;
  const query::Query& query_;
  job::Producer producer_;
  ProgressBar bar_;
  perf::RecordingFiles current_;
  std::map<uint32_t, UniqueFd> of_pipes_;  // Their profiles, since they cannot be read again.
  std::map<uint32_t, std::future<Result<perf::RecordingFiles>>> opened_ahead_;
  std::map<uint32_t, Error> errors_;
  double shown_ = 0;
};

}  // namespace unwindfs::cli
