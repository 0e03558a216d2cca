// The commands that say what a file reveals: audit, and share.
#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "fs/cli/ask.h"
#include "fs/cli/commands.h"
#include "fs/cli/input.h"
#include "fs/cli/output.h"
#include "fs/cli/terminal.h"
#include "fs/job/worker_runner.h"

namespace unwindfs::cli {
namespace {

// A directory that is not a recording is audited whole, as what is about to be sent.
Result<perf::RecordingFiles> OpenForAudit(const Invocation& invocation) {
  const std::string& operand = invocation.operands[0];
  UniqueFd directory(operand == "-" ? -1
                                    : open(operand.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool has_data = directory && faccessat(directory.get(), "data", F_OK, 0) == 0;
  if (!directory || has_data) return OpenInput(operand, invocation.symbols);
  if (!invocation.symbols.empty())
    return Fail("{} is a directory, and --symbols is for a view", operand);
  return perf::RecordingFiles{.name = operand, .main = std::move(directory)};
}

Result<audit::AuditReport> AuditInWorker(const Config& config, job::WorkerRunner& runner,
                                         const perf::RecordingFiles& files) {
  Result<job::Finished<job::Audit>> done =
      runner.Run(job::Audit{config.view},
                 {.assignment = {.name = files.name, .open_input = job::InputsOf({&files})},
                  .may_take_for_ever = true});
  if (!done) return InContext(files.name, done.error());
  audit::AuditReport& report = done->reply;
  report.policy = config.view.policy;
  for (audit::AuditFinding& finding : report.findings) {
    for (std::string* text : {&finding.kind, &finding.unit, &finding.meaning}) {
      *text = PrintableLine(*text);
    }
  }
  for (auto* names : {&report.environment_names, &report.task_names, &report.library_names}) {
    for (std::string& name : *names) name = EscapedText(name);
  }
  return std::move(report);
}

std::string RevealedText(const Invocation& invocation, const audit::AuditReport& report) {
  const auto line = [](std::string_view title, const std::vector<std::string>& names) {
    return fmt::format("  {}: {}\n", title,
                       names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
  };
  const bool is_anonymous = report.policy == sanitize::Policy::kAnonymous;
  std::string text = fmt::format("It meets the {} policy. Read what it still reveals:\n",
                                 is_anonymous ? "anonymous" : "standard");
  text += line("Processes and threads", report.task_names);
  text += line("Programs and libraries", report.library_names);
  text += "  The build ids of those, and the kind of CPU.\n";
  if (invocation.config.view.names != sanitize::NamesMode::kOff) {
    text += fmt::format(
        "  The names of functions and source files: `unwindfs top {}` lists the functions.\n",
        PrintableLine(invocation.output));
  }
  if (!is_anonymous) text += "  The host's name, paths, pids, addresses and the time of day.\n";
  return text;
}

}  // namespace

Result<ExitStatus> RunAudit(const Invocation& invocation) {
  job::WorkerRunner runner(invocation.config.job, TRY(job::WorkerProcess::Fork()));
  const perf::RecordingFiles files = TRY(OpenForAudit(invocation));
  const audit::AuditReport report = TRY(AuditInWorker(invocation.config, runner, files));
  if (files.bundle && !files.bundle_is_required) {
    Log(LogLevel::kInfo, "audited with its bundle, {}", files.bundle_name);
  }
  const std::filesystem::path beside = std::filesystem::path(files.name).parent_path() /
                                       exports::FormatNamed(exports::kBundle).file_name;
  if (!report.is_pack && !files.bundle && report.Passes() &&
      faccessat(AT_FDCWD, beside.c_str(), F_OK, 0) == 0) {
    Log(LogLevel::kWarning,
        "{} was not audited, and may undo this view: before sending both, add --symbols {}",
        beside.native(), beside.native());
  }
  TRY(Print(invocation.json ? audit::AuditJson(report) : audit::AuditTable(report)));
  return report.Passes() ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

Result<ExitStatus> RunShare(const Invocation& invocation) {
  Asked asked = TRY(ListQuery(invocation, exports::kPack));
  TRY(CheckIsNoInput(invocation.output, asked.query, invocation.symbols));
  Output output = TRY(Output::Prepare(invocation.output, exports::FormatNamed(exports::kPack)));
  index::CachedFile file = TRY(output.NewFile());
  TRY(Ask(invocation, asked, file.fd.get()));
  if (!asked.outcome) return asked.status;

  // Before it has a name, so that what fails cannot be sent.
  job::WorkerRunner runner(invocation.config.job);
  perf::RecordingFiles pack = job::AsInput(file.fd.get());
  pack.name = invocation.output;
  const audit::AuditReport report = TRY(AuditInWorker(invocation.config, runner, pack));
  if (!report.Passes()) {
    TRY(Print(audit::AuditTable(report)));
    return Fail("{} was not written, since it fails its audit", invocation.output);
  }
  file.size = TRY(SizeOfFile(file.fd.get()));
  TRY(output.Commit(file));
  if (invocation.quiet) return asked.status;
  TRY(Print(fmt::format("Wrote {}: {}, {}.\n{}", PrintableLine(invocation.output),
                        Counted(asked.outcome->now.samples, "sample"), FormatSize(file.size),
                        RevealedText(invocation, report))));
  return asked.status;
}

}  // namespace unwindfs::cli
