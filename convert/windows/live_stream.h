// Reads the pipe of a perf that is still recording, and gives its records in time order. Unlike
// perf::Recording it never waits long, and it tells how far the recording's clock has got when no
// record comes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "convert/base/result.h"
#include "convert/perfdata/event_table.h"
#include "convert/perfdata/record_stream.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/round_sorter.h"

namespace unwindfs::windows {

class LiveStream {
 public:
  // Waits for the header.
  static Result<LiveStream> Open(int fd);

  const perf::Metadata& metadata() const { return metadata_; }
  Bytes header() const { return header_; }  // The bytes that the metadata came from.

  // Replaces the batch's contents, perhaps with nothing. False at the end.
  Result<bool> Next(perf::RecordBatch& batch);

  // For until a record tells the time.
  void StartClockAt(uint64_t time_ns) { start_ns_ = time_ns; }
  // These two are on the records' clock, and are never ahead of it.
  uint64_t NowNs() const;
  // While perf has nothing to say, a time before which every record has been given.
  std::optional<uint64_t> SettledNs() const;

 private:
  class Source;

  LiveStream(Source& source, perf::RecordStream stream, perf::Metadata metadata,
             perf::EventTable events);
  Result<> ReadRound();

  Source* source_;  // The stream's.
  perf::RecordStream stream_;
  perf::Metadata metadata_;
  perf::EventTable events_;
  Blob header_;
  perf::RoundSorter sorter_;
  uint64_t start_ns_ = 0;
  uint64_t newest_ns_ = 0;
  uint64_t newest_read_at_ns_;  // By MonotonicClockNs.
  bool is_quiet_ = false;
};

}  // namespace unwindfs::windows
