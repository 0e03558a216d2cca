// The text of frames, as every export shows it: demangled and printable.
// Equal texts get one number, so the exports compare numbers.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "convert/profile/profile.h"

namespace unwindfs::profile {

// Numbers strings in order of first appearance. The empty string is 0.
class StringTable {
 public:
  StringTable() { Intern(""); }

  uint32_t Intern(std::string_view text);
  const std::string& operator[](uint32_t id) const { return texts_[id]; }
  uint32_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;
  absl::flat_hash_map<absl::string_view, uint32_t> ids_;  // Its hash is quicker than std's.
};

enum class FrameKind : uint8_t {
  kUser,
  kKernel,
  kInlined,
  kJit,
  kUnnamed,
  kThread,
  kBlocked,
  kPreempted,
  kCut,
};

struct FrameLabel {
  uint32_t function = 0;  // For a frame without a name, "library+0xoffset".
  uint32_t symbol = 0;    // Not demangled. These two are 0 unless sources were asked for.
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t start_line = 0;
  FrameKind kind = FrameKind::kUser;
};

// The inlined frames of a location, innermost first, and then its physical frame.
using LabelGroup = absl::InlinedVector<FrameLabel, 1>;

struct FrameLabels {
  StringTable strings;
  std::vector<LabelGroup> frames;  // By location.
};

enum class LabelDetail { kFunctions, kSources };

// The offset in the label of a frame that has no name.
enum class NamelessCode {
  kByAddress,
  kByFunction,  // That of its function's start, where the unwind tables give one.
};

FrameLabels LabelFrames(const Profile& profile, LabelDetail detail,
                        NamelessCode nameless = NamelessCode::kByAddress);

// What perf calls the module. Printable.
std::string ModuleLabel(const Module& module, sanitize::Policy policy);

}  // namespace unwindfs::profile
