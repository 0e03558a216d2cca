// One run of perf, and of the user's command if there is one. It ends when the command exits, when
// perf does, or at SIGINT, SIGTERM or SIGHUP. From Start on, those signals no longer end this
// process or its workers, so what was recorded is kept. A perf that will not end is killed.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include <atomic>
#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "fs/record/child.h"
#include "fs/record/hang_records.h"
#include "fs/record/perf_options.h"
#include "fs/record/perf_process.h"
#include "fs/record/relay.h"

namespace unwindfs::record {

class RecordSession {
 public:
  RecordSession(const RecordOptions& options, const std::vector<std::string>& command)
      : options_(options), command_words_(command) {}
  RecordSession(const RecordSession&) = delete;
  RecordSession& operator=(const RecordSession&) = delete;
  ~RecordSession();

  // The process must have one thread. `output` is a path, or "-" for TakeRecording. It returns once
  // perf is recording. What `prepare` starts is not recorded as it starts, and ignores Ctrl-C.
  Result<> Start(const std::string& output, const std::function<Result<>()>& prepare = {});
  UniqueFd TakeRecording() { return std::move(recording_); }
  // Ends it early. The recording's pipe must be closed, or still be read.
  void Stop() const { StopPerf(perf_); }
  // True once for SIGUSR2, under --every.
  bool TakeCutRequest() { return is_asked_to_cut_.exchange(false); }
  // Waits for the recording to end. The error is perf's, or says why nothing was recorded.
  Result<> Finish();

  bool has_begun() const { return has_begun_; }  // After Finish.
  // After Finish. Gives the command's status as a shell would, or 0 if there is none.
  int WaitForCommand();

 private:
  // Gives what perf has written to its pipe by the time that it is recording.
  Result<Blob> StartPerfThatRecords(PerfSettings settings);
  // False if perf has exited instead.
  Result<bool> AwaitPerf(Blob& head);
  Result<> StartRelay(Blob written);
  Result<> Watch();
  Result<> End();
  void AwaitPerfsExit();
  // Takes one signal, if one comes in that time; -1 is for ever.
  void TakeSignal(int timeout_ms);

  const RecordOptions& options_;
  const std::vector<std::string>& command_words_;
  std::vector<uint32_t> earlier_pids_;  // Of what ran before Start.
  std::optional<Child> command_;
  std::optional<Child> start_mark_;  // Held in place of a command: see held_command.h.
  PerfProcess perf_;
  std::string output_;
  std::optional<Relay> relay_;  // Unless perf writes the file itself.
  std::optional<HangRecords> hang_records_;
  UniqueFd recording_;
  UniqueFd signals_;
  bool is_asked_to_stop_ = false;
  bool is_urged_to_stop_ = false;  // By anything but one Ctrl-C.
  bool has_begun_ = false;
  std::atomic<bool> is_asked_to_cut_ = false;
  std::future<Result<>> watching_;  // Last, since it uses the others.
};

}  // namespace unwindfs::record
