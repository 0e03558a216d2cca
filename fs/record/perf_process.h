// The installed `perf record`, as a child. It is not given the user's command, whose stdout it
// would take for its pipe. Its workload is a shell that reports on the child's socket when
// recording has begun, and exits when that is closed: so perf also ends when this process is
// killed.
#pragma once

#include <cstdint>

#include "convert/base/log.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "fs/record/child.h"
#include "fs/record/perf_options.h"

namespace unwindfs::record {

struct PerfProcess : Child {
  UniqueFd recording;  // Its stdout.
  UniqueFd messages;   // A file with its stderr.
  UniqueFd control;    // For PingPerf. It may have none.
  bool was_killed = false;
};

bool MaySampleKernel();
// The largest buffer for each CPU that is of use, and that this process may lock.
uint64_t ChooseBufferBytes(const RecordOptions& options);

// It runs in a process group of its own, out of reach of the terminal's signals.
Result<PerfProcess> StartPerf(const RecordOptions& options, const PerfSettings& settings);
// For a perf that exited before it began. True if it refused something that can be done without,
// which is then taken out of `settings`.
bool AskForLess(const PerfProcess& perf, const RecordOptions& options, PerfSettings& settings);
// perf 7 goes on without an event for which it lacks the right or the branches, where 6.1 fails.
// This then kills it, and gives the reason.
Result<> RefuseLeftOutEvents(PerfProcess& perf, const RecordOptions& options);
// Makes it pass on what its buffers hold. Left alone, it waits until one is half full.
void PingPerf(const PerfProcess& perf);
// Asks it to write what it has, and to exit. Any thread may call it.
void StopPerf(const PerfProcess& perf);
// Ends it and its workload at once.
void KillPerf(PerfProcess& perf);
// Waits for it. False if it failed, and so may have stopped in the middle of a record.
bool EndedWell(PerfProcess& perf);
void LogMessages(const PerfProcess& perf, LogLevel level = LogLevel::kWarning);
// Waits for it, and logs what it said. If it failed, the error has the remedy.
Result<> FinishPerf(PerfProcess& perf, const RecordOptions& options);

}  // namespace unwindfs::record
