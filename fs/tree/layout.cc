#include "fs/tree/layout.h"

#include <xxhash.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "convert/base/text.h"
#include "fs/tree/paths.h"
#include "fs/tree/source.h"

namespace unwindfs::tree {
namespace {

constexpr ViewFile kMainView;

// Some of the names are kept in `paths`.
std::vector<ViewFile> ListFilesOfARecording(std::deque<std::string>& paths) {
  std::vector<ViewFile> files = {
      {.name = "kernel.data", .callchains = sanitize::CallchainFilter::kKernel},
      {.name = "user.data", .callchains = sanitize::CallchainFilter::kUser}};
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.file_name.empty()) files.push_back({format.file_name, format.name});
  }
  for (ViewFile file : std::vector(files)) {
    file.name = paths.emplace_back(ChildPath(kAnonymousName, file.name));
    file.anonymous = true;
    files.push_back(file);
  }
  files.push_back(
      {.name = paths.emplace_back(ChildPath(kAnonymousName, "perf.data")), .anonymous = true});
  files.push_back({.name = "anonymous.data", .anonymous = true});
  std::ranges::sort(files, {}, &ViewFile::name);
  return files;
}

}  // namespace

job::ArtifactSpec ViewFile::Spec(const sanitize::ViewOptions& mount) const {
  job::ArtifactSpec spec{.format = format, .view = mount};
  if (callchains) spec.view.callchains = *callchains;
  if (anonymous) spec.view.policy = sanitize::Policy::kAnonymous;
  return spec;
}

const ViewFile& MainView() { return kMainView; }

const ViewFile& WarmFile() {
  static const ViewFile file{.name = ".warm", .callchains = sanitize::CallchainFilter::kAll};
  return file;
}

std::span<const ViewFile> FilesOfARecording() {
  static std::deque<std::string> paths;
  static const std::vector<ViewFile> files = ListFilesOfARecording(paths);
  return files;
}

std::string Place::PathInMount() const {
  if (role == Role::kMirror || file == &kMainView) return path;
  const std::string directory = ChildPath(kViewsName, path);
  return ChildPath(file == nullptr ? directory : ChildPath(directory, file->name), inner);
}

uint64_t InodeNumber(std::string_view path_in_mount) {
  if (path_in_mount.empty()) return 1;
  // Neither 0, which readdir skips, nor the root's, nor negative to a careless reader.
  return XXH3_64bits(path_in_mount.data(), path_in_mount.size()) >> 1 | 2;
}

const exports::TreeEntry* FindTreeEntry(std::span<const exports::TreeEntry> entries,
                                        std::string_view path) {
  const auto found =
      std::partition_point(entries.begin(), entries.end(),
                           [&](const exports::TreeEntry& entry) { return entry.path < path; });
  return found != entries.end() && found->path == path ? &*found : nullptr;
}

std::map<std::string_view, Role> ListTreeDirectory(std::span<const exports::TreeEntry> entries,
                                                   std::string_view directory) {
  std::map<std::string_view, Role> children;
  for (const exports::TreeEntry& entry : entries) {
    if (entry.path == directory || !IsWithin(entry.path, directory)) continue;
    std::string_view rest = entry.path;
    rest.remove_prefix(directory.empty() ? 0 : directory.size() + 1);
    const std::string_view name = TakeUntil('/', rest);
    const Role leaf = entry.link_target.empty() ? Role::kFile : Role::kLink;
    children.emplace(name, rest.empty() ? leaf : Role::kTree);
  }
  return children;
}

}  // namespace unwindfs::tree
