// `unwindfs record`. perf's output goes through a pipe to a worker, so only the view is ever a
// file.
#include <absl/strings/numbers.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "convert/perfdata/bundle_name.h"
#include "fs/cli/commands.h"
#include "fs/cli/output.h"
#include "fs/cli/terminal.h"
#include "fs/job/producer.h"
#include "fs/record/session.h"
#include "fs/record/windows.h"

namespace unwindfs::cli {
namespace {

Result<Output> PrepareRecordOutput(const std::string& path) {
  // Under sudo, the caller would be given the file that a link leads to.
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return Fail("{}: record writes only to a regular file, and follows no link", path);
  }
  return Output::Prepare(path, exports::FormatNamed(exports::kView));
}

// For when the output of an earlier release has become OUTPUT.old: its names follow it.
void MoveBundleToOld(const std::string& view) {
  const auto beside = [](const std::filesystem::path& path) {
    return path.parent_path() / perf::BundleName(path.filename().string());
  };
  (void)rename(beside(view).c_str(), beside(view + ".old").c_str());
}

// A run cannot be repeated, so the one before it is kept as perf keeps it.
void KeepAsOld(const std::string& view) {
  std::error_code error;
  if (!std::filesystem::is_empty(view, error) &&
      rename(view.c_str(), (view + ".old").c_str()) == 0) {
    MoveBundleToOld(view);
  }
}

void GiveToSudoCaller(const std::string& path) {
  const auto read_id = [](const char* variable, uint32_t& id) {
    const char* text = std::getenv(variable);
    return text != nullptr && absl::SimpleAtoi(text, &id);
  };
  uid_t uid = 0;
  gid_t gid = 0;
  if (geteuid() != 0 || !read_id("SUDO_UID", uid) || !read_id("SUDO_GID", gid)) return;
  if (lchown(path.c_str(), uid, gid) != 0) {
    Log(LogLevel::kWarning, "{}", FailErrno("{} stays root's", path).value().message);
  }
}

// Each of these returns what it wrote, in words.
Result<std::string> RecordRaw(const Invocation& invocation, record::RecordSession& session) {
  const std::string& path = invocation.output;
  TRY(PrepareRecordOutput(path));
  std::error_code error;
  TRY(session.Start(std::filesystem::absolute(path, error)));
  const Result<> recorded = session.Finish();
  if (session.has_begun()) {
    GiveToSudoCaller(path);
    MoveBundleToOld(path);
  }
  if (!recorded && std::filesystem::space(path, error).available == 0) {
    return Failure(job::NameFullDisk({.errno_value = ENOSPC}, path));
  }
  if (!recorded) return Failure(job::NameFullDisk(recorded.error(), path));
  return fmt::format("{}: {}, with stack copies", path,
                     FormatSize(std::filesystem::file_size(path, error)));
}

Result<std::string> RecordProfile(const Invocation& invocation, record::RecordSession& session) {
  const std::string& view_path = invocation.output;
  Output view_output = TRY(PrepareRecordOutput(view_path));
  std::optional<job::WorkerProcess> worker;
  TRY(session.Start("-", [&worker]() -> Result<> {
    worker.emplace(TRY(job::WorkerProcess::Fork()));
    return {};
  }));

  perf::RecordingFiles files{.name = view_path, .main = session.TakeRecording()};
  job::Producer producer(invocation.config.job, nullptr, std::move(worker));
  const job::JobRequest request{
      .files = &files,
      .spec = {.view = invocation.config.view},
      .drops_unsampled_tasks = invocation.record.Find("cgroup") != nullptr,
      .copy_fd = view_output.unnamed_fd(),
      .copy_name = view_path};
  const Result<job::Product> view = producer.Produce(request);
  files.main.Reset();
  session.Stop();
  const Result<> recorded = session.Finish();
  if (!session.has_begun()) TRY(recorded);
  if (!view) return Failure(view.error());

  // The profile is kept even if perf failed on the way.
  KeepAsOld(view_path);
  TRY(view_output.Commit(view->file));
  GiveToSudoCaller(view_path);
  if (!recorded) return InContext(view_path + " ends early", recorded.error());
  return fmt::format("{}: {}, {}", view_path, Counted(view->samples, "sample"),
                     FormatSize(view->file.size));
}

Result<std::string> RecordWindows(const Invocation& invocation, record::RecordSession& session) {
  const record::RecordOptions& options = invocation.record;
  record::WindowDirectory directory(invocation.output, {options.keep, options.keep_bytes},
                                    GiveToSudoCaller);
  TRY(directory.Prepare());
  TRY(session.Start("-"));
  prctl(PR_SET_DUMPABLE, 0L);  // Stacks pass through this process.

  JobConfig config = invocation.config.job;
  config.threads = 1;  // It keeps up with hundreds of CPUs, and more would only cost memory.
  job::Producer producer(config, nullptr);
  UniqueFd recording = session.TakeRecording();
  const Result<record::WindowCounts> counts = record::WriteWindows(
      recording.get(), *options.every,
      {producer, directory, invocation.config.view, record::HashOfThisBoot(), invocation.quiet},
      [&session] { return session.TakeCutRequest(); });
  recording.Reset();
  session.Stop();
  const Result<> recorded = session.Finish();
  if (!counts) return Failure(counts.error());
  TRY(recorded);
  if (counts->written == 0) return Fail("no window could be written");
  return fmt::format("{} in {}{}", Counted(counts->written, "window"), invocation.output,
                     counts->lost > 0 ? fmt::format(", and lost {}", counts->lost) : "");
}

}  // namespace

Result<ExitStatus> RunRecord(const Invocation& invocation) {
  record::RecordSession session(invocation.record, invocation.operands);
  const Result<std::string> written = invocation.record.every ? RecordWindows(invocation, session)
                                      : invocation.record.raw ? RecordRaw(invocation, session)
                                                              : RecordProfile(invocation, session);
  if (!written) {
    Log(LogLevel::kError, "{}", written.error().message);
  } else if (!invocation.quiet) {
    Log(LogLevel::kInfo, "wrote {}", *written);
  }
  if (!session.has_begun()) return ExitStatus::kFailure;
  const auto status = static_cast<ExitStatus>(session.WaitForCommand());
  return written ? status : ExitStatus::kFailure;
}

}  // namespace unwindfs::cli
