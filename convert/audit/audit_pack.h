// What a pack or a bundle reveals. They come from strangers: call this in the sandbox.
#pragma once

#include "convert/audit/audit.h"

namespace unwindfs::audit {

// `files.main` is a pack, a bundle or a directory that holds the parts of one; or a perf.data, with
// `files.bundle`. Errors do not name `files.main`.
Result<AuditReport> AuditPack(const perf::RecordingFiles& files,
                              const sanitize::ViewOptions& options);

}  // namespace unwindfs::audit
