// Audits a pack or a bundle in a sandboxed worker.
#pragma once

#include "convert/audit/audit.h"
#include "fs/config.h"

namespace unwindfs::job {

// Takes what audit::AuditPack does. For a process that has one thread.
Result<audit::AuditReport> AuditInWorker(const Config& config, const perf::RecordingFiles& files);

}  // namespace unwindfs::job
