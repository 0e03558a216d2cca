#include "fs/tree/inputs.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/perfdata/bundle_name.h"
#include "fs/tree/archive_mark.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {
namespace {

template <typename T>
Result<T> InArchive(Result<T> result) {
  if (result) return result;
  return InContext("archive", std::move(result.error()));
}

}  // namespace

Inputs::Inputs(const Config& config, const Source& source)
    : source_(source), source_tag_(SourceTag(source.root())) {
  if (config.show_archived) archive_.emplace(config.archive_dir, config.cache_dir);
}

// A link is a further name of a recording. Source follows none, so its target is taken as text, and
// cannot lead out of the archive.
Result<std::string> Inputs::FollowLink(std::string_view path) const {
  const UniqueFd parent = TRY(archive_->OpenDirectory(ParentPath(path)));
  if (BaseName(path).starts_with(kPartialPrefix)) return FailWith(ENOENT, "{}", path);
  for (const std::string& name :
       {OwnLinkName(source_tag_, BaseName(path)), std::string(BaseName(path))}) {
    std::error_code no_link;
    const std::string target =
        std::filesystem::read_symlink(ChildPath(PathOfDescriptor(parent.get()), name), no_link);
    if (no_link) continue;
    return std::filesystem::path(ChildPath(ParentPath(path), target)).lexically_normal().string();
  }
  return std::string(path);
}

Result<SourceEntry> Inputs::InspectArchived(std::string_view path) const {
  const std::string real = TRY(FollowLink(path));
  SourceEntry entry = TRY(archive_->Inspect(real));
  entry.path = path;
  if (entry.recording) {
    entry.recording->owner = OwnerOfArchivedView(TRY(archive_->OpenRecording(real)).main.get());
  } else if (real != path) {
    return FailWith(ENOENT, "{}", path);
  }
  return entry;
}

Result<SourceEntry> Inputs::Inspect(std::string_view path) const {
  Result<SourceEntry> entry = source_.Inspect(path);
  return GoesToArchive(entry) ? InArchive(InspectArchived(path)) : entry;
}

Result<OpenInput> Inputs::Open(std::string_view path) const {
  Result<perf::RecordingFiles> files = source_.OpenRecording(path);
  if (!GoesToArchive(files)) return OpenInput{TRY(std::move(files)), source_.PlaceOf(path)};
  const std::string real = TRY(InArchive(FollowLink(path)));
  OpenInput input{TRY(InArchive(archive_->OpenRecording(real))), archive_->PlaceOf(real)};
  input.files.name = path;
  input.files.owner = OwnerOfArchivedView(input.files.main.get());
  return input;
}

Result<> Inputs::AddArchived(std::string_view path, SourceListing& listing) const {
  const Result<UniqueFd> directory = archive_->OpenDirectory(path);
  if (!directory) {
    return directory.error().errno_value == ENOENT ? Result<>() : Failure(directory.error());
  }
  std::set<std::string> taken(listing.unreadable.begin(), listing.unreadable.end());
  for (const SourceEntry& entry : listing.entries) taken.insert(entry.path);
  std::error_code error;
  for (std::filesystem::directory_iterator it(PathOfDescriptor(directory->get()), error), end;
       it != end; it.increment(error)) {
    const std::string child = ChildPath(path, it->path().filename().native());
    if (child.ends_with(perf::kBundleSuffix) || taken.contains(child)) continue;
    Result<SourceEntry> entry = InspectArchived(child);
    if (entry) {
      listing.entries.push_back(*std::move(entry));
    } else if (const int cause = entry.error().errno_value;
               cause != 0 && cause != ENOENT && cause != EACCES) {
      return Failure(entry.error());
    }
  }
  if (error) return FailWith(error.value(), "cannot list {}", path);
  std::ranges::sort(listing.entries, {}, &SourceEntry::path);
  return {};
}

Result<SourceListing> Inputs::List(std::string_view path) const {
  Result<SourceListing> listing = source_.List(path);
  if (GoesToArchive(listing)) {
    listing = SourceListing{.status = TRY(InArchive(InspectArchived(path))).status};
  }
  if (listing && archive_) TRY(InArchive(AddArchived(path, *listing)));
  return listing;
}

}  // namespace unwindfs::tree
