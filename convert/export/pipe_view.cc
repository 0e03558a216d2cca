// The profile in perf's pipe mode, for an output that cannot seek.
#include "convert/export/export.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {

Result<> WritePipeView(const ExportInput& input, int fd) {
  perf::ViewWriter writer(fd, perf::OutputMode::kPipe, input.profile.metadata);
  TRY(writer.Begin());
  TRY(profile::ReadViewRecords(input.profile.view.get(), [&writer](const perf::Record& record) {
    writer.records().Append(record.bytes());
    return writer.Commit();
  }));
  TRY(writer.Finish());
  return profile::AppendTrailer(input.profile, fd);
}

}  // namespace unwindfs::exports
