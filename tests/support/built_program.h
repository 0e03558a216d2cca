// A real program in a built recording: its frames get their names, and every figure is known.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/support/recording_builder.h"

namespace unwindfs {

class BuiltProgram {
 public:
  // `path` is position-independent, and has a build id.
  explicit BuiltProgram(std::string path);

  // The current task runs it from now on.
  void Exec(RecordingBuilder& builder, const std::string& comm) const;
  // For an event with kFramePointerLayout. `functions` are demangled, and the leaf comes first.
  SampleSpec SampleIn(const std::vector<std::string>& functions, uint64_t period) const;

 private:
  std::string path_;
  std::string build_id_;
  std::map<std::string, uint64_t> addresses_;
};

}  // namespace unwindfs
