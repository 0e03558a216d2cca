#include "fs/daemon/detach.h"

#include <fcntl.h>
#include <spdlog/sinks/syslog_sink.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "convert/base/file_io.h"
#include "convert/base/log.h"

namespace unwindfs::daemon {
namespace {

constexpr std::string_view kReadyMessage = "\n";  // Anything else in the pipe is an error's text.

void LeaveTerminal() {
  spdlog::default_logger_raw()->sinks() = {std::make_shared<spdlog::sinks::syslog_sink_mt>(
      "unwindfs", LOG_PID, LOG_DAEMON, /*enable_formatting=*/false)};
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

[[noreturn]] void BeDaemon(UniqueFd starter, const std::function<Result<>(const OnReady&)>& serve) {
  setsid();
  const auto tell_starter = [&](std::string_view message) {
    // If the starter has been killed, the daemon goes on without it.
    static_cast<void>(WriteAll(starter.get(), AsBytes(message)));
    starter.Reset();
  };
  const Result<> result = serve([&] {
    LeaveTerminal();
    tell_starter(kReadyMessage);
  });
  if (!result && !starter) Log(LogLevel::kError, "{}", result.error().message);
  if (!result && starter) tell_starter(result.error().message);
  std::_Exit(result ? 0 : 1);
}

}  // namespace

Result<> RunDetached(const std::function<Result<>(const OnReady&)>& serve) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("cannot start the daemon");
  UniqueFd from_daemon(ends[0]);
  UniqueFd to_starter(ends[1]);
  std::fflush(nullptr);
  const pid_t pid = fork();
  if (pid < 0) return FailErrno("cannot start the daemon");
  if (pid == 0) {
    from_daemon.Reset();
    BeDaemon(std::move(to_starter), serve);
  }
  to_starter.Reset();
  const std::string message = TRY(ReadToEnd(from_daemon.get(), 1 << 20));
  if (message == kReadyMessage) return {};
  waitpid(pid, nullptr, 0);
  return Fail("{}", message.empty() ? "the daemon died as it started; run it with -f" : message);
}

}  // namespace unwindfs::daemon
