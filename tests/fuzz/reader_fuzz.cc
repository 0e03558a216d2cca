// Converts and audits arbitrary bytes. Neither may crash, and a view must pass its own audit.
#include <unistd.h>

#include <cstdio>

#include "convert/audit/audit.h"
#include "convert/base/check.h"
#include "convert/base/file_io.h"
#include "convert/pipeline/convert.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

void ConvertAndAudit(const perf::RecordingFiles& raw, const pipeline::ConvertOptions& options) {
  const perf::RecordingFiles view{.name = "view", .main = OrDie(CreateMemoryFile())};
  const Result<pipeline::Conversion> conversion = pipeline::Convert(raw, options, view.main.get());
  if (!conversion) return;
  const audit::AuditReport audit = OrDie(audit::Audit(view, options.view));
  if (!audit.Passes()) std::fputs(audit::AuditTable(audit).c_str(), stderr);
  CHECK(audit.Passes());
  CHECK(audit.samples == conversion->report.samples);
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  const perf::RecordingFiles raw{.name = "input", .main = MemoryFileWith(AsText({data, size}))};
  if (const Result<audit::AuditReport> audit = audit::Audit(raw, {})) audit::AuditJson(*audit);
  // The size picks the other options, so that an input is nothing but a recording.
  for (const sanitize::Policy policy :
       {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
    ConvertAndAudit(raw, {.view = {.policy = policy,
                                   .callchains = static_cast<sanitize::CallchainFilter>(size % 3)},
                          .output_mode = static_cast<perf::OutputMode>(size / 3 % 2)});
  }
  return 0;
}
