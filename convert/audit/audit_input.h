// What any file that is about to be sent reveals. It may come from a stranger: call this in the
// sandbox.
#pragma once

#include "convert/audit/audit.h"

namespace unwindfs::audit {

// `files.main` is a perf.data, with or without `files.bundle`; or a pack, a bundle, or a directory
// that holds the parts of one. Errors do not name `files.main`.
Result<AuditReport> Audit(const perf::RecordingFiles& files, const sanitize::ViewOptions& options);

}  // namespace unwindfs::audit
