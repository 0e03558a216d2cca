#include "convert/export/export.h"

#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/explain/name_coverage.h"
#include "convert/export/packed_tree.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/trailer.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {

Result<std::string> Export(const Format& format, profile::Profile& profile, std::string_view event,
                           int output_fd) {
  ExportInput input{.profile = profile, .event_was_named = !event.empty()};
  if (format.reads_samples) {
    TRY(profile::ReadSamples(profile, format.shows_time ? profile::ProfileDetail::kSamples
                                                        : profile::ProfileDetail::kStacks));
    input.event = TRY(profile::ChooseEvent(profile, format.has_one_event ? event : ""));
    input.nameless = explain::NamelessShare::Of(profile, input.event).Warning();
  }
  TRY(format.is_tree()
          ? PackTree(output_fd, [&](TreeSink& tree) { return format.write_tree(input, tree); })
          : format.write_file(input, output_fd));
  return std::move(input.nameless);
}

Result<> WriteView(const ExportInput& input, int fd) {
  const int view_fd = input.profile.view.get();
  return CopyRange(view_fd, 0, TRY(SizeOfFile(view_fd)), fd);
}

// In perf's pipe mode, for an output that cannot seek.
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

// The profile's report, for programs and for people.
Result<> WriteReportJson(const ExportInput& input, int fd) {
  return WriteAll(
      fd, AsBytes(explain::ReportJson(input.profile.report, explain::CoverageOf(input.profile))));
}

Result<> WriteExplanation(const ExportInput& input, int fd) {
  return WriteAll(
      fd, AsBytes(explain::ExplainText(input.profile.report, explain::CoverageOf(input.profile))));
}

}  // namespace unwindfs::exports
