// Puts the daemon together, runs it, and takes it apart in the right order.
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <malloc.h>
#include <spdlog/sinks/syslog_sink.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/daemon/commands.h"
#include "fs/daemon/fuse_operations.h"
#include "fs/daemon/mount_table.h"
#include "fs/daemon/preflight.h"
#include "fs/service/notify.h"
#include "fs/upkeep/finisher.h"
#include "fs/upkeep/janitor.h"
#include "fs/upkeep/periodic.h"

namespace unwindfs::daemon {
namespace {

void MaskStopSignals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

std::string LibfuseOptions(const Config& config) {
  std::string options = "subtype=unwindfs";
  const auto add = [&](std::string_view option) {
    options += ',';
    for (const char c : option) {
      if (c == ',' || c == '\\') options += '\\';
      options += c;
    }
  };
  // `mount -a` knows by the source that a line of fstab is mounted already.
  add("fsname=" + config.source);
  for (const std::string& option : config.fuse_options) {
    if (option != "auto_unmount" || !IsPremounted(config.mountpoint)) add(option);
  }
  if (config.allow_other) add("allow_other");
  return options + ",ro,nosuid,nodev,noexec";
}

void EndSession(fuse_session* session) {
  fuse_session_unmount(session);
  fuse_remove_signal_handlers(session);
  fuse_session_destroy(session);
}

// A libfuse session and its mount. The main thread owns it.
class Session {
 public:
  // Unmounts when it is destroyed. Every request must have been answered by then.
  static Result<Session> Mount(const Config& config, Filesystem& filesystem) {
    std::string program = "unwindfs";
    std::string options = "-o" + LibfuseOptions(config);
    std::array<char*, 3> words = {program.data(), options.data(), nullptr};
    fuse_args args{.argc = 2, .argv = words.data()};
    fuse_session* session =
        fuse_session_new(&args, &FuseOperations(), sizeof(fuse_lowlevel_ops), &filesystem);
    fuse_opt_free_args(&args);
    if (session == nullptr)
      return Fail("libfuse refuses the mount options; see `unwindfs help mount`");
    fuse_set_signal_handlers(session);
    Handle handle(session, EndSession);
    if (fuse_session_mount(session, config.mountpoint.c_str()) != 0) {
      return ExplainMountFailure(config);
    }
    // A worker that held /dev/fuse would keep readers hanging after the daemon's death. Neither a
    // helper's descriptor nor the socket of auto_unmount comes marked.
    fcntl(fuse_session_fd(session), F_SETFD, FD_CLOEXEC);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    return Session(std::move(handle));
  }

  // Until it is unmounted, or one of those signals comes, even if it came before.
  Result<> Serve() {
    const std::unique_ptr<fuse_loop_config, void (*)(fuse_loop_config*)> loop(
        fuse_loop_cfg_create(), fuse_loop_cfg_destroy);
    // No handler waits for a conversion, so these have only the disk to wait for.
    fuse_loop_cfg_set_max_threads(loop.get(), 16);
    MaskStopSignals(SIG_UNBLOCK);
    const int status = fuse_session_loop_mt(handle_.get(), loop.get());  // Or a signal's number.
    MaskStopSignals(SIG_BLOCK);
    if (status < 0) return FailWith(-status, "cannot serve the mount");
    return {};
  }

  // Unmounts, from any thread, for a process that is about to end without destroying the session.
  // It does nothing once the session is gone.
  std::function<void()> Unmounter() const {
    return [weak = std::weak_ptr(handle_)] {
      if (const Handle handle = weak.lock()) fuse_session_unmount(handle.get());
    };
  }

 private:
  using Handle = std::shared_ptr<fuse_session>;
  explicit Session(Handle handle) : handle_(std::move(handle)) {}

