#include "fs/tree/layout.h"

#include <xxhash.h>

#include <array>

#include "fs/tree/paths.h"
#include "fs/tree/source.h"

namespace unwindfs {
namespace {

constexpr Offering kMainView{.kind = ArtifactKind::kPerf};

constexpr auto kOfferings = std::to_array<Offering>({
    {.name = "anonymous.data", .kind = ArtifactKind::kPerf, .anonymous = true},
    {.name = "buildids.txt", .kind = ArtifactKind::kBuildIds},
    {.name = "ctf", .kind = ArtifactKind::kCtf},
    {.name = "flamegraph.svg", .kind = ArtifactKind::kFlamegraph},
    {.name = "kernel.data", .kind = ArtifactKind::kPerf, .callchains = CallchainFilter::kKernel},
    {.name = "profile.pb.gz", .kind = ArtifactKind::kPprof},
    {.name = "report.json", .kind = ArtifactKind::kReport},
    {.name = "script.txt", .kind = ArtifactKind::kScript},
    {.name = "stacks.folded", .kind = ArtifactKind::kFolded},
    {.name = "symbols", .kind = ArtifactKind::kSymbolsTree},
    {.name = "symbols.tar.zst", .kind = ArtifactKind::kSymbolsArchive},
    {.name = "user.data", .kind = ArtifactKind::kPerf, .callchains = CallchainFilter::kUser},
});

}  // namespace

ArtifactSpec Offering::Spec(const ViewOptions& mount) const {
  ArtifactSpec spec{.kind = kind, .view = mount};
  if (callchains) spec.view.callchains = *callchains;
  if (anonymous) spec.view.policy = Policy::kAnonymous;
  return spec;
}

const Offering& MainView() { return kMainView; }

std::span<const Offering> ViewsOfARecording() { return kOfferings; }

std::string Place::PathInMount() const {
  if (role == Role::kMirror || offering == &kMainView) return path;
  const std::string directory = ChildPath(kViewsName, path);
  return offering == nullptr ? directory : ChildPath(ChildPath(directory, offering->name), inner);
}

uint64_t InodeNumber(std::string_view path_in_mount) {
  if (path_in_mount.empty()) return 1;
  // Neither 0, which readdir skips, nor the root's, nor negative to a careless reader.
  return XXH3_64bits(path_in_mount.data(), path_in_mount.size()) >> 1 | 2;
}

}  // namespace unwindfs
