#include "fs/tree/layout.h"

#include <xxhash.h>

#include <array>

#include "fs/tree/paths.h"
#include "fs/tree/source.h"

namespace unwindfs::tree {
namespace {

constexpr ViewFile kMainView{.kind = job::ArtifactKind::kPerf};

constexpr auto kViewFiles = std::to_array<ViewFile>({
    {.name = "anonymous.data", .kind = job::ArtifactKind::kPerf, .anonymous = true},
    {.name = "buildids.txt", .kind = job::ArtifactKind::kBuildIds},
    {.name = "ctf", .kind = job::ArtifactKind::kCtf},
    {.name = "flamegraph.svg", .kind = job::ArtifactKind::kFlamegraph},
    {.name = "kernel.data",
     .kind = job::ArtifactKind::kPerf,
     .callchains = sanitize::CallchainFilter::kKernel},
    {.name = "profile.pb.gz", .kind = job::ArtifactKind::kPprof},
    {.name = "report.json", .kind = job::ArtifactKind::kReport},
    {.name = "script.txt", .kind = job::ArtifactKind::kScript},
    {.name = "stacks.folded", .kind = job::ArtifactKind::kFolded},
    {.name = "symbols", .kind = job::ArtifactKind::kSymbolsTree},
    {.name = "symbols.tar.zst", .kind = job::ArtifactKind::kSymbolsArchive},
    {.name = "user.data",
     .kind = job::ArtifactKind::kPerf,
     .callchains = sanitize::CallchainFilter::kUser},
});

}  // namespace

job::ArtifactSpec ViewFile::Spec(const sanitize::ViewOptions& mount) const {
  job::ArtifactSpec spec{.kind = kind, .view = mount};
  if (callchains) spec.view.callchains = *callchains;
  if (anonymous) spec.view.policy = sanitize::Policy::kAnonymous;
  return spec;
}

const ViewFile& MainView() { return kMainView; }

std::span<const ViewFile> FilesOfARecording() { return kViewFiles; }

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
