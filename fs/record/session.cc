#include "fs/record/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <utility>

#include <sys/socket.h>
#include <unistd.h>
#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "fs/record/blocked_threads.h"

namespace unwindfs::record {
namespace {

// A binary can be opened only once its mapping has come through the pipe.
constexpr int kPingIntervalMs = 5;
constexpr int kSystemWidePingIntervalMs = 50;

// A ping costs the same however many CPUs there are, and a small host must not feel it all day.
int PingIntervalMs(const RecordOptions& options) {
  if (!options.IsSystemWide()) return options.every ? kSystemWidePingIntervalMs : kPingIntervalMs;
  const int spread_ms = options.every ? 500 / static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) : 0;
  return std::clamp(spread_ms, kSystemWidePingIntervalMs, 250);
}

// Linux queues a blocked signal even if it is ignored. Workers unblock them, and so ignore them.
Result<UniqueFd> TakeOverSignals(bool takes_cuts) {
  sigset_t taken;
  sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&taken, number);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  const bool is_under_nohup = hangup.sa_handler == SIG_IGN;
  if (!is_under_nohup) sigaddset(&taken, SIGHUP);
  if (takes_cuts) sigaddset(&taken, SIGUSR2);
  UniqueFd signals(signalfd(-1, &taken, SFD_CLOEXEC));
  if (!signals) return FailErrno("cannot wait for signals");
  pthread_sigmask(SIG_BLOCK, &taken, nullptr);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR2}) {
    if (number == SIGUSR2 && !takes_cuts) continue;
    // Ignoring a signal discards one that is pending.
    sigset_t pending;
    sigpending(&pending);
    signal(number, SIG_IGN);
    if (sigismember(&pending, number) == 1) kill(getpid(), number);
  }
  return signals;
}

// False at its end.
bool ReadMore(int fd, Blob& bytes) {
  std::array<uint8_t, 64 << 10> buffer;
  const ssize_t size = read(fd, buffer.data(), buffer.size());
  if (size > 0) bytes.insert(bytes.end(), buffer.begin(), buffer.begin() + size);
  return size > 0;
}

// As perf would create it.
Result<UniqueFd> CreateRawFile(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_empty(path, error) && !error) {
    rename(path.c_str(), (path + ".old").c_str());
  } else {
    unlink(path.c_str());
  }
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return FailErrno("{}: cannot create it", path);
  return file;
}

}  // namespace

RecordSession::~RecordSession() {
  if (watching_.valid()) {
    Stop();
    recording_.Reset();
    watching_.wait();
  }
  if (!command_ || has_begun_ || command_->HasExited()) return;
  kill(command_->pid, SIGKILL);  // It is still held.
  command_->Wait();
}

Result<> RecordSession::Start(const std::string& output, const std::function<Result<>()>& prepare) {
  output_ = output;
  if (options_.wall) earlier_pids_ = RunningProcesses();
  const bool is_relayed = output == "-" || (options_.wall && FindsBlockedThreads(options_));
  PerfSettings settings{.output = is_relayed ? "-" : output,
                        .may_sample_kernel = MaySampleKernel(),
                        .takes_pings = output == "-" && options_.Find("control") == nullptr};
  // First, so that it inherits none of what follows.
  if (!command_words_.empty()) {
    command_ = TRY(ForkHeldCommand(command_words_));
    settings.command_pid = command_->pid;
  } else if (options_.IsSystemWide()) {
    start_mark_ = TRY(ForkHeldCommand({"true"}));
  }
  signals_ = TRY(TakeOverSignals(options_.every.has_value()));
  if (prepare) TRY(prepare());
  settings.buffer_bytes = ChooseBufferBytes(options_);
  Blob head = TRY(StartPerfThatRecords(settings));
  TRY(RefuseLeftOutEvents(perf_, options_));
  if (is_relayed) TRY(StartRelay(std::move(head)));
  watching_ = std::async(std::launch::async, [this] {
    const Result<> watched = Watch();
    const Result<> ended = End();
    return watched ? ended : watched;
  });
  return {};
}

Result<Blob> RecordSession::StartPerfThatRecords(PerfSettings settings) {
  do {
    perf_ = TRY(StartPerf(options_, settings));
    if (Blob head; TRY(AwaitPerf(head))) return head;
  } while (AskForLess(perf_, options_, settings));
  TRY(FinishPerf(perf_, options_));
  return Fail("perf exited before the recording began");
}

// perf begins only once its description of the system has been read.
Result<bool> RecordSession::AwaitPerf(Blob& head) {
  std::array<pollfd, 3> fds = {{{.fd = perf_.recording.get(), .events = POLLIN},
                                {.fd = perf_.socket.get(), .events = POLLIN},
                                {.fd = signals_.get(), .events = POLLIN}}};
  auto& [output, workload, signals] = fds;
  // A perf that has exited may have begun first, so there is one more look after that.
  for (bool has_exited = false; !has_exited;) {
    has_exited = perf_.HasExited();
    if (poll(fds.data(), fds.size(), has_exited ? 0 : -1) < 0) continue;
    if (signals.revents != 0) TakeSignal(0);
    if (is_asked_to_stop_) {
      KillPerf(perf_);
      return Fail("stopped before the recording began");
    }
    // The description was in the pipe before the workload started.
    int unread = 0;
    char ready = 0;
    if (workload.revents != 0 && read(workload.fd, &ready, 1) == 1) {
      ioctl(output.fd, FIONREAD, &unread);
      for (const size_t end = head.size() + unread; head.size() < end;) ReadMore(output.fd, head);
      return true;
    }
    if (workload.revents != 0) workload.fd = -1;
    if (output.revents != 0 && !ReadMore(output.fd, head)) output.fd = -1;
  }
  return false;
}

