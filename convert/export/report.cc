// The profile's report, for programs and for people.
#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/export/export.h"

namespace unwindfs::exports {

// It looks up no names, and reads the view only to advise on a runtime.
Result<> WriteReportJson(const ExportInput& input, int fd) {
  explain::NameCoverage coverage;
  if (explain::ShowsARuntime(input.report)) {
    coverage = explain::CoverageOf(
        TRY(profile::ReadProfile(input.view_fd, input.report, profile::ProfileDetail::kStacks)));
  }
  return WriteAll(fd, AsBytes(explain::ReportJson(input.report, coverage)));
}

Result<> WriteExplanation(const ExportInput& input, int fd) {
  return WriteAll(fd,
                  AsBytes(explain::ExplainText(input.report, explain::CoverageOf(input.profile))));
}

}  // namespace unwindfs::exports
