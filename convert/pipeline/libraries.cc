#include "convert/pipeline/libraries.h"

#include <map>
#include <tuple>
#include <utility>

namespace unwindfs::pipeline {

Libraries::Use& Libraries::UseOf(const process::MappedFile& file) {
  if (file.index >= uses_.size()) uses_.resize(size_t{file.index} + 1);
  std::unique_ptr<Use>& use = uses_[file.index];
  if (!use) use = std::make_unique<Use>(Use{.file = &file, .verdict = verdict_of_(file)});
  return *use;
}

std::optional<perf::BuildIdEntry> Libraries::NoteFrame(const process::MappedFile& file) {
  Use& use = UseOf(file);
  if (std::exchange(use.has_frames, true)) return std::nullopt;
  // With no id to check, perf would name the frames after whatever is at the path now.
  if (use.verdict.status == BinaryStatus::kChanged && use.verdict.build_id.empty() &&
      file.kind == process::FileKind::kFile) {
    return List(file, BuildId(Blob(BuildId::kMaxSize, 0xff)));
  }
  return List(file, use.verdict.build_id);
}

std::optional<perf::BuildIdEntry> Libraries::NoteMapping(const process::MappedFile& file) {
  return file.kind == process::FileKind::kKernel ? List(file, Verdict(file).build_id)
                                                 : std::nullopt;
}

std::optional<perf::BuildIdEntry> Libraries::List(const process::MappedFile& file,
                                                  const BuildId& id) {
  const std::string& path = anonymizer_.Path(file);
  if (id.empty() || !listed_paths_.insert(path).second) return std::nullopt;
  const bool is_kernel =
      file.kind == process::FileKind::kKernel || file.kind == process::FileKind::kKernelModule;
  return perf::BuildIdEntry{
      .mode = is_kernel ? perf::CpuMode::kKernel : perf::CpuMode::kUser, .id = id, .path = path};
}

std::vector<BinaryUse> Libraries::Uses() const {
  std::vector<BinaryUse> uses;
  for (const std::unique_ptr<Use>& use : uses_) {
    if (use) uses.push_back({use->file->identity, use->verdict});
  }
  return uses;
}

std::vector<profile::LibraryReport> Libraries::Reports() const {
  // One file can have several identities, as records describe it in more than one way.
  std::map<std::tuple<std::string, BuildId, BinaryStatus>, profile::LibraryReport> merged;
  for (const std::unique_ptr<Use>& use : uses_) {
    if (!use || !use->has_frames) continue;
    const profile::LibraryReport fresh{anonymizer_.Path(*use->file), use->file->kind,
                                       use->verdict.build_id, use->verdict.status};
    profile::LibraryReport& report =
        merged.try_emplace({fresh.path, fresh.build_id, fresh.status}, fresh).first->second;
    for (size_t i = 0; i < kStopCount; ++i) report.stops.counts[i] += use->stops.counts[i];
  }
  std::vector<profile::LibraryReport> reports;
  reports.reserve(merged.size());
  for (auto& [key, report] : merged) reports.push_back(std::move(report));
  return reports;
}

}  // namespace unwindfs::pipeline
