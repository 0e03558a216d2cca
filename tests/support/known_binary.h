// An x86-64 library whose stacks a test can write out by hand: root -> outer -> middle -> leaf.
// Each frame is three words that the unwinder never reads, and then the return address.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/recording_builder.h"

namespace unwindfs {

class KnownBinary {
 public:
  static constexpr uint64_t kBase = 0x7f3a'5c21'1000;  // Where its code is mapped, by default.
  static constexpr uint64_t kLength = 0x1000;
  static constexpr const char* kBuildId = "00112233445566778899aabbccddeeff01234567";

  explicit KnownBinary(std::string path);  // Assembles it with gcc.

  const std::string& path() const { return path_; }
  // Maps it into the builder's current task, with its build id.
  void MapInto(RecordingBuilder& builder, uint64_t base = kBase) const;

  // A sample in `leaf`. `unused` is in the rest of the stack and in the other registers.
  static SampleSpec Sample(uint64_t unused = 0, uint64_t base = kBase);
  // What unwinding that sample gives, leaf first.
  static std::vector<uint64_t> Chain(uint64_t base = kBase);

 private:
  std::string path_;
};

}  // namespace unwindfs
