// Tells a recording that is complete from one that is still being written.
#pragma once

#include "convert/perfdata/recording_files.h"
#include "index/recording_id.h"

namespace unwindfs::upkeep {

// `was_closed` says that a writer has been seen to close it, or to move it into place. A recording
// whose recorder was killed counts as finished.
bool IsFinished(const perf::RecordingFiles& files, const index::RecordingId& id, bool was_closed);

// Whether the file's filesystem can change without this kernel knowing, as NFS can.
bool IsOnSharedFilesystem(int fd);

}  // namespace unwindfs::upkeep
