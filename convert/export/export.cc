#include "convert/export/export.h"

#include <utility>

#include "convert/base/check.h"
#include "convert/profile/code_changes.h"

namespace unwindfs::exports {
namespace {

Result<> ReadAndWrite(const Format& format, const ExportRequest& request,
                      const std::function<Result<>(const ExportInput&)>& write) {
  profile::Profile profile;
  ExportInput input{.view_fd = request.view_fd, .report = request.report, .profile = profile};
  if (format.has_names()) {
    profile = TRY(ReadNamedProfile(request, format.reads == Reads::kStacks
                                                ? profile::ProfileDetail::kStacks
                                                : profile::ProfileDetail::kLocations));
    if (format.has_one_event) input.event = TRY(profile::ChooseEvent(profile, request.event));
    input.event_was_named = !request.event.empty();
  }
  return write(input);
}

}  // namespace

Result<profile::Profile> ReadNamedProfile(const ExportRequest& request,
                                          profile::ProfileDetail detail, profile::TimeRange range) {
  profile::Profile profile =
      TRY(profile::ReadProfile(request.view_fd, request.report, detail, range));
  profile::Names names = TRY(request.find_names(profile));
  if (profile::CodeChanges changes = profile::ChangesIn(profile.table, names); !changes.empty()) {
    profile = profile::Profile();
    profile = TRY(
        profile::ReadProfile(request.view_fd, request.report, detail, range, std::move(changes)));
    profile::KeepJitNamesThatWereHit(profile.table, names);
  }
  profile.names = std::move(names);
  profile::AttachNames(profile.names, profile.table);
  return profile;
}

Result<> ExportFile(const Format& format, const ExportRequest& request, int output_fd) {
  CHECK(format.write_file != nullptr);
  return ReadAndWrite(format, request, [&](const ExportInput& input) {
    return format.write_file(input, output_fd);
  });
}

Result<> ExportTree(const Format& format, const ExportRequest& request, TreeSink& tree) {
  CHECK(format.is_tree());
  return ReadAndWrite(format, request,
                      [&](const ExportInput& input) { return format.write_tree(input, tree); });
}

}  // namespace unwindfs::exports
