#include "convert/pipeline/libraries.h"

#include <map>
#include <tuple>

namespace unwindfs {

std::optional<BuildIdEntry> Libraries::NoteFrame(const MappedFile& file) {
  if (file.index >= uses_.size()) uses_.resize(size_t{file.index} + 1);
  std::unique_ptr<Use>& use = uses_[file.index];
  if (use) return std::nullopt;
  use = std::make_unique<Use>(Use{&file, judge_(file), disguise_.Path(file)});
  return List(file, use->verdict.build_id);
}

std::optional<BuildIdEntry> Libraries::NoteMapping(const MappedFile& file) {
  return file.kind == FileKind::kKernel ? List(file, file.identity.build_id) : std::nullopt;
}

// The table goes by path, so it can hold only the first of two files that had one.
std::optional<BuildIdEntry> Libraries::List(const MappedFile& file, const BuildId& id) {
  const std::string& path = disguise_.Path(file);
  if (id.empty() || !listed_paths_.insert(path).second) return std::nullopt;
  const bool is_kernel = file.kind == FileKind::kKernel || file.kind == FileKind::kKernelModule;
  return BuildIdEntry{
      .mode = is_kernel ? CpuMode::kKernel : CpuMode::kUser, .id = id, .path = path};
}

std::vector<BinaryUse> Libraries::Uses() const {
  std::vector<BinaryUse> uses;
  for (const std::unique_ptr<Use>& use : uses_) {
    if (use) uses.push_back({use->file->identity, use->verdict});
  }
  return uses;
}

std::vector<LibraryReport> Libraries::Reports() const {
  // One file can have several identities, as records describe it in more than one way.
  std::map<std::tuple<std::string, BuildId, BinaryStatus>, LibraryReport> merged;
  for (const std::unique_ptr<Use>& use : uses_) {
    if (!use) continue;
    const BinaryVerdict& verdict = use->verdict;
    LibraryReport& report = merged
                                .try_emplace({use->view_path, verdict.build_id, verdict.status},
                                             LibraryReport{use->view_path, use->file->kind,
                                                           verdict.build_id, verdict.status})
                                .first->second;
    for (size_t i = 0; i < kStopCount; ++i) report.stops.counts[i] += use->stops.counts[i];
  }
  std::vector<LibraryReport> reports;
  reports.reserve(merged.size());
  for (auto& [key, report] : merged) reports.push_back(std::move(report));
  return reports;
}

}  // namespace unwindfs
