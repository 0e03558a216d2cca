#include "convert/export/export.h"

#include "convert/export/formats.h"
#include "convert/export/profile_names.h"
#include "convert/export/tar_sink.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {
namespace {

Result<profile::Profile> ReadNamedProfile(const ExportInput& input, profile::ProfileDetail detail,
                                          symbols::StoredNames& names) {
  profile::Profile profile = TRY(profile::ReadProfile(input, detail));
  NameLocations(input, names, profile);
  return profile;
}

Result<> ExportOneEvent(ExportFormat format, const ExportInput& input, symbols::StoredNames& names,
                        int fd) {
  profile::Profile profile = TRY(profile::ReadProfile(input, profile::ProfileDetail::kStacks));
  const size_t event = TRY(profile::ChooseEvent(profile, input.event));
  NameLocations(input, names, profile);
  return format == ExportFormat::kFolded ? WriteFolded(profile, event, fd)
                                         : WriteFlamegraph(profile, event, fd);
}

}  // namespace

Result<> ExportFile(ExportFormat format, const ExportInput& input, symbols::StoredNames& names,
                    int output_fd) {
  switch (format) {
    case ExportFormat::kFolded:
    case ExportFormat::kFlamegraph:
      return ExportOneEvent(format, input, names, output_fd);
    case ExportFormat::kPprof:
      return WritePprof(TRY(ReadNamedProfile(input, profile::ProfileDetail::kStacks, names)),
                        output_fd);
    case ExportFormat::kScript: {
      profile::Profile profile =
          TRY(ReadNamedProfile(input, profile::ProfileDetail::kLocations, names));
      return WriteScript(profile, input.view_fd, output_fd);
    }
    case ExportFormat::kBuildIds:
      return WriteBuildIds(input.view_fd, output_fd);
    case ExportFormat::kSymbolsArchive: {
      const profile::Profile profile =
          TRY(ReadNamedProfile(input, profile::ProfileDetail::kLocations, names));
      const auto fill = [&profile](TreeSink& tree) { return WriteSymbolBundle(profile, tree); };
      return WriteTarZst("symbols", fill, output_fd);
    }
    case ExportFormat::kSymbolsTree:
    case ExportFormat::kCtf:
      break;
  }
  return Fail("this format is a directory, not a file");
}

Result<> ExportTree(ExportFormat format, const ExportInput& input, symbols::StoredNames& names,
                    TreeSink& tree) {
  if (format == ExportFormat::kCtf) return WriteCtf(input.view_fd, tree);
  if (format != ExportFormat::kSymbolsTree) return Fail("this format is a file, not a directory");
  return WriteSymbolBundle(TRY(ReadNamedProfile(input, profile::ProfileDetail::kLocations, names)),
                           tree);
}

Result<> ResolveNames(const ExportInput& input, symbols::StoredNames& names) {
  TRY(ReadNamedProfile(input, profile::ProfileDetail::kLocations, names));
  return {};
}

}  // namespace unwindfs::exports
