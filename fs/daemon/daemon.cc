// Puts the daemon together, runs it, and takes it apart in the right order.
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "convert/base/log.h"
#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/daemon/commands.h"
#include "fs/daemon/detach.h"
#include "fs/daemon/fuse_operations.h"
#include "fs/daemon/mount_table.h"
#include "fs/daemon/preflight.h"
#include "fs/daemon/session.h"
#include "fs/service/notify.h"
#include "fs/upkeep/finisher.h"
#include "fs/upkeep/janitor.h"
#include "fs/upkeep/periodic.h"

namespace unwindfs::daemon {
namespace {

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
  HoldStopSignals();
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
