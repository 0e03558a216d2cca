#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <string>
#include <vector>

#include "fs/cli/commands.h"
#include "fs/cli/help.h"
#include "fs/cli/logging.h"
#include "fs/cli/parse.h"
#include "fs/cli/terminal.h"
#include "fs/commands.h"
#include "fs/job/worker_process.h"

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
  // `perf record --threads` writes a file for each CPU.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

Result<ExitStatus> Dispatch(const Invocation& invocation) {
  const auto succeed = [] { return ExitStatus::kSuccess; };
  if (invocation.help) return Print(HelpText(invocation.command)).map(succeed);
  if (invocation.version) return Print("unwindfs " UNWINDFS_VERSION "\n").map(succeed);
  switch (invocation.command) {
    case Command::kMount:
      return RunMount(invocation.config).map(succeed);
    case Command::kStatus:
      return RunStatus(invocation.operands[0], invocation.json).map(succeed);
    case Command::kConvert:
      return RunConvert(invocation);
    case Command::kExplain:
      return RunExplain(invocation);
    case Command::kAudit:
      return RunAudit(invocation);
    case Command::kWarm:
      return RunWarm(invocation);
    default:
      return RunCacheCommand(invocation);
  }
}

ExitStatus Main(const std::vector<std::string>& arguments) {
  PrepareProcess();
  const Result<Invocation> invocation = ParseArguments(arguments);
  SetUpLogging(invocation ? invocation->log_level : LogLevel::kInfo);
  if (!invocation) {
    Log(LogLevel::kError, "{}", invocation.error().message);
    Log(LogLevel::kInfo, "`unwindfs --help` lists the commands and options");
    return ExitStatus::kUsage;
  }
  const Result<ExitStatus> status = Dispatch(*invocation);
  // A reader that has seen enough, such as head, is no news.
  if (!status && status.error().errno_value != EPIPE) {
    Log(LogLevel::kError, "{}", status.error().message);
  }
  return status.value_or(ExitStatus::kFailure);
}

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) {
  if (argc == 1 && std::string_view(argv[0]) == unwindfs::kWorkerName) unwindfs::WorkerMain();
  return static_cast<int>(unwindfs::Main({argv + std::min(argc, 1), argv + argc}));
}
