// Reads a jitdump: the log in which a runtime tells perf of each function as it compiles it. The
// log also holds the code, with the program's constants in it. Nothing here gives out those bytes.
// It borrows the log, and any thread may call it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "convert/base/bytes.h"

namespace unwindfs::binary {

class JitDump {
 public:
  // A function, from when it was put at `start`.
  struct Code {
    uint64_t time_ns = 0;
    uint64_t start = 0;
    uint64_t size = 0;
    std::string_view name;
    Bytes lines;     // For LineAt.
    Bytes eh_frame;  // May be empty. It is laid out as if it followed the code, aligned to 8 bytes.
  };
  struct Line {
    std::string_view file;
    uint32_t line = 0;
  };

  // Nothing without a jitdump's header. What is damaged or repeated is skipped.
  static std::optional<JitDump> Parse(Bytes log);

  // False when times are a processor's ticks.
  bool is_monotonic() const { return is_monotonic_; }
  uint64_t first_time_ns() const { return first_time_ns_; }

  // All the code that ever held the address, in no order.
  std::vector<const Code*> CodeAt(uint64_t address) const;
  std::optional<Line> LineAt(const Code& code, uint64_t address) const;

 private:
  std::vector<Code> codes_;             // By start.
  std::vector<uint64_t> highest_ends_;  // For each of them, among it and those before it.
  uint64_t first_time_ns_ = UINT64_MAX;
  bool is_monotonic_ = true;
  bool is_v8_ = false;
};

}  // namespace unwindfs::binary
