// The choices that decide a view's bytes.
#pragma once

#include <string>
#include <vector>

#include "convert/base/fields.h"

namespace unwindfs::sanitize {

enum class Policy { kStandard, kAnonymous };
enum class CallchainFilter { kAll, kUser, kKernel };
enum class StitchMode { kAuto, kOn, kOff };  // kAuto is on for a recording that has anchors.
// kAdd also looks here for the names that an input lacks, though it is a profile already.
enum class NamesMode { kOn, kOff, kAdd };

struct ViewOptions {
  Policy policy = Policy::kStandard;
  CallchainFilter callchains = CallchainFilter::kAll;
  // Events whose RAW payload stays under kStandard, such as "sched:sched_process_exec".
  std::vector<std::string> keep_payload;
  StitchMode stitch = StitchMode::kAuto;
  NamesMode names = NamesMode::kOn;

  bool operator==(const ViewOptions&) const = default;
};
UNWINDFS_FIELDS(ViewOptions, policy, callchains, keep_payload, stitch, names)

}  // namespace unwindfs::sanitize
