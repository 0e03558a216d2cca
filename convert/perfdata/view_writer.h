// Writes a perf.data around records that the caller encodes, in file mode or in pipe mode.
#pragma once

#include <cstdint>

#include <optional>
#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/perfdata/compressor.h"
#include "convert/perfdata/metadata.h"

namespace unwindfs::perf {

enum class OutputMode {
  kFile,  // The output is an empty file that can seek.
  kCompressedFile,
  kPipe,
};

class ViewWriter {
 public:
  ViewWriter(int fd, OutputMode mode, Metadata metadata);

  Result<> Begin();
  // Records are appended here in time order, with a call of Commit after each.
  ByteWriter& records() { return buffer_; }
  Result<> Commit() { return buffer_.size() < kFlushSize ? Result<>() : EndRound(); }
  // In pipe mode it is written at once, so it must come before the samples that need it.
  void AddBuildId(BuildIdEntry entry);
  void NoteSampleTime(uint64_t time_ns);
  // Returns the size of the whole output.
  Result<uint64_t> Finish();

 private:
  static constexpr size_t kFlushSize = 256 << 10;

  void BeginFile();
  Result<> BeginPipe();
  Result<> EndRound();
  Result<> Flush();
  Result<> FinishFile();

  int fd_;
  OutputMode mode_;
  Metadata metadata_;
  ByteWriter buffer_;
  std::optional<Compressor> compressor_;
  uint64_t flushed_ = 0;
  uint64_t attrs_offset_ = 0;
  uint64_t data_offset_ = 0;
  uint64_t first_sample_ns_ = UINT64_MAX;
  uint64_t last_sample_ns_ = 0;
};

// A header feature as pipe mode has it.
void WriteFeatureRecord(Feature feature, Bytes bytes, ByteWriter& out);

}  // namespace unwindfs::perf
