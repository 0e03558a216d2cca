// What is done with an input that is a profile already. No binary is looked for, so the results are
// the same on every machine.
#pragma once

#include <optional>

#include "convert/base/result.h"
#include "convert/pipeline/convert.h"
#include "convert/profile/open.h"

namespace unwindfs::pipeline {

// profile::Open, and then for a view from release 1.0 the report that its bundle lacks.
Result<profile::Profile> OpenKept(profile::Input input, const perf::RecordingFiles& files);

// A profile without names, of the perf.data that has just been written to `fd`.
Result<profile::Profile> ProfileOfView(int fd, profile::Report report);

Result<Conversion> ConvertAgain(const profile::Profile& kept, const ConvertOptions& options,
                                int output_fd);

// Whether an audit finds that its file, trailer and all, meets the options as it is.
Result<bool> NeedsNoChange(const profile::Profile& kept, const sanitize::ViewOptions& options);

// Writes it to an empty file: its perf.data as it is if an audit finds that it meets the options,
// and otherwise converted again. An anonymous profile stays so. Gives what was written.
Result<profile::Profile> PassOn(const profile::Profile& kept, const sanitize::ViewOptions& options,
                                int output_fd);

struct Joined {
  bool is_same_recording = false;
  // Whether what was written has something that the one, or the other, lacks. If neither, nothing
  // was.
  bool kept_gains = false;
  bool fresh_gains = false;
};
UNWINDFS_FIELDS(Joined, is_same_recording, kept_gains, fresh_gains)

// Makes the best that it can of two profiles of a recording, by the rule in profile/worth.h: the
// chains of one, with the names of both. No sample loses anything that it has in `kept`.
//
// To keep the result, give no options: it then has the policy of `kept`. To show it in place of
// `fresh`, give those that `fresh` was made with.
Result<Joined> Join(const perf::RecordingFiles& kept, const perf::RecordingFiles& fresh,
                    const std::optional<sanitize::ViewOptions>& shown_as, int output_fd);

}  // namespace unwindfs::pipeline
