// Resolving an input that is a profile already: a view with its bundle, or a pack. No binary is
// looked for, so the result is the same on every machine.
#pragma once

#include <optional>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/view_notes.h"

namespace unwindfs::pipeline {

struct KeptProfile {
  ViewNotes notes;
  Digest digest{};  // Of the view and its bundle.
};

// Writes the view: as it is if an audit finds that it meets the options, and otherwise converted
// again. Nothing if the input is a recording, or a view without a bundle.
//
// A view whose bundle cannot be used is still written, and its notes say why it has no exports.
Result<std::optional<KeptProfile>> TakeKeptProfile(const perf::RecordingFiles& files,
                                                   ConvertOptions options, int output_fd);

}  // namespace unwindfs::pipeline
