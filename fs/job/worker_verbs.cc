#include "fs/job/worker_verbs.h"

#include <fcntl.h>

#include <string>
#include <utility>

#include "convert/audit/audit_pack.h"
#include "convert/base/proto.h"
#include "convert/export/export.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/pipeline/naming.h"
#include "convert/pipeline/resolver.h"
#include "convert/pipeline/unwind_again.h"
#include "convert/pipeline/view_notes.h"
#include "convert/query/query.h"
#include "fs/job/packed_tree.h"

namespace unwindfs::job {
namespace {

profile::Names LookUpNames(const profile::Profile& profile, const pipeline::ViewNotes& notes,
                           const WorkOrder& order, const WorkerFiles& files,
                           symbols::StoredNames& new_names) {
  // Opened with the owner's rights, which decide whether it shows addresses. Otherwise a forged
  // recording could have the kernel's layout named.
  const UniqueFd& recorded = files.input.kallsyms;
  const UniqueFd running(recorded ? -1 : open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
  const pipeline::NamingOptions options{
      .search = files.search,
      .kallsyms = {recorded ? recorded.get() : running.get(), static_cast<bool>(recorded)},
      .threads = order.threads};

  new_names = order.names;
  profile::Names names = pipeline::NameFrames(profile, notes, options, new_names);
  std::erase_if(new_names, [&order](const auto& entry) {
    const auto known = order.names.find(entry.first);
    return known != order.names.end() && known->second == entry.second;
  });
  return names;
}

Result<> WriteExport(const exports::Format& format, const exports::ExportRequest& request, int fd) {
  if (!format.is_tree()) return exports::ExportFile(format, request, fd);
  return PackTree(
      fd, [&](exports::TreeSink& tree) { return exports::ExportTree(format, request, tree); });
}

Result<WorkResult> MakeView(const WorkOrder& order, const WorkerFiles& files) {
  const bool is_pipe = order.spec.format == exports::kPipeView;
  const pipeline::Unwinding stored = order.stored ? order.stored->Copy() : pipeline::Unwinding();
  const pipeline::ConvertOptions options{
      .view = order.spec.view,
      .search = files.search,
      .output_mode = is_pipe ? perf::OutputMode::kPipe : perf::OutputMode::kFile,
      .threads = order.threads,
      .stored = order.stored ? &stored : nullptr,
      .on_progress = files.on_progress};
  WorkResult result;
  pipeline::ViewNotes notes;
  if (auto kept = TRY(pipeline::TakeKeptProfile(files.input, options, files.output.get()))) {
    if (order.stored && stored.digest != kept->digest) return pipeline::StaleChains();
    notes = std::move(kept->notes);
    result.unwinding.digest = kept->digest;
  } else {
    pipeline::Conversion conversion =
        TRY((order.unwinds_again ? pipeline::UnwindAgain : pipeline::Convert)(files.input, options,
                                                                              files.output.get()));
    notes = pipeline::NotesOf(conversion);
    result.unwinding = std::move(conversion.unwinding);
  }
  if (!is_pipe) {
    const std::string encoded = pipeline::EncodeNotes(notes);
    result.new_names[NotesKey(order.spec)].assign(encoded.begin(), encoded.end());
  }
  result.report = std::move(notes.report);
  return result;
}

Result<WorkResult> MakeExport(const WorkOrder& order, const WorkerFiles& files) {
  const auto encoded = order.names.find(NotesKey(order.spec));
  if (encoded == order.names.end()) return Fail("the notes on its view are missing");
  const pipeline::ViewNotes notes = TRY(pipeline::DecodeNotes(encoded->second));
  if (notes.kept && !notes.kept->error.empty()) return Fail("{}", notes.kept->error);

  WorkResult result{.report = notes.report};
  const auto find_names = [&](const profile::Profile& profile) {
    return LookUpNames(profile, notes, order, files, result.new_names);
  };
  TRY(WriteExport(order.spec.Format(),
                  {.view_fd = files.input.main.get(),
                   .report = notes.report,
                   .find_names = find_names,
                   .event = order.spec.event},
                  files.output.get()));
  return result;
}

Result<WorkResult> AnswerQuery(const WorkOrder& order, const WorkerFiles& files) {
  const auto open = [&files](uint32_t input, query::InputPart part) {
    return files.open_input(input, static_cast<uint8_t>(part));
  };
  const query::Query asked = TRY(DecodeProto<query::Query>(AsBytes(order.query)));
  return WorkResult{.outcome = EncodeProto(TRY(query::Answer(
                        asked, {open, files.output.get(), WriteExport, order.threads})))};
}

}  // namespace

Result<WorkResult> CarryOut(const WorkOrder& order, const WorkerFiles& files) {
  if (order.verb == Verb::kQuery) return AnswerQuery(order, files);
  if (order.verb == Verb::kAudit) {
    return WorkResult{.outcome = EncodeProto(TRY(audit::AuditPack(files.input, order.spec.view)))};
  }
  return order.spec.Format().is_view() ? MakeView(order, files) : MakeExport(order, files);
}

}  // namespace unwindfs::job
