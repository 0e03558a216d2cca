#include "fs/job/worker_runner.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/binary/debuginfod.h"
#include "convert/binary/live_mappings.h"
#include "convert/binary/running_process.h"

namespace unwindfs::job {
namespace {

constexpr uint64_t kMaxReplyBytes = uint64_t{4} << 30;
constexpr int kMaxRelayedLines = 200;

Failure WorkerFailure(int errno_value, std::string message) {
  return Failure(
      Error{.kind = ErrorKind::kSystem, .errno_value = errno_value, .message = std::move(message)});
}

Failure OutOfMemory(const Confinement& confinement) {
  if (confinement.memory_bytes == 0) return WorkerFailure(ENOMEM, "out of memory");
  return WorkerFailure(ENOMEM, fmt::format("out of memory, with a limit of {} MiB: see job-memory",
                                           confinement.memory_bytes >> 20));
}

Failure ExplainDeath(int status, const Confinement& confinement) {
  if (WIFEXITED(status) && WEXITSTATUS(status) == kWorkerOutOfMemoryStatus) {
    return OutOfMemory(confinement);
  }
  if (WIFEXITED(status)) {
    return WorkerFailure(EPROTO,
                         fmt::format("the worker exited with status {}", WEXITSTATUS(status)));
  }
  const int signal_number = WTERMSIG(status);
  if (signal_number == SIGBUS) {
    return WorkerFailure(EIO, "the recording or a binary shrank or went away while being read");
  }
  const bool killed = signal_number == SIGKILL || signal_number == SIGTERM ||
                      signal_number == SIGINT || signal_number == SIGHUP;
  return WorkerFailure(
      killed ? EINTR : EPROTO,
      fmt::format("the worker {} signal {}", killed ? "was killed by" : "died of", signal_number));
}

class Supervisor {
 public:
  Supervisor(WorkerProcess& worker, const WorkOrder& order, const Assignment& assignment,
             std::chrono::seconds timeout)
      : worker_(worker), order_(order), assignment_(assignment), timeout_(timeout) {}

  Result<> SendFiles(int reply_fd) {
    const UniqueFd order = TRY(CreateMemoryFile());
    TRY(WriteOrder(order.get(), order_));
    for (const int fd : {order.get(), reply_fd, assignment_.output_fd}) TRY(Send(fd));
    return {};
  }

