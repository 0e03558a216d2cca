// Makes a profile of any input. This is the only step that sees a recording: it unwinds and names
// in one job, while it holds the binaries.
#pragma once

#include <memory>
#include <optional>

#include "convert/base/result.h"
#include "convert/pipeline/convert.h"
#include "convert/profile/open.h"
#include "convert/symbols/stored_names.h"
#include "convert/symbols/symbolizer.h"

namespace unwindfs::pipeline {

struct ResolveOptions {
  // With `unwinds_again`, names that are stored without their lines are looked up again too.
  ConvertOptions convert;
  symbols::StoredNames names;          // What earlier jobs found for this recording.
  bool looks_up_names = true;          // If not, the profile has only those.
  bool drops_unsampled_tasks = false;  // Their names and mappings, which perf lists all the same.
  // Set for a window, which drops them too and is compressed: Report::boot.
  std::optional<uint64_t> window_boot;
  bool may_leave_as_is = false;  // A profile that needs no change is then not written.
  // Called once the perf.data is written and usable, before any name is looked up, and then often.
  symbols::NamingProgress on_naming;
};

struct Resolved {
  profile::Form form = profile::Form::kRecording;  // Of the input.
  bool is_damaged = false;      // It was read as a recording, since its names cannot be used.
  bool has_lost_data = false;   // It was a profile with more than the options allow.
  bool found_no_names = false;  // It was a profile, and names=add had nothing to add.
  bool is_left_as_is = false;   // Nothing was written, and `profile` is the input.
  profile::Profile profile;     // What was written.
  Unwinding unwinding;          // Unless it is the stored one. Of a profile, only a digest.
  symbols::StoredNames new_names;
  std::shared_ptr<const void>
      binaries;  // A caller that exits next need not wait for their closing.
};

// `output_fd` is an empty file that can be read back. After an error it must be thrown away. Errors
// do not name the input.
Result<Resolved> Resolve(const perf::RecordingFiles& files, const ResolveOptions& options,
                         int output_fd);

}  // namespace unwindfs::pipeline
