// `unwindfs convert`.

#include <filesystem>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "fs/cli/ask.h"
#include "fs/cli/commands.h"
#include "fs/cli/input.h"
#include "fs/cli/output.h"
#include "fs/cli/terminal.h"
#include "fs/job/producer.h"

namespace unwindfs::cli {
namespace {

bool ShowsSummary(const Invocation& invocation, const Output& output) {
  return !invocation.quiet && IsProgressShown() && !output.is_stream();
}

// Only where nothing of it is lost.
bool MayReplaceItsInput(const Invocation& invocation) {
  const sanitize::ViewOptions& view = invocation.config.view;
  return invocation.format == exports::kView && view.names == sanitize::NamesMode::kAdd &&
         view.policy == sanitize::Policy::kStandard &&
         view.callchains == sanitize::CallchainFilter::kAll;
}

Result<> CheckMayBeReplaced(const std::string& name, const job::Product& product) {
  if (product.form == profile::Form::kProfile || product.form == profile::Form::kBundled) {
    if (!product.has_lost_data) return {};
    return Fail(
        "{}: it holds more than the policy allows, and would lose that: give the --keep-payload "
        "that "
        "it was made with, or name another output",
        name);
  }
  return Fail("{}: this is {}, which is never overwritten: name another output", name,
              product.is_damaged                     ? "a profile with damaged names"
              : product.form == profile::Form::kPack ? "a pack"
                                                     : "a recording");
}

// The whole profile of one input goes straight to its file.
Result<ExitStatus> WriteProfile(const Invocation& invocation, Output& output, bool is_in_place) {
  const Config& config = invocation.config;
  const perf::RecordingFiles files = TRY(OpenInput(invocation.operands[0], invocation.symbols));
  job::WorkerProcess worker = TRY(job::WorkerProcess::Fork());
  const std::unique_ptr<index::Cache> cache = TRY(OpenOptionalCache(config));
  job::Producer producer(config.job, cache.get(), std::move(worker));

  ProgressBar bar(!invocation.quiet);
  const job::JobRequest request{
      .files = &files,
      .place = is_in_place ? std::nullopt : PlaceOfInput(files),
      .spec = {.view = config.view},
      .retry_failed = true,
      .refresh = config.view.names == sanitize::NamesMode::kAdd,
      .on_progress = [&](uint64_t done, uint64_t total) { bar.Show(files.name, done, total); },
      .on_naming = [&](uint64_t done, uint64_t total) { bar.ShowNaming(files.name, done, total); },
      .copy_fd = output.unnamed_fd(),
      .copy_name = invocation.output};
  const job::Product product = TRY(producer.Produce(request));
  bar.Erase();
  if (product.form != profile::Form::kRecording) WarnOfUnusedSearch(config, files.name);
  if (is_in_place) {
    TRY(CheckMayBeReplaced(files.name, product));
    output.TakeAttributesOf(files.main.get());
  }
  TRY(output.Commit(product.file));
  if (product.found_no_names) {
    Log(LogLevel::kWarning,
        "{}: found no names to add; `unwindfs explain` says whether it lacks any, and --symfs, "
        "--buildid-dir or --debuginfod where to look",
        files.name);
  }
  if (ShowsSummary(invocation, output)) {
    Log(LogLevel::kInfo, "wrote {}: {}{}, {}", invocation.output,
        Counted(product.samples, "sample"),
        product.lost_samples > 0 ? fmt::format(" ({} more were lost)", product.lost_samples) : "",
        FormatSize(product.file.size));
  }
  MaintainOptionalCache(config, cache.get());
  return ExitStatus::kSuccess;
}

}  // namespace

Result<ExitStatus> RunConvert(const Invocation& invocation) {
  const exports::Format& format = exports::FormatNamed(invocation.format);
  Asked asked = TRY(ListQuery(invocation, format.name));
  const query::Query& query = asked.query;
  const bool is_one_whole = query.inputs.size() == 1 && !query.inputs[0].is_listed &&
                            query.selection.keeps_all() && query.event.empty();
  const Result<> is_no_input = CheckIsNoInput(invocation.output, query, invocation.symbols);
  std::error_code error;
  const bool is_in_place =
      !is_no_input && is_one_whole && MayReplaceItsInput(invocation) &&
      std::filesystem::equivalent(invocation.output, query.inputs[0].name, error);
  if (!is_no_input && !is_in_place) return Failure(is_no_input.error());

  Output output = TRY(Output::Prepare(invocation.output, format));
  if (format.name == exports::kView && output.is_pipe()) asked.query.format = exports::kPipeView;
  if (query.format == exports::kView && is_one_whole) {
    return WriteProfile(invocation, output, is_in_place);
  }

  index::CachedFile file = TRY(output.NewFile());
  TRY(Ask(invocation, asked, file.fd.get()));
  if (!asked.outcome || (format.name == exports::kRows && output.is_stream())) return asked.status;
  file.size = TRY(SizeOfFile(file.fd.get()));
  TRY(output.Commit(file));
  if (ShowsSummary(invocation, output)) {
    // A lost sample has no task or stack to be selected by, so the count is of whole profiles.
    const query::Outcome& outcome = *asked.outcome;
    Log(LogLevel::kInfo, "wrote {}: {} of {}{}, {}", invocation.output,
        Counted(outcome.now.samples, "sample"), Counted(outcome.now.profiles, "profile"),
        outcome.loss.empty() ? "" : fmt::format(" (in all, {})", outcome.loss),
        FormatSize(file.size));
  }
  return asked.status;
}

}  // namespace unwindfs::cli
