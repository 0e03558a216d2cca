// A small profile with JIT names, made in the test's own process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "convert/profile/report.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {

// JIT code starts here. Each 256 bytes of it are a function: "f0", "f1" and so on.
inline constexpr uint64_t kBuiltJitStart = 0x7f12'3456'0000;

class BuiltProfile {
 public:
  explicit BuiltProfile(const RecordingBuilder& builder);

  BuiltProfile& AsWindow(uint64_t from_ns, uint64_t to_ns) {
    report_.window_from_ns = from_ns;
    report_.modified_ns = report_.window_to_ns = to_ns;
    return *this;
  }

  const std::string& view() const { return view_; }
  // Only the JIT functions below `named_functions` get their names. Code in files is "native".
  std::string File(uint64_t named_functions = UINT64_MAX) const;
  std::string Export(std::string_view format, uint64_t named_functions = UINT64_MAX) const;

 private:
  std::string view_;
  profile::Report report_;
};

// One process, with a sample in each of `functions` JIT functions.
RecordingBuilder JitRecording(uint64_t functions);
// Two of those, and a sample in the kernel that a library called.
RecordingBuilder MixedRecording();

}  // namespace unwindfs
