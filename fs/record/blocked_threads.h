// Reads from /proc where the threads of a running process are blocked. That neither stops nor wakes
// them. Of a thread's registers the kernel gives only its stack pointer and program counter, and
// the arguments of its system call, which are program data and are not kept.
#pragma once

#include <cstdint>
#include <ctime>
#include <functional>

#include <vector>
#include "convert/base/bytes.h"
#include "convert/binary/listed_mappings.h"
#include "fs/record/perf_options.h"

namespace unwindfs::record {

struct BlockedThread {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t time_ns = 0;  // A moment at which it was blocked there.
  unsigned word_size = 8;
  uint64_t sp = 0;
  uint64_t pc = 0;  // 0 when its place could not be read.
  Blob stack;       // From `sp` up.
  // Given once for a process whose first thread has exited. perf reads only that one's.
  std::vector<binary::ListedMapping> undescribed_mappings;
};

std::vector<uint32_t> RunningProcesses();  // In order.
std::vector<uint32_t> ThreadsOf(uint32_t pid);

// Whether the options choose tasks that are already running: with -p, -t, -a or -G.
bool FindsBlockedThreads(const RecordOptions& options);

// Visits each of those that is blocked, and warns if there is no right to read where.
// `earlier_pids` are the RunningProcesses from before the recorder started any.
void ForEachBlockedThread(const RecordOptions& options, const std::vector<uint32_t>& earlier_pids,
                          clockid_t clock, size_t stack_bytes,
                          const std::function<void(const BlockedThread&)>& visit);

}  // namespace unwindfs::record
