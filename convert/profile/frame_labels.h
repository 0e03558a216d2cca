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

#include <functional>
#include <utility>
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
  kBlocked,
  kPreempted,
};

struct FrameLabel {
  uint32_t function = 0;  // For a frame without a name, "library+0xoffset".
  uint32_t symbol = 0;    // Not demangled. It and the rest are 0 unless they were asked for.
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

enum class LabelDetail {
  kFunctions,
  kLines,    // Also files and lines.
  kSources,  // Also symbols.
};

// The offset in the label of a frame that has no name.
enum class NamelessCode {
  kByAddress,
  kByFunction,  // That of its function's start, where the unwind tables give one.
};

// A symbol as it is shown: demangled and printable.
std::string FunctionName(std::string_view symbol);

// Labels the locations of one profile, with numbers of `strings`.
class FrameLabeller {
 public:
  // Interns a symbol's FunctionName, for a caller that may know it from another profile.
  using Namer = std::function<uint32_t(std::string_view symbol)>;

  FrameLabeller(const Profile& profile, LabelDetail detail, NamelessCode nameless,
                StringTable& strings, Namer namer = {})
      : profile_(profile),
        detail_(detail),
        nameless_(nameless),
        strings_(strings),
        namer_(std::move(namer)) {}

  LabelGroup Label(const Location& location);

 private:
  uint32_t Nameless(const Location& location, const Module& module);
  FrameLabel Named(std::string_view name, const SourceLine& source, FrameKind kind);

  const Profile& profile_;
  LabelDetail detail_;
  NamelessCode nameless_;
  StringTable& strings_;
  Namer namer_;
  // A module keeps each of its strings once, so these go by pointer.
  absl::flat_hash_map<const void*, FrameLabel> functions_;
  absl::flat_hash_map<const void*, uint32_t> files_;
  absl::flat_hash_map<uint32_t, std::string> prefixes_;  // By module.
};

FrameLabels LabelFrames(const Profile& profile, LabelDetail detail,
                        NamelessCode nameless = NamelessCode::kByAddress);

// What perf calls the module. Printable.
std::string ModuleLabel(const Module& module, sanitize::Policy policy);

}  // namespace unwindfs::profile
