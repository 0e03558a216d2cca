// Writes gzip files with no name or time in their header, so that their bytes depend on the text
// alone.
#pragma once

#include <memory>
#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

struct z_stream_s;

namespace unwindfs::exports {

Result<> WriteGzipped(int fd, std::string_view text);

// For a text of any length, in constant memory. It takes longer.
class GzipStream {
 public:
  explicit GzipStream(int fd, int level = 6) : fd_(fd), level_(level) {}

  Result<> Write(Bytes bytes) { return Deflate(bytes, false); }
  Result<> Finish() { return Deflate({}, true); }

 private:
  Result<> Deflate(Bytes bytes, bool is_last);

  int fd_;
  int level_;
  std::shared_ptr<z_stream_s> stream_;
};

}  // namespace unwindfs::exports
