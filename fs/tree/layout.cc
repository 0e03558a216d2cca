#include "fs/tree/layout.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "fs/tree/paths.h"
#include "fs/tree/source.h"

namespace unwindfs::tree {
namespace {

constexpr ViewFile kMainView;

std::vector<ViewFile> ListFilesOfARecording() {
  std::vector<ViewFile> files = {
      {.name = "anonymous.data", .anonymous = true},
      {.name = "kernel.data", .callchains = sanitize::CallchainFilter::kKernel},
      {.name = "user.data", .callchains = sanitize::CallchainFilter::kUser}};
  for (const exports::Format& format : exports::AllFormats()) {
    if (!format.file_name.empty()) files.push_back({format.file_name, format.name});
  }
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

std::span<const ViewFile> FilesOfARecording() {
  static const std::vector<ViewFile> files = ListFilesOfARecording();
  return files;
}

std::string Place::PathInMount() const {
  if (role == Role::kMirror || file == &kMainView) return path;
  const std::string directory = ChildPath(kViewsName, path);
  return file == nullptr ? directory : ChildPath(ChildPath(directory, file->name), inner);
}

uint64_t InodeNumber(std::string_view path_in_mount) {
  if (path_in_mount.empty()) return 1;
  // Neither 0, which readdir skips, nor the root's, nor negative to a careless reader.
  return XXH3_64bits(path_in_mount.data(), path_in_mount.size()) >> 1 | 2;
}

}  // namespace unwindfs::tree
