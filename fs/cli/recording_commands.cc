// The commands that take one recording: convert, explain and audit.
#include <fcntl.h>

#include <filesystem>

#include "convert/audit/audit.h"
#include "convert/base/file_copy.h"
#include "convert/explain/explain.h"
#include "fs/cli/commands.h"
#include "fs/cli/input.h"
#include "fs/cli/optional_cache.h"
#include "fs/cli/output.h"
#include "fs/cli/terminal.h"
#include "fs/job/audit_job.h"
#include "fs/job/producer.h"
#include "fs/tree/source.h"

namespace unwindfs::cli {
namespace {

Result<perf::RecordingFiles> OpenWithBundle(const Invocation& invocation, BundleSearch search) {
  perf::RecordingFiles files = TRY(OpenInput(invocation.operands[0]));
  TRY(FindBundle(invocation.symbols, search, files));
  return files;
}

// A directory that is not a recording is audited whole, as what is about to be sent.
Result<perf::RecordingFiles> OpenForAudit(const Invocation& invocation) {
  const std::string& operand = invocation.operands[0];
  UniqueFd directory(operand == "-" ? -1
                                    : open(operand.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool has_data = directory && faccessat(directory.get(), "data", F_OK, 0) == 0;
  if (!directory || has_data) return OpenWithBundle(invocation, BundleSearch::kBeside);
  if (!invocation.symbols.empty())
    return Fail("{} is a directory, and --symbols is for a view", operand);
  return perf::RecordingFiles{.name = operand, .main = std::move(directory)};
}

// Makes one artifact, and passes it to `deliver` before any upkeep of the cache.
Result<> ProduceOne(const Invocation& invocation, job::JobRequest request,
                    const std::function<Result<>(const job::Product&)>& deliver) {
  const Config& config = invocation.config;
  WarnOfUnusedSearch(config.job, *request.files);
  job::WorkerProcess worker = TRY(job::WorkerProcess::Fork());
  const std::optional<index::RecordingPlace> place = PlaceOfInput(*request.files);
  const std::unique_ptr<index::Cache> cache = TRY(OpenOptionalCache(config));
  job::Producer producer(config.job, place ? cache.get() : nullptr, std::move(worker));
  {
    ProgressBar bar(!invocation.quiet);
    request.place = place.value_or(index::RecordingPlace());
    request.retry_failed = true;
    request.on_progress = [&](uint64_t done, uint64_t total) {
      bar.Show(request.files->name, done, total);
    };
    const job::Product product = TRY(producer.Produce(request));
    bar.Erase();
    TRY(deliver(product));
  }
  MaintainOptionalCache(config, cache.get());
  return {};
}

}  // namespace

Result<ExitStatus> RunConvert(const Invocation& invocation) {
  const exports::Format& format = exports::FormatNamed(invocation.format);
  const perf::RecordingFiles files = TRY(OpenWithBundle(
      invocation, format.is_view() ? BundleSearch::kBeside : BundleSearch::kAlsoInMount));
  Output output = TRY(Output::Prepare(invocation.output, format, files));
  const std::string_view made =
      format.is_view() && output.is_pipe() ? exports::kPipeView : format.name;
  const auto deliver = [&](const job::Product& product) -> Result<> {
    TRY(output.Commit(product.file));
    if (!invocation.quiet && IsProgressShown() && !output.is_pipe()) {
      Log(LogLevel::kInfo, "wrote {}: {}{}, {}", invocation.output,
          Counted(product.samples, "sample"),
          product.lost_samples > 0 ? fmt::format(" ({} more were lost)", product.lost_samples) : "",
          FormatSize(product.file.size));
    }
    return {};
  };
  TRY(ProduceOne(
      invocation,
      {.files = &files,
       .spec = {.format = made, .view = invocation.config.view, .event = invocation.event},
       .copy_fd = output.unnamed_fd()},
      deliver));
  return ExitStatus::kSuccess;
}

Result<ExitStatus> RunExplain(const Invocation& invocation) {
  const std::string_view format = invocation.json ? exports::kReport : exports::kExplanation;
  const auto deliver = [](const job::Product& product) {
    return CopyRange(product.file.fd.get(), 0, product.file.size, STDOUT_FILENO);
  };
  const Result<> explained =
      OpenWithBundle(invocation, BundleSearch::kAlsoInMount)
          .and_then([&](const perf::RecordingFiles& files) {
            return ProduceOne(
                invocation,
                {.files = &files, .spec = {.format = format, .view = invocation.config.view}},
                deliver);
          });
  if (explained) return ExitStatus::kSuccess;
  if (invocation.json) TRY(Print(explain::FailureJson(explained.error().message)));
  return Failure(explained.error());
}

Result<ExitStatus> RunAudit(const Invocation& invocation) {
  const perf::RecordingFiles files = TRY(OpenForAudit(invocation));
  std::error_code error;
  const bool is_directory =
      std::filesystem::is_directory(tree::PathOfDescriptor(files.main.get()), error);
  const audit::AuditReport report = TRY(is_directory || files.bundle || files.MayBePack()
                                            ? job::AuditInWorker(invocation.config, files)
                                            : audit::Audit(files, invocation.config.view));
  if (files.bundle && !files.bundle_is_required) {
    Log(LogLevel::kInfo, "audited with its bundle, {}", files.bundle_name);
  }
  const std::filesystem::path beside = std::filesystem::path(files.name).parent_path() /
                                       exports::FormatNamed(exports::kBundle).file_name;
  if (!report.is_pack && !is_directory && report.Passes() &&
      faccessat(AT_FDCWD, beside.c_str(), F_OK, 0) == 0) {
    Log(LogLevel::kWarning,
        "{} was not audited, and may undo this view: before sending both, add --symbols {}",
        beside.native(), beside.native());
  }
  TRY(Print(invocation.json ? audit::AuditJson(report) : audit::AuditTable(report)));
  return report.Passes() ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

}  // namespace unwindfs::cli
