#include "fs/job/audit_job.h"

#include <unistd.h>

#include "convert/base/proto.h"
#include "convert/base/text.h"
#include "fs/job/supervisor.h"

namespace unwindfs::job {
namespace {

Result<audit::AuditReport> AuditUnnamed(const Config& config, const perf::RecordingFiles& files) {
  WorkerProcess worker = TRY(WorkerProcess::Fork());
  const WorkOrder order{.verb = Verb::kAudit,
                        .spec = {.view = config.view},
                        .confinement = {.owner = LookUpOwner(geteuid()),
                                        .parent = getpid(),
                                        .memory_bytes = config.job.memory_bytes},
                        .bundle_name = files.bundle_name};
  const JobRequest request{.files = &files};
  const Answer answer = TRY(Supervise(worker, {.order = order, .request = request}));
  audit::AuditReport report = TRY(DecodeProto<audit::AuditReport>(AsBytes(answer.reply.outcome)));
  report.policy = config.view.policy;
  for (audit::AuditFinding& finding : report.findings) {
    for (std::string* text : {&finding.kind, &finding.unit, &finding.meaning}) {
      *text = PrintableLine(*text);
    }
  }
  for (std::string& name : report.environment_names) name = PrintableLine(name);
  return report;
}

}  // namespace

Result<audit::AuditReport> AuditInWorker(const Config& config, const perf::RecordingFiles& files) {
  Result<audit::AuditReport> report = AuditUnnamed(config, files);
  if (!report) return InContext(files.name, report.error());
  return report;
}

}  // namespace unwindfs::job