  // Gives the checksum that comes with that message.
  Result<uint64_t> ServeUntilDone() {
    const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
    if (!stopped) return FailErrno("cannot wait for the worker");
    const std::stop_callback on_stop(assignment_.stop,
                                     [&stopped] { eventfd_write(stopped.get(), 1); });
    std::array<uint8_t, 4096> buffer{};
    while (true) {
      TRY(WaitForMessage(stopped.get()));
      // With no room for descriptors, any that the worker sends are dropped.
      const ssize_t size =
          TEMP_FAILURE_RETRY(recv(worker_.socket(), buffer.data(), buffer.size(), 0));
      if (size <= 0) return ExplainDeath(worker_.AwaitExit(), order_.confinement);
      if (buffer[0] == static_cast<uint8_t>(MessageType::kDone)) {
        return Cursor(Bytes(buffer).subspan(1, size - 1)).U64();
      }
      TRY(Handle(Bytes(buffer).first(size)));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct CpuReading {
    Clock::time_point time;
    std::chrono::nanoseconds used;
  };

  // A worker that has died is found out by the next read.
  Result<> Send(int fd, std::string_view label = "") {
    Result<> sent = SendDescriptor(worker_.socket(), fd, label);
    const int cause = sent ? 0 : sent.error().errno_value;
    return cause == EPIPE || cause == ECONNRESET ? Result<>() : sent;
  }

  Result<> MayGoOn() const {
    if (assignment_.stop.stop_requested()) return WorkerFailure(ECANCELED, "stopped");
    if (timeout_.count() == 0 || Clock::now() - start_ < timeout_) return {};
    return WorkerFailure(
        ETIME, fmt::format("not done within the limit of {} s: see job-timeout", timeout_.count()));
  }

  // Only a privileged process may raise a priority again. So a worker that somebody has come to
  // wait for is left alone while it gets half of a CPU, and is otherwise replaced.
  bool StarvesAReader() {
    if (!order_.confinement.background || !assignment_.awaited.stop_requested()) {
      return false;
    }
    const CpuReading now{Clock::now(), worker_.CpuTime()};
    if (!last_reading_) last_reading_ = now;
    const Clock::duration elapsed = now.time - last_reading_->time;
    if (elapsed < std::chrono::milliseconds(200)) return false;
    const std::chrono::nanoseconds used = now.used - last_reading_->used;
    last_reading_ = now;
    return 2 * used < elapsed;
  }

  Result<> WaitForMessage(int stopped_fd) {
    while (true) {
      std::array<pollfd, 2> fds = {
          {{.fd = worker_.socket(), .events = POLLIN}, {.fd = stopped_fd, .events = POLLIN}}};
      if (poll(fds.data(), fds.size(), order_.confinement.background ? 100 : 1000) < 0 &&
          errno != EINTR) {
        return FailErrno("cannot wait for the worker");
      }
      TRY(MayGoOn());
      if (fds[0].revents != 0) return {};
      if (StarvesAReader()) return WorkerFailure(EINTR, "starved at its low priority");
    }
  }

  uid_t owner() const { return order_.confinement.owner.uid; }

  // /proc answers late or never about a process that waits for a hung filesystem.
  template <typename Question>
  Result<std::invoke_result_t<Question>> AskProc(Question question) const {
    std::packaged_task<std::invoke_result_t<Question>()> task(std::move(question));
    auto answer = task.get_future();
    std::thread(std::move(task)).detach();
    while (answer.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      TRY(MayGoOn());
    }
    return answer.get();
  }

  Result<> SendProcessRoot(uint32_t pid) {
    const UniqueFd root =
        TRY(AskProc([pid, uid = owner()] { return binary::OpenOwnersProcessRoot(pid, uid); }));
    return Send(root.get());
  }

  Result<> SendLiveFiles(Cursor in) {
    const uint32_t pid = in.U32();
    process::FileIdentity file{.major = in.U32(), .minor = in.U32(), .inode = in.U64()};
    file.path = AsText(in.Rest());
    const std::vector<UniqueFd> files =
        TRY(AskProc([live = live_, file, pid] { return live->Open(file, pid); }));
    for (const UniqueFd& fd : files) TRY(Send(fd.get()));
    return Send(-1);
  }

  Result<> SendInput(Cursor in) {
    const uint32_t input = in.U32();
    const perf::RecordingFiles* files =
        assignment_.open_input ? assignment_.open_input(input, in.U8() != 0) : nullptr;
    if (files == nullptr || !files->main) return Send(-1);
    TRY(Send(files->main.get()));
    TRY(Send(files->kallsyms.get()));
    TRY(Send(files->bundle.get(), (files->bundle_is_required ? "!" : "?") + files->bundle_name));
    for (const UniqueFd& part : files->parts) TRY(Send(part.get()));
    return Send(-1);
  }

  Result<> Handle(Bytes message) {
    Cursor in(message);
    switch (const auto type = static_cast<MessageType>(in.U8())) {
      case MessageType::kProgress:
      case MessageType::kNaming: {
        const uint64_t done = in.U64();
        const uint64_t total = in.U64();
        const auto& on_progress =
            type == MessageType::kNaming ? assignment_.on_naming : assignment_.on_progress;
        if (on_progress) on_progress(total > 0 ? std::min(done, total) : done, total);
        return {};
      }
      case MessageType::kLog: {
        const size_t level = std::string_view("DIW").find(static_cast<char>(in.U8()));
        Relay(static_cast<LogLevel>(std::min<size_t>(level, 3)), AsText(in.Rest()));
        return {};
      }
      case MessageType::kDownload: {
        const binary::Artifact artifact =
            in.U8() == 0 ? binary::Artifact::kExecutable : binary::Artifact::kDebugInfo;
        const BuildId build_id(in.Rest());
        if (!order_.config.debuginfod || build_id.empty()) return Send(-1);
        const UniqueFd file =
            binary::DownloadFromDebuginfod(build_id, artifact, [this] { return !MayGoOn(); });
        TRY(MayGoOn());  // To answer "none" would store short callchains.
        return Send(file.get());
      }
      // Landlock keeps the worker out of other processes' /proc entries. To what it is given from
      // there, its own rights apply.
      case MessageType::kProcessRoot:
        return SendProcessRoot(in.U32());
      case MessageType::kLiveFiles:
        return SendLiveFiles(in);
      case MessageType::kInput:
        return SendInput(in);
      case MessageType::kSum: {
        const uint32_t sum = in.U32();
        const auto& serve = assignment_.serve_sum;
        return Send(serve ? serve(sum, query::SumAction{in.U8()}) : -1);
      }
      default:
        Relay(LogLevel::kError, AsText(message));
        return {};
    }
  }

  void Relay(LogLevel level, std::string_view text) {
    while (!text.empty() && lines_ < kMaxRelayedLines) {
      const std::string_view line = TakeUntil('\n', text);
      if (line.empty()) continue;
      if (level != LogLevel::kDebug) ++lines_;
      Log(level, "{}: {}", assignment_.name, PrintableLine(line));
    }
  }

  WorkerProcess& worker_;
  const WorkOrder& order_;
  const Assignment& assignment_;
  const std::chrono::seconds timeout_;
  const Clock::time_point start_ = Clock::now();
  int lines_ = 0;
  std::optional<CpuReading> last_reading_;
  const std::shared_ptr<binary::LiveMappings> live_ =
      std::make_shared<binary::LiveMappings>(owner());
};

}  // namespace

Result<WorkerProcess> WorkerRunner::TakeWorker() {
  static std::once_flag checked;
  std::call_once(checked, [] {
    if (LandlockAbi() > 0) return;
    Log(LogLevel::kWarning,
        "this kernel has no Landlock: conversions are confined by seccomp alone");
  });
  if (const std::lock_guard lock(spare_mutex_); spare_worker_) {
    WorkerProcess worker = *std::move(spare_worker_);
    spare_worker_.reset();
    return worker;
  }
  return WorkerProcess::Spawn(config_.worker_program);
}

Result<Supervised> WorkerRunner::Supervise(Verb verb, const Task& task) {
  WorkOrder order{.confinement = {.owner = LookUpOwner(task.owner),
                                  .parent = getpid(),
                                  .memory_bytes = config_.memory_bytes,
                                  .background = task.background},
                  .config = config_,
                  .wants_checksum = task.wants_checksum,
                  .verb = std::move(verb)};
  if (task.stored != nullptr) order.stored = index::UnwindingRef::To(*task.stored);
  Supervised done{.worker = TRY(TakeWorker())};
  const UniqueFd reply_file = TRY(CreateMemoryFile());
  Supervisor supervisor(done.worker, order, task.assignment,
                        std::chrono::seconds(task.may_take_for_ever ? 0 : config_.timeout_seconds));
  TRY(supervisor.SendFiles(reply_file.get()));
  done.checksum = TRY(supervisor.ServeUntilDone());

  Result<WorkReply> reply =
      SealedBytes::Map(reply_file.get(), kMaxReplyBytes).and_then([&done](SealedBytes bytes) {
        done.bytes = std::move(bytes);
        return ReadReply(done.bytes.bytes());
      });
  if (!reply) return WorkerFailure(EPROTO, "bad reply from the worker: " + reply.error().message);
  if (const std::optional<Error>& error = reply->error) {
    return error->errno_value == ENOMEM ? OutOfMemory(order.confinement) : Failure(*error);
  }
  done.reply = *std::move(reply);
  return done;
}

InputOpener InputsOf(std::vector<const perf::RecordingFiles*> inputs) {
  return [inputs = std::move(inputs)](uint32_t input, bool /*resolved*/) {
    return input < inputs.size() ? inputs[input] : nullptr;
  };
}

}  // namespace unwindfs::job
