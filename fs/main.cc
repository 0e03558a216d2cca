#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <string>
#include <vector>

#include "convert/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/options.h"
#include "fs/cli/parse.h"
#include "fs/cli/terminal.h"
#include "fs/daemon/commands.h"
#include "fs/job/worker_process.h"
#include "fs/service/service_mount.h"

namespace unwindfs {
namespace {

void PrepareProcess() {
  // Were one of these closed, the next file opened would take its place and get the log. Each is
  // opened the wrong way round, so that using it still fails.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);  // If it came ignored, workers' statuses would be lost.
}

// `perf record --threads` writes a file for each CPU, and each open view of a mount takes one.
void RaiseFileLimit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

Result<cli::ExitStatus> Dispatch(const cli::Invocation& invocation) {
  const auto succeed = [] { return cli::ExitStatus::kSuccess; };
  if (invocation.help) return cli::Print(cli::HelpText(invocation)).map(succeed);
  if (invocation.version) return cli::Print("unwindfs " UNWINDFS_VERSION "\n").map(succeed);
  // The command that is recorded is to inherit the limit as it was.
  if (invocation.command == cli::Command::kRecord) return cli::RunRecord(invocation);
  RaiseFileLimit();
  switch (invocation.command) {
    case cli::Command::kMount:
      return daemon::RunMount(invocation.config).map(succeed);
    case cli::Command::kStatus:
      return daemon::RunStatus(invocation.operands[0], invocation.json).map(succeed);
    case cli::Command::kConvert:
      return cli::RunConvert(invocation);
    case cli::Command::kShare:
      return cli::RunShare(invocation);
    case cli::Command::kPerf:
      return cli::RunPerf(invocation);
    case cli::Command::kTop:
      return cli::RunTop(invocation);
    case cli::Command::kExplain:
      return cli::RunExplain(invocation);
    case cli::Command::kAudit:
      return cli::RunAudit(invocation);
    case cli::Command::kWarm:
      return cli::RunWarm(invocation);
    default:
      return cli::RunCacheCommand(invocation);
  }
}

cli::ExitStatus Main(const std::vector<std::string>& arguments) {
  PrepareProcess();
  const Result<cli::Invocation> invocation = cli::ParseArguments(arguments);
  cli::SetUpLogging(invocation ? invocation->log_level : LogLevel::kInfo);
  if (!invocation) {
    Log(LogLevel::kError, "{}", invocation.error().message);
    Log(LogLevel::kInfo, "`unwindfs --help` lists the commands, and leads to their options");
    return cli::ExitStatus::kUsage;
  }
  const Result<cli::ExitStatus> status = Dispatch(*invocation);
  // A reader that has seen enough, such as head, is no news.
  if (!status && status.error().errno_value != EPIPE) {
    Log(LogLevel::kError, "{}", status.error().message);
  }
  return status.value_or(cli::ExitStatus::kFailure);
}

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) {
  if (argc == 1 && std::string_view(argv[0]) == unwindfs::job::kWorkerName)
    unwindfs::job::WorkerMain();
  if (argc > 0 && unwindfs::BaseName(argv[0]) == unwindfs::service::kMountHelperName)
    return unwindfs::service::MountHelperMain({argv + 1, argv + argc});
  return static_cast<int>(unwindfs::Main({argv + std::min(argc, 1), argv + argc}));
}
