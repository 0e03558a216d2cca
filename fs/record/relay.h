// Passes perf's output on, on a thread of its own. The bytes move from pipe to pipe without a copy.
// Going through here lets the recorder start perf again before anyone has read from it, and put
// records of its own before and after perf's.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>

#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/base/unique_fd.h"

namespace unwindfs::record {

// One thread at a time may call it.
class Relay {
 public:
  // `head` is written first. `from` is closed if `to` cannot be written, so that perf ends.
  Relay(Blob head, UniqueFd from, UniqueFd to);

  bool has_written_head() const { return last_write_ns_ != 0; }
  uint64_t last_write_ns() const { return last_write_ns_; }  // By MonotonicClockNs.
  // Whether `to` is a pipe with bytes that its reader has yet to take.
  bool ReaderIsBehind() const;

  // Waits for the end of `from`.
  void Drain() const { copying_.wait(); }
  // The same, and then writes `tail`. A reader that has gone is no error.
  Result<> Finish(Bytes tail);

 private:
  Result<> Copy(Blob head, UniqueFd from);

  UniqueFd to_;
  std::atomic<uint64_t> last_write_ns_ = 0;
  std::future<Result<>> copying_;  // Last, since it uses the others.
};

}  // namespace unwindfs::record
