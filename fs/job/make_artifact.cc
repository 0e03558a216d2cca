#include "fs/job/make_artifact.h"

#include <fcntl.h>

#include "convert/base/file_io.h"
#include "convert/explain/explain.h"
#include "convert/export/export.h"
#include "fs/job/packed_tree.h"

namespace unwindfs::job {
namespace {

Result<> Derive(ArtifactKind kind, const exports::ExportInput& input, symbols::StoredNames& names,
                int fd) {
  const auto file = [&](exports::ExportFormat format) {
    return exports::ExportFile(format, input, names, fd);
  };
  const auto tree = [&](exports::ExportFormat format) {
    return PackTree(fd, [&](exports::TreeSink& sink) {
      return exports::ExportTree(format, input, names, sink);
    });
  };
  switch (kind) {
    case ArtifactKind::kPerf:
    case ArtifactKind::kPerfPipe:
      break;
    case ArtifactKind::kReport:
      return WriteAll(fd, AsBytes(explain::ReportJson(input.conversion->report)));
    case ArtifactKind::kExplanation:
      return WriteAll(fd, AsBytes(explain::ExplainText(input.conversion->report)));
    case ArtifactKind::kBuildIds:
      return file(exports::ExportFormat::kBuildIds);
    case ArtifactKind::kPprof:
      return file(exports::ExportFormat::kPprof);
    case ArtifactKind::kFolded:
      return file(exports::ExportFormat::kFolded);
    case ArtifactKind::kFlamegraph:
      return file(exports::ExportFormat::kFlamegraph);
    case ArtifactKind::kScript:
      return file(exports::ExportFormat::kScript);
    case ArtifactKind::kSymbolsArchive:
      return file(exports::ExportFormat::kSymbolsArchive);
    case ArtifactKind::kSymbolsTree:
      return tree(exports::ExportFormat::kSymbolsTree);
    case ArtifactKind::kCtf:
      return tree(exports::ExportFormat::kCtf);
    case ArtifactKind::kNames:
      return exports::ResolveNames(input, names);
  }
  return {};
}

}  // namespace

Result<Workpiece> MakeArtifact(const WorkOrder& order, const Workbench& bench) {
  const ArtifactKind kind = order.spec.kind;
  const pipeline::Unwinding stored = order.stored ? order.stored->Copy() : pipeline::Unwinding();
  const pipeline::ConvertOptions options{
      .view = kind == ArtifactKind::kNames ? sanitize::ViewOptions() : order.spec.view,
      .search = bench.search,
      .output_mode =
          kind == ArtifactKind::kPerfPipe ? perf::OutputMode::kPipe : perf::OutputMode::kFile,
      .threads = order.threads,
      .stored = order.stored ? &stored : nullptr,
      .on_progress = bench.on_progress};
  const int view_fd = IsPerfView(kind) ? bench.output.get() : bench.scratch.get();
  Workpiece piece{.conversion = TRY(pipeline::Convert(bench.files, options, view_fd))};
  if (IsPerfView(kind)) return piece;

  // Opened with the owner's rights, which decide whether it shows addresses. Otherwise a forged
  // recording could have the kernel's layout named.
  const UniqueFd& recorded = bench.files.kallsyms;
  const UniqueFd running(recorded ? -1 : open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
  const exports::ExportInput input{.view_fd = view_fd,
                                   .conversion = &piece.conversion,
                                   .search = bench.search,
                                   .kallsyms_fd = recorded ? recorded.get() : running.get(),
                                   .kallsyms_is_recorded = static_cast<bool>(recorded),
                                   .event = order.spec.event,
                                   .threads = order.threads};
  piece.new_names = order.names;
  TRY(Derive(kind, input, piece.new_names, bench.output.get()));
  std::erase_if(piece.new_names, [&order](const auto& entry) {
    const auto known = order.names.find(entry.first);
    return known != order.names.end() && known->second == entry.second;
  });
  return piece;
}

}  // namespace unwindfs::job
