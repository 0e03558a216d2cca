// Collects many small pieces of text into few large writes.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/base/result.h"

namespace unwindfs::exports {

// It remembers its first failure, so a writer checks once, with Flush.
class TextOutput {
 public:
  using Sink = std::function<Result<>(Bytes)>;

  explicit TextOutput(Sink sink) : sink_(std::move(sink)) {}
  explicit TextOutput(int fd) : sink_([fd](Bytes bytes) { return WriteAll(fd, bytes); }) {}

  void Put(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= kFlushBytes) (void)Flush();
  }
  template <typename... Args>
  void Print(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(buffer_), format, std::forward<Args>(args)...);
    if (buffer_.size() >= kFlushBytes) (void)Flush();
  }

  [[nodiscard]] Result<> Flush() {
    if (status_) status_ = sink_(AsBytes(buffer_));
    buffer_.clear();
    return status_;
  }
  const Result<>& status() const { return status_; }

 private:
  static constexpr size_t kFlushBytes = 256 << 10;

  Sink sink_;
  std::string buffer_;
  Result<> status_;
};

}  // namespace unwindfs::exports
