// Converts and audits arbitrary bytes. Neither may crash, and a profile must pass its own audit.
#include <unistd.h>

#include <cstdio>

#include <fmt/core.h>
#include "convert/audit/audit.h"
#include "convert/base/check.h"
#include "convert/base/file_io.h"
#include "convert/export/formats.h"
#include "convert/pipeline/resolve.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

void ConvertAndAudit(std::string_view raw, const sanitize::ViewOptions& options,
                     std::string_view format) {
  // With no symbols of its own, each input would have all of /proc/kallsyms parsed.
  const perf::RecordingFiles files{
      .main = MemoryFileWith(raw),
      .kallsyms = MemoryFileWith(fmt::format("{:x} T _text\n", kTestKernelBase))};
  const UniqueFd output = OrDie(CreateMemoryFile());
  if (!pipeline::Resolve(files, {.convert = {.view = options}}, output.get())) return;
  const std::string made = ReadFd(output.get());
  const audit::AuditReport audit =
      OrDie(audit::AuditPerfData({.main = MemoryFileWith(ExportOf(made, format))}, options));
  if (!audit.Passes()) std::fputs(audit::AuditTable(audit).c_str(), stderr);
  CHECK(audit.Passes());
  CHECK(audit.samples == OrDie(OpenProfile(made)).report.samples);
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace unwindfs;
  const perf::RecordingFiles raw{.name = "input", .main = MemoryFileWith(AsText({data, size}))};
  if (const Result<audit::AuditReport> audit = audit::AuditPerfData(raw, {}))
    audit::AuditJson(*audit);
  // The size picks the other options, so that an input is nothing but a recording.
  for (const sanitize::Policy policy :
       {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
    ConvertAndAudit(
        AsText({data, size}),
        {.policy = policy, .callchains = static_cast<sanitize::CallchainFilter>(size % 3)},
        size / 3 % 2 == 0 ? exports::kView : exports::kPipeView);
  }
  return 0;
}
