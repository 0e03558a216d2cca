#include "fs/record/session.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>

#include "convert/base/log.h"

namespace unwindfs::record {
namespace {

// Linux queues a blocked signal even if it is ignored. Workers unblock them, and so ignore them.
Result<UniqueFd> TakeOverSignals() {
  sigset_t taken;
  sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&taken, number);
  const bool is_under_nohup = signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!is_under_nohup) sigaddset(&taken, SIGHUP);
  for (const int number : {SIGINT, SIGTERM}) signal(number, SIG_IGN);
  pthread_sigmask(SIG_BLOCK, &taken, nullptr);
  UniqueFd signals(signalfd(-1, &taken, SFD_CLOEXEC));
  if (!signals) return FailErrno("cannot wait for signals");
  return signals;
}

}  // namespace

Result<> RecordSession::Start(const std::string& output) {
  // First, so that it inherits none of what follows.
  PerfSettings settings{.output = output, .may_sample_kernel = MaySampleKernel()};
  if (!command_words_.empty()) {
    command_ = TRY(ForkHeldCommand(command_words_));
    settings.command_pid = command_->pid;
  }
  signals_ = TRY(TakeOverSignals());
  settings.buffer_bytes = ChooseBufferBytes();
  perf_ = TRY(StartPerf(PerfArguments(options_, settings)));
  // On a thread, since perf begins only once its description of the system has been read.
  watching_ = std::async(std::launch::async, [this] {
    Result<> watched = Watch();
    Stop();
    return watched;
  });
  return {};
}

Result<> RecordSession::Watch() {
  for (std::array<pollfd, 2> fds = {{{.fd = signals_.get(), .events = POLLIN},
                                     {.fd = perf_.socket.get(), .events = POLLIN}}};
       fds[1].revents == 0;) {
    if (poll(fds.data(), fds.size(), -1) < 0) continue;
    if (fds[0].revents != 0 && TakeSignal()) return Fail("stopped before the recording began");
    if (perf_.HasExited()) break;
  }
  if (char ready = 0; perf_.HasExited() || read(perf_.socket.get(), &ready, 1) != 1) {
    return Fail("perf exited before the recording began");
  }
  if (command_) {
    TRY(ReleaseCommand(*command_, command_words_[0]));
  } else {
    Log(LogLevel::kInfo, "recording: Ctrl-C ends it");
  }
  has_begun_ = true;
  while (!perf_.HasExited() && !(command_ && command_->HasExited()) && !TakeSignal()) {
  }
  return {};
}

bool RecordSession::TakeSignal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) <= 0 || signal.ssi_signo == SIGCHLD)
    return false;
  // The terminal's Ctrl-C reaches the command by itself. Otherwise it is ended as perf ends its
  // own.
  const bool is_ctrl_c = signal.ssi_signo == SIGINT && signal.ssi_code == SI_KERNEL;
  if (!is_ctrl_c && command_ && !command_->HasExited()) kill(command_->pid, SIGTERM);
  return true;
}

Result<> RecordSession::Finish() {
  Result<> watched = watching_.get();
  if (command_) command_->socket.Reset();
  TRY(FinishPerf(perf_, options_));
  return watched;
}

int RecordSession::WaitForCommand() {
  if (!command_) return 0;
  // perf can notice that the command has ended before the kernel has freed its memory.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (!command_->HasExited() && std::chrono::steady_clock::now() < patience) {
    if (pollfd signals{signals_.get(), POLLIN}; poll(&signals, 1, 100) > 0) TakeSignal();
  }
  if (has_begun_ && !command_->HasExited()) {
    Log(LogLevel::kInfo, "the recording has ended; waiting for {}", command_words_[0]);
  }
  while (!command_->HasExited()) TakeSignal();
  const int status = command_->Wait();
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace unwindfs::record
