// The profile's report, for programs and for people.
#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/export/export.h"

namespace unwindfs::exports {

Result<> WriteReportJson(const ExportInput& input, int fd) {
  return WriteAll(
      fd, AsBytes(explain::ReportJson(input.profile.report, explain::CoverageOf(input.profile))));
}

Result<> WriteExplanation(const ExportInput& input, int fd) {
  return WriteAll(
      fd, AsBytes(explain::ExplainText(input.profile.report, explain::CoverageOf(input.profile))));
}

}  // namespace unwindfs::exports