Result<> RecordSession::StartRelay(Blob written) {
  PipeHead head = TRY(ParsePipeHead(std::move(written)));
  // perf 7 goes on without the events that it cannot open, even if that leaves only the anchors.
  if (head.events.empty()) {
    KillPerf(perf_);
    LogMessages(perf_);
    return Fail("perf cannot record that event here");
  }
  UniqueFd to;
  if (output_ == "-") {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("cannot start the recording");
    recording_.Reset(ends[0]);
    to.Reset(ends[1]);
    fcntl(to.get(), F_SETPIPE_SZ, 1 << 20);
  } else {
    to = TRY(CreateRawFile(output_));
  }
  if (options_.wall) hang_records_ = HangRecords::Begin(options_, earlier_pids_, head);
  relay_.emplace(std::move(head.bytes), std::move(perf_.recording), std::move(to));
  return {};
}

Result<> RecordSession::Watch() {
  // The command's first binary may be gone in less time than its reader takes to start.
  const auto reader_is_ready = [this] {
    return !relay_ || (relay_->has_written_head() && !relay_->ReaderIsBehind());
  };
  for (int ms = 0;
       (command_ || start_mark_) && ms < 500 && !reader_is_ready() && !is_asked_to_stop_; ++ms) {
    TakeSignal(1);
  }
  if (is_asked_to_stop_) return Fail("stopped before the recording began");
  if (command_) {
    TRY(ReleaseCommand(*command_, command_words_[0]));
  } else {
    if (start_mark_) {
      shutdown(start_mark_->socket.get(), SHUT_WR);
      start_mark_->Wait();
    }
    Log(LogLevel::kInfo, "recording: Ctrl-C ends it");
  }
  has_begun_ = true;
  const int interval_ms = PingIntervalMs(options_);
  while (!perf_.HasExited() && !(command_ && command_->HasExited()) && !is_asked_to_stop_) {
    PingPerf(perf_);
    TakeSignal(perf_.control ? interval_ms : -1);
  }
  if (!options_.every) return {};
  // A signal to all of a service's processes can reach perf first, as can the end of the command.
  const auto has_reason_to_end = [this] {
    return is_asked_to_stop_ || (command_ ? command_->HasExited() : !options_.IsSystemWide());
  };
  for (int step = 0; step < 20 && !has_reason_to_end(); ++step) TakeSignal(50);
  if (!has_reason_to_end()) return Fail("perf has ended");
  return {};
}

Result<> RecordSession::End() {
  const uint64_t stopped_ns = MonotonicClockNs();
  Stop();
  AwaitPerfsExit();
  if (!relay_) return {};
  relay_->Drain();
  if (!hang_records_ || !EndedWell(perf_)) return relay_->Finish({});
  // perf records until it has noticed, and this record is to follow its last.
  constexpr uint64_t kLongestNoticeNs = 20'000'000;
  return relay_->Finish(hang_records_->End(
      std::clamp(relay_->last_write_ns(), stopped_ns, stopped_ns + kLongestNoticeNs)));
}

// A perf that is emptying its buffers is given longer than one that does nothing.
void RecordSession::AwaitPerfsExit() {
  constexpr int kStepMs = 50;
  int idle_ms_left = 3'000;
  int ms_left = 30'000;
  uintmax_t file_size = 0;
  while (!perf_.HasExited()) {
    TakeSignal(is_urged_to_stop_ ? kStepMs : -1);
    if (!is_urged_to_stop_) continue;
    std::error_code error;
    const uintmax_t size = relay_ ? 0 : std::filesystem::file_size(output_, error);
    const bool is_busy = relay_ ? relay_->ReaderIsBehind() : std::exchange(file_size, size) != size;
    if (!is_busy) idle_ms_left -= kStepMs;
    ms_left -= kStepMs;
    if (idle_ms_left <= 0 || ms_left <= 0) KillPerf(perf_);
  }
}

void RecordSession::TakeSignal(int timeout_ms) {
  pollfd signals{.fd = signals_.get(), .events = POLLIN};
  signalfd_siginfo signal{};
  if (poll(&signals, 1, timeout_ms) <= 0 || read(signals.fd, &signal, sizeof signal) <= 0 ||
      signal.ssi_signo == SIGCHLD) {
    return;
  }
  if (signal.ssi_signo == SIGUSR2) {
    is_asked_to_cut_ = true;
    return;
  }
  // The terminal's Ctrl-C reaches the command by itself. Otherwise it is ended as perf ends its
  // own.
  const bool is_ctrl_c = signal.ssi_signo == SIGINT && signal.ssi_code == SI_KERNEL;
  if (!is_ctrl_c && command_ && !command_->HasExited()) kill(command_->pid, SIGTERM);
  is_urged_to_stop_ |= !is_ctrl_c || is_asked_to_stop_;
  is_asked_to_stop_ = true;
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
  const auto wait_at_most = [this](std::chrono::seconds patience) {
    const auto end = std::chrono::steady_clock::now() + patience;
    while (!command_->HasExited() && std::chrono::steady_clock::now() < end) TakeSignal(100);
  };
  wait_at_most(std::chrono::seconds(1));
  if (has_begun_ && !command_->HasExited()) {
    Log(LogLevel::kInfo, "the recording has ended; waiting for {}", command_words_[0]);
  }
  while (!command_->HasExited() && !is_urged_to_stop_) TakeSignal(-1);
  wait_at_most(std::chrono::seconds(2));
  if (!command_->HasExited()) {
    Log(LogLevel::kWarning, "{} has not ended, and is left running as process {}",
        command_words_[0], command_->pid);
    return 128 + SIGTERM;
  }
  const int status = command_->Wait();
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace unwindfs::record
