// Tells by its content what an input is, and opens one that is a profile. Inputs come from
// strangers: call these in the sandbox. Errors do not name the input.
#pragma once

#include <optional>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

enum class Form : uint8_t {
  kRecording,  // Or a perf.data that has no stacks and no names, and so needs only naming.
  kProfile,
  kPack,
  kBundled,  // A view that an earlier release stored beside a bundle.
};

struct Input {
  Form form = Form::kRecording;
  // What is quick to read, and has not been checked: the view and its metadata, the policy and the
  // date. Of a recording, at most the metadata.
  Profile head;
  bool is_view = false;  // It is a perf.data without stacks that unwindfs wrote.
  bool has_trailer = false;
  std::optional<BundleFiles> bundle;  // If it has been read already.
};

// It reads nothing from a pipe, which is always a recording.
Result<Input> Classify(const perf::RecordingFiles& files);

// For any form but a recording. A trailer or a bundle that cannot be used is no error, unless the
// user named it or it is a pack's: the profile's `damage` then says why it has no names.
Result<Profile> Open(Input input, const perf::RecordingFiles& files);

// A profile's names are at its end, so one that comes through a pipe must be held before it is
// read.
// If `files` is a pipe that brings a view, the result is a file in memory that has all of it. A
// recording stays a pipe, whose header is then in `taken`. Call it in the sandbox.
Result<perf::RecordingFiles> HoldIfPipedView(perf::RecordingFiles files);

}  // namespace unwindfs::profile
