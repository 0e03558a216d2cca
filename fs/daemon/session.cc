#include "fs/daemon/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "fs/daemon/preflight.h"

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

}  // namespace

void HoldStopSignals() { MaskStopSignals(SIG_BLOCK); }

Result<Session> Session::Mount(const Config& config, Filesystem& filesystem) {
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

Result<> Session::Serve() {
  const std::unique_ptr<fuse_loop_config, void (*)(fuse_loop_config*)> loop(fuse_loop_cfg_create(),
                                                                            fuse_loop_cfg_destroy);
  // No handler waits for a conversion, so these have only the disk to wait for.
  fuse_loop_cfg_set_max_threads(loop.get(), 16);
  MaskStopSignals(SIG_UNBLOCK);
  const int status = fuse_session_loop_mt(handle_.get(), loop.get());  // Or a signal's number.
  MaskStopSignals(SIG_BLOCK);
  if (status < 0) return FailWith(-status, "cannot serve the mount");
  return {};
}

std::function<void()> Session::Unmounter() const {
  return [weak = std::weak_ptr(handle_)] {
    if (const Handle handle = weak.lock()) fuse_session_unmount(handle.get());
  };
}

}  // namespace unwindfs::daemon
