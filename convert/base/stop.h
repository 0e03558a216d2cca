// Why a callchain ends where it does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace unwindfs {

// These numbers are stored in the index.
enum class Stop : uint8_t {
  kReachedRoot = 0,
  kStackCopyExhausted = 1,
  kNoBinary = 2,
  kNoUnwindInfo = 3,
  kLeftCode = 4,       // The next address is outside every executable mapping.
  kBadUnwindInfo = 5,  // The rule needs a value that is unknown, or does not move up the stack.
  kUnsupportedArch = 6,
  kNoUserStack = 7,  // A kernel thread, or a task that has given up its memory.
  kRecordFull = 8,   // No more frames fit in a record.
};
inline constexpr size_t kStopCount = 9;

// As it appears in report.json.
constexpr std::string_view StopName(Stop stop) {
  constexpr std::array<std::string_view, kStopCount> kNames = {
      "reached_root",    "stack_copy_exhausted", "no_binary",     "no_unwind_info", "left_code",
      "bad_unwind_info", "unsupported_arch",     "no_user_stack", "record_full"};
  return kNames[static_cast<size_t>(stop)];
}

struct StopCounts {
  std::array<uint64_t, kStopCount> counts{};

  uint64_t& operator[](Stop stop) { return counts[static_cast<size_t>(stop)]; }
  uint64_t operator[](Stop stop) const { return counts[static_cast<size_t>(stop)]; }
  bool operator==(const StopCounts&) const = default;
};

}  // namespace unwindfs
