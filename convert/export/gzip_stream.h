// Writes one gzip file of any length in constant memory. Like WriteGzipped's, its bytes depend on
// the text alone.
#pragma once

#include <memory>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

struct z_stream_s;

namespace unwindfs::exports {

class GzipStream {
 public:
  explicit GzipStream(int fd) : fd_(fd) {}

  Result<> Write(Bytes bytes) { return Deflate(bytes, false); }
  Result<> Finish() { return Deflate({}, true); }

 private:
  Result<> Deflate(Bytes bytes, bool is_last);

  int fd_;
  std::shared_ptr<z_stream_s> stream_;
};

}  // namespace unwindfs::exports
