// The things that can be made from a recording. Each is one file; a directory is packed into one
// (see packed_tree.h).
#pragma once

#include <string>

#include "convert/sanitize/policy.h"

namespace unwindfs::job {

enum class ArtifactKind {
  kPerf,
  kPerfPipe,     // In pipe mode.
  kReport,       // report.json
  kExplanation,  // The same, as text.
  kBuildIds,
  kPprof,
  kFolded,
  kFlamegraph,
  kScript,
  kSymbolsArchive,
  kSymbolsTree,
  kCtf,
  kNames,  // An empty file. Making it stores the names of all frames in the index.
};

struct ArtifactSpec {
  ArtifactKind kind = ArtifactKind::kPerf;
  sanitize::ViewOptions view;
  std::string event;  // For kFolded and kFlamegraph. Empty: the first that has samples.

  bool operator==(const ArtifactSpec&) const = default;
};

constexpr bool IsPerfView(ArtifactKind kind) {
  return kind == ArtifactKind::kPerf || kind == ArtifactKind::kPerfPipe;
}

constexpr bool UsesNames(ArtifactKind kind) {
  return !IsPerfView(kind) && kind != ArtifactKind::kReport && kind != ArtifactKind::kExplanation;
}

constexpr bool IsTree(ArtifactKind kind) {
  return kind == ArtifactKind::kSymbolsTree || kind == ArtifactKind::kCtf;
}

// Its name in the cache. Specs that give the same bytes have the same key, and a release that
// gives other bytes has other keys.
std::string ArtifactKey(const ArtifactSpec& spec);

}  // namespace unwindfs::job
