// Rows for SQL engines: a line of JSON for each distinct stack of a thread name in a minute. They
// come from the sums that `top` reads, so that the two agree.
#pragma once

#include <cstddef>
#include <optional>

#include "convert/export/gzip_output.h"
#include "convert/export/output.h"
#include "convert/profile/profile.h"
#include "convert/profile/stack_sums.h"

namespace unwindfs::exports {

// Keeps nothing of a profile once it is written.
class RowWriter {
 public:
  explicit RowWriter(int fd);

  // The stacks that the profile has, read with ProfileDetail::kSamples, of one event or else of
  // all. Gives their totals.
  Result<profile::Totals> Add(const profile::Profile& profile, std::optional<size_t> event);
  Result<> Finish();

 private:
  GzipStream gzip_;
  TextOutput out_;
  profile::StackSumsBuilder builder_;
};

}  // namespace unwindfs::exports
