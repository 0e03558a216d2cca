// Cuts a stream of bytes into records for the Inspector, and unwraps the records that hold
// something else: attrs, features, tracing data, compressed records and the pieces of a trailer.
#pragma once

#include <zstd.h>

#include <cstdint>
#include <memory>

#include "convert/audit/inspector.h"
#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs::audit {

class RecordWalker {
 public:
  // `offset` is where the stream starts in its file, for messages.
  RecordWalker(Inspector& inspector, uint64_t offset, bool is_decompressed = false)
      : inspector_(inspector), offset_(offset), is_decompressed_(is_decompressed) {}

  Result<> Feed(Bytes bytes);  // In pieces of any size.
  // A stream may end within a record if its recorder was killed. That one counts as unknown.
  Result<> Finish();

 private:
  // How many bytes it used, which is 0 while the record is incomplete.
  Result<size_t> WalkOne(Bytes bytes);
  Result<> Decompress(Bytes packed);

  Inspector& inspector_;
  uint64_t offset_;
  bool is_decompressed_;
  Blob pending_;
  Blob unpacked_;
  Blob trailer_;
  uint64_t trace_bytes_left_ = 0;  // Of those that follow an AUXTRACE record.
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> zstd_{nullptr, ZSTD_freeDCtx};
  std::unique_ptr<RecordWalker> inner_;
};

}  // namespace unwindfs::audit