  Handle handle_;
};

// The function that a daemon calls once it serves. No other thread may log during the call.
using OnReady = std::function<void()>;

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

// Forks, and runs `serve` in the child, which exits when that returns. Returns once `serve` has
// called its argument, or else with its error. Until then the child logs to stderr; afterwards it
// logs to syslog.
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

// Left alone, glibc raises its thresholds to the largest block freed so far, and each thread's
// arena then keeps room for the largest listing or set of callchains that it has ever held.
void ReturnLargeBlocksWhenFreed() { mallopt(M_MMAP_THRESHOLD, 128 << 10); }

upkeep::Duration ShedMemory(tree::ViewTree& tree) {
  constexpr upkeep::Duration kInterval = std::chrono::minutes(10);
  tree.DropDeletedNodes(kInterval);
  malloc_trim(0);
  return kInterval;
}

// Warns at the start, while the user is still looking at the terminal.
void WarnOfUnreadableFiles(const tree::Source& source) {
  if (geteuid() == 0) return;
  const Result<tree::SourceListing> top = source.List("");
  if (!top || top->unreadable.empty()) return;
  const size_t others = top->unreadable.size() - 1;
  Log(LogLevel::kWarning, "{}{}", tree::UnreadableWarning(top->unreadable.front()),
      others > 0 ? fmt::format(" (and {} more)", others) : "");
}

// Making the summary takes the daemon's main locks, so a deadlock silences the watchdog.
upkeep::Duration ReportToSystemd(const tree::StatusBoard& status, tree::ViewTree& tree) {
  tree.Tick();
  service::Notify(fmt::format("WATCHDOG=1\nSTATUS={}", status.Summary()));
  constexpr upkeep::Duration kUsual = std::chrono::seconds(2);
  const std::optional<std::chrono::microseconds> timeout = service::WatchdogTimeout();
  return timeout ? std::min<upkeep::Duration>(kUsual, *timeout / 3) : kUsual;
}

// The daemon's threads are joined, and one of them may be waiting for a filesystem that hangs.
// Nothing is lost by leaving it: the cache and the archive survive a kill at any moment.
std::jthread ExitUnlessStoppedSoon(std::function<void()> last_act) {
  const auto leave = [act = std::move(last_act)]() -> upkeep::Duration {
    Log(LogLevel::kWarning, "stopping without the work that still waits for a filesystem");
    act();
    std::_Exit(EXIT_SUCCESS);
  };
  return upkeep::Repeat(leave, std::chrono::seconds(3));
}

Result<> ServeMount(const Config& config, const std::string& where, const OnReady& on_ready) {
  // From now on this thread and those that it starts take SIGHUP, SIGINT and SIGTERM only within
  // Session::Serve. libfuse notices them on no other thread than the one that runs its loop.
  MaskStopSignals(SIG_BLOCK);
  ReturnLargeBlocksWhenFreed();
  const std::unique_ptr<index::Cache> cache =
      TRY(index::Cache::Open(config.cache_dir, config.cache_bytes));
  if (!config.archive_dir.empty()) TRY(upkeep::Archive(config).Prepare());
  std::jthread deadline;  // It outlasts all that has a thread.
  const tree::Source source(config.source, config.cache_dir);
  WarnOfUnreadableFiles(source);

  tree::Views views(config, source, *cache);
  tree::ViewTree tree(config, views);
  std::optional<upkeep::Finisher> finisher;
  const tree::StatusBoard status(
      config, views, [&] { return finisher ? finisher->backlog() : 0; },
      [&](const std::string& path) {
        return finisher ? finisher->ArchiveState(path) : std::nullopt;
      });
  Filesystem filesystem{.tree = tree, .status = status};
  Session session = TRY(Session::Mount(config, filesystem));
  if (chdir("/") != 0) return FailErrno("cannot leave the working directory");
  on_ready();
  Log(LogLevel::kInfo, "serving {} at {}", config.source, where);

  if (!config.archive_dir.empty()) {
    views.OnConverted([&](const tree::ViewRequest& request, const tree::JobContext& context) {
      finisher->NoteRead(request, context);
    });
  }
  if (config.eager || !config.archive_dir.empty()) finisher.emplace(config, source, views);
  upkeep::Janitor janitor(config, views);
  const std::jthread saving = upkeep::Repeat([&] { return janitor.Save(); });
  const std::jthread pruning = upkeep::Repeat([&] { return janitor.Prune(); });
  const std::jthread shedding = upkeep::Repeat([&] { return ShedMemory(tree); });
  const std::jthread reporting = upkeep::Repeat([&] { return ReportToSystemd(status, tree); });

  service::Notify("READY=1");
  Result<> served = session.Serve();
  service::Notify("STOPPING=1");
  deadline = ExitUnlessStoppedSoon(session.Unmounter());
  views.Stop();  // Answers the readers who wait, while there is a session to do it with.
  return served;
}

}  // namespace

Result<> RunMount(const Config& config) {
  const Config checked = TRY(Preflight(config));
  const std::string where = MountpointForPeople(checked.mountpoint, config.source);
  if (config.foreground) return ServeMount(checked, where, [] {});
  return RunDetached([&](const OnReady& on_ready) { return ServeMount(checked, where, on_ready); });
}

}  // namespace unwindfs::daemon
