// The choices that decide a view's bytes.
#pragma once

#include <string>
#include <vector>

namespace unwindfs::sanitize {

enum class Policy { kStandard, kAnonymous };
enum class CallchainFilter { kAll, kUser, kKernel };

struct ViewOptions {
  Policy policy = Policy::kStandard;
  CallchainFilter callchains = CallchainFilter::kAll;
  // Events whose RAW payload stays under kStandard, such as "sched:sched_process_exec".
  std::vector<std::string> keep_payload;

  bool operator==(const ViewOptions&) const = default;
};

}  // namespace unwindfs::sanitize
