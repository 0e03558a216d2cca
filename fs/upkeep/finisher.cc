#include "fs/upkeep/finisher.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "convert/base/log.h"
#include "fs/tree/paths.h"
#include "fs/upkeep/finished.h"
#include "fs/upkeep/periodic.h"

namespace unwindfs::upkeep {
namespace {

// Steps that have no file in the mount. `status` shows their names.
constexpr tree::ViewFile kNamesStep{.name = "(names)", .kind = job::ArtifactKind::kNames};
constexpr tree::ViewFile kArchiveStep{.name = "(archive)",
                                      .kind = job::ArtifactKind::kSymbolsArchive};

}  // namespace

Finisher::Finisher(const Config& config, const tree::Source& source, tree::Views& views)
    : config_(config),
      source_(source),
      views_(views),
      archive_(config),
      wake_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      watcher_(source),
      steps_(std::max(config.jobs, 2U) - 1),
      thread_([this] { Run(); }) {}

Finisher::~Finisher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  eventfd_write(wake_.get(), 1);
  thread_.join();
  steps_.Stop();
}

void Finisher::Offer(const std::string& path, bool was_closed) {
  const std::lock_guard lock(mutex_);
  offered_[path] |= was_closed;
  eventfd_write(wake_.get(), 1);
}

void Finisher::Run() {
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (stopping_) return;
      for (const auto& [path, was_closed] : offered_) unfinished_[path] |= was_closed;
      offered_.clear();
    }
    Hear(watcher_.Drain());
    if (SourceWasReplaced() || Clock::now() >= next_rescan_) Rescan();
    std::erase_if(unfinished_, [&](const auto& item) { return Settle(item.first, item.second); });

    // inotify reports a close just before the writer stops counting as one, and reports nothing
    // when a recording has merely been quiet for long enough.
    std::array<pollfd, 2> inputs = {{{wake_.get(), POLLIN}, {watcher_.fd(), POLLIN}}};
    poll(inputs.data(), inputs.size(), unfinished_.empty() ? 1000 : 200);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
  }
}

bool Finisher::SourceWasReplaced() {
  const struct stat status = source_.Inspect("").value_or(tree::SourceEntry{}).status;
  const std::pair now(status.st_dev, status.st_ino);
  return std::exchange(root_, now) != now;
}

// Where inotify hears everything this only tries again what has failed, such as a full disk.
void Finisher::Rescan() {
  const bool heard_everything = watcher_.hears_everything();
  const Duration cpu_before = ThreadCpuTime();
  watcher_.BeginScan();
  Scan("");
  watcher_.EndScan();
  const Duration cost = ThreadCpuTime() - cpu_before;
  next_rescan_ = Clock::now() + (watcher_.hears_everything()
                                     ? std::max<Duration>(std::chrono::minutes(1), 300 * cost)
                                     : std::max<Duration>(std::chrono::seconds(2), 30 * cost));
  if (heard_everything && !watcher_.hears_everything()) {
    Log(LogLevel::kInfo, "inotify cannot watch all of {}, so it is scanned for new recordings",
        source_.root());
  }
}

void Finisher::Scan(const std::string& top) {
  const auto watch = [&](const std::string& directory) {
    watcher_.Watch(directory);
    return true;
  };
  source_.Walk(top, watch, [&](const tree::SourceListing& listing) {
    for (const tree::SourceEntry& entry : listing.entries) {
      if (entry.recording && NeedsWork(entry, false)) unfinished_.try_emplace(entry.path);
    }
  });
}

void Finisher::Hear(const SourceChanges& changes) {
  const bool heard_everything = watcher_.hears_everything();
  for (const std::string& directory : changes.directories) {
    const Result<tree::SourceEntry> entry = source_.Inspect(directory);
    if (!entry) continue;
    if (!entry->recording) Scan(directory);
    unfinished_.try_emplace(directory);
  }
  for (const std::string& path : changes.linked) unfinished_.try_emplace(path);
  for (const std::string& path : changes.written) {
    unfinished_[path] = true;
    // The directory may be a recording, which is not finished just because one of its files is.
    unfinished_.try_emplace(std::string(tree::ParentPath(path)));
  }
  if (changes.lost || heard_everything != watcher_.hears_everything()) next_rescan_ = {};
}

// True when there is no more reason to look at the path.
bool Finisher::Settle(const std::string& path, bool was_closed) {
  const Result<tree::SourceEntry> entry = source_.Inspect(path);
  if (!entry || !entry->recording || !NeedsWork(*entry, was_closed)) return true;
  const Result<tree::SourceEntry> parent = source_.Inspect(tree::ParentPath(path));
  if (!parent || parent->recording) return true;
  const Result<perf::RecordingFiles> files = source_.OpenRecording(path);
  if (!files) return true;
  if (!IsFinished(*files, *entry->recording, was_closed)) return false;
  const auto work = [this, recording = *entry](const tree::JobContext&) -> tree::Outcome {
    TRY(Finish(recording));
    return nullptr;
  };
  // Each step has reported its own failure.
  steps_.Submit({.path = path, .id = *entry->recording}, tree::Urgency::kBackground, work,
                [](const tree::Outcome&) {});
  return true;
}

bool Finisher::NeedsWork(const tree::SourceEntry& entry, bool was_closed) {
  const index::ArtifactState state = views_.Peek({entry.path, *entry.recording, &tree::MainView()});
  if (state.failure || (!state.size && !config_.eager)) return false;
  if (config_.eager && !(state.size && state.names_resolved)) return true;
  return !config_.archive_dir.empty() && (was_closed || !archive_.Has(entry));
}

Result<> Finisher::Finish(const tree::SourceEntry& entry) {
  const index::RecordingId& id = *entry.recording;
  // A step fails too if the recording has changed, since it may no longer be finished.
  const auto step = [&](const tree::ViewFile& file) -> tree::Outcome {
    tree::Outcome content = views_.Await({entry.path, id, &file}, tree::Urgency::kBackground);
    if (!content || (*content)->id == id) return content;
    Offer(entry.path);
    return Fail("{} has changed", entry.path);
  };
  const std::shared_ptr<const tree::Content> view = TRY(step(tree::MainView()));
  if (config_.eager) TRY(step(kNamesStep));
  if (config_.archive_dir.empty()) return {};

  const std::shared_ptr<const tree::Content> symbols = TRY(step(kArchiveStep));
  const tree::ViewRequest request{entry.path, id, &kArchiveStep};
  Result<> stored = archive_.Store(entry, view->file, symbols->file);
  if (stored) {
    views_.NoteSuccess(request);
    Log(LogLevel::kInfo, "{}: archived", entry.path);
  } else {
    const std::string context = fmt::format("{}: cannot archive", entry.path);
    views_.NoteFailure(request, InContext(context, stored.error()).value());
  }
  return stored;
}

}  // namespace unwindfs::upkeep
