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

void ConvertAndAudit(const RecordingFiles& raw, const ConvertOptions& options) {
  const RecordingFiles view{.name = "view", .main = OrDie(CreateMemoryFile())};
  const Result<Conversion> conversion = Convert(raw, options, view.main.get());
  if (!conversion) return;
  const AuditReport audit = OrDie(Audit(view, options.view));
  if (!audit.Passes()) std::fputs(AuditTable(audit).c_str(), stderr);
  CHECK(audit.Passes());
  CHECK(audit.samples == conversion->report.samples);
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  const RecordingFiles raw{.name = "input", .main = MemoryFileWith(AsText({data, size}))};
  if (const Result<AuditReport> audit = Audit(raw, {})) AuditJson(*audit);
  // The size picks the other options, so that an input is nothing but a recording.
  for (const Policy policy : {Policy::kStandard, Policy::kAnonymous}) {
    ConvertAndAudit(
        raw, {.view = {.policy = policy, .callchains = static_cast<CallchainFilter>(size % 3)},
              .output_mode = static_cast<OutputMode>(size / 3 % 2)});
  }
  return 0;
}
