// One window on its way to the disk. A worker of its own converts it from a pipe, as any recording
// is converted, so whatever a window costs or suffers ends with it. One thread at a time may call
// it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <stop_token>
#include <string>

#include "convert/base/bytes.h"
#include "convert/base/unique_fd.h"
#include "fs/job/producer.h"
#include "fs/record/window_directory.h"

namespace unwindfs::record {

// What all the windows of a recording share.
struct WindowContext {
  job::Producer& producer;
  WindowDirectory& directory;
  sanitize::ViewOptions view;
  uint64_t boot = 0;
  bool is_quiet = false;
};

class WindowJob {
 public:
  // Times are times of day.
  WindowJob(const WindowContext& context, int64_t from_ns);

  // It waits only for a worker that is far behind, and gives up on one that takes nothing.
  void Write(Bytes bytes);
  void End(int64_t last_sample_ns);
  // Moves it on, waiting at most that long. True once it has been written or lost.
  bool Poll(std::chrono::milliseconds patience = {});
  bool was_written() const { return was_written_; }

 private:
  using Clock = std::chrono::steady_clock;

  Result<std::string> Convert(UniqueFd recording);
  void Feed(std::chrono::milliseconds patience);

  const WindowContext& context_;
  const int64_t from_ns_;
  UniqueFd pipe_;
  std::deque<Blob> unsent_;
  size_t sent_of_first_ = 0;
  size_t unsent_bytes_ = 0;
  Clock::time_point moved_at_ = Clock::now();  // When the worker last took bytes, or had all.
  bool has_ended_ = false;
  std::atomic<int64_t> last_sample_ns_ = 0;
  std::atomic<bool> was_written_ = false;
  std::stop_source stop_;
  std::future<void> converting_;  // Last, since it uses the others.
};

}  // namespace unwindfs::record
