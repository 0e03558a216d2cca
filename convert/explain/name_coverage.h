// Which of a profile's frames have no name, and which runtimes its processes are. Frames are
// counted once for each sample that has them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "convert/base/build_id.h"
#include "convert/explain/runtimes.h"
#include "convert/process/mapped_file.h"
#include "convert/profile/profile.h"
#include "convert/profile/stack_rows.h"

namespace unwindfs::profile {
struct Profile;
}  // namespace unwindfs::profile

namespace unwindfs::explain {

struct ModuleCoverage {
  process::FileKind kind = process::FileKind::kFile;
  BuildId build_id;
  uint64_t unnamed_frames = 0;
  bool has_lines = false;  // So its debug information is at hand.
};

// Of the processes that are one runtime's.
struct RuntimeCoverage {
  const Runtime* runtime = nullptr;
  uint64_t samples_without_jit = 0;  // Of processes in which no JIT code was seen at all.
  uint64_t cut_in_jit = 0;           // Samples whose chain stops in JIT code.
  uint64_t unnamed_jit_frames = 0;
  uint64_t samples_with_jit = 0;
  RuntimeSigns signs;
};

struct NameCoverage {
  bool names_were_left_out = false;
  uint64_t samples = 0;
  uint64_t frames = 0;
  uint64_t unnamed_frames = 0;
  bool has_build_ids_in_mappings = false;                // It was recorded with --buildid-mmap.
  std::map<std::string, ModuleCoverage> modules;         // By path. JIT code is not among them.
  std::map<std::string_view, RuntimeCoverage> runtimes;  // By name.
};

// The profile has its stacks.
NameCoverage CoverageOf(const profile::Profile& profile);

// Whether most of an answer has no name, and why.
class NamelessShare {
 public:
  // Of the stacks that the profile has of one event.
  static NamelessShare Of(const profile::Profile& profile, size_t event);

  // It has no advice, until it takes that of one of its profiles.
  static NamelessShare Of(uint64_t weight, const profile::NamelessWeights& nameless);
  void TakeAdvice(const NamelessShare& other);
  bool lacks_advice() const { return Share() > 0.5 && advice_.empty(); }

  NamelessShare& operator+=(const NamelessShare& other);

  // One line, with the reason and the remedy. Empty unless over half of the weight has no name.
  std::string Warning() const;

 private:
  double Share() const;

  double weight_ = 0;
  double innermost_ = 0;  // Of the stacks whose innermost frame has no name.
  double by_frames_ = 0;  // Each stack counts for the share of its frames that have none.
  std::string advice_;    // On the profile that has the most such weight.
  double advised_weight_ = 0;
};

}  // namespace unwindfs::explain
