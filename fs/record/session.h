// One run of perf, and of the user's command if there is one. It ends when the command exits, when
// perf does, or at SIGINT, SIGTERM or SIGHUP. From Start on, those signals no longer end this
// process or its workers, so what was recorded is kept.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "fs/record/child.h"
#include "fs/record/perf_options.h"
#include "fs/record/perf_process.h"

namespace unwindfs::record {

class RecordSession {
 public:
  RecordSession(const RecordOptions& options, const std::vector<std::string>& command)
      : options_(options), command_words_(command) {}

  // The process must have one thread. `output` is perf's: a path, or "-" for TakeRecording.
  Result<> Start(const std::string& output);
  UniqueFd TakeRecording() { return std::move(perf_.recording); }
  // Ends it early. The recording's pipe must be closed, or still be read.
  void Stop() const { StopPerf(perf_); }
  // Waits for the recording to end. The error is perf's, or says why nothing was recorded.
  Result<> Finish();

  bool has_begun() const { return has_begun_; }  // After Finish.
  // After Finish. Gives the command's status as a shell would, or 0 if there is none.
  int WaitForCommand();

 private:
  Result<> Watch();
  // Takes one signal. True if it asks to stop.
  bool TakeSignal();

  const RecordOptions& options_;
  const std::vector<std::string>& command_words_;
  std::optional<Child> command_;
  PerfProcess perf_;
  UniqueFd signals_;
  bool has_begun_ = false;
  std::future<Result<>> watching_;  // Last, since it uses the others.
};

}  // namespace unwindfs::record
