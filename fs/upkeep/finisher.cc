#include "fs/upkeep/finisher.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "fs/tree/paths.h"
#include "fs/tree/status.h"
#include "fs/upkeep/finished.h"
#include "fs/upkeep/periodic.h"
#include "index/cache_files.h"

namespace unwindfs::upkeep {

Finisher::Finisher(const Config& config, const tree::Source& source, tree::Views& views)
    : source_(source),
      archiver_(config.archive_dir.empty() ? nullptr
                                           : std::make_shared<Archiver>(config, source, views)),
      watcher_(source),
      backlog_(config, views, archiver_, inbox_, [this](const std::string& path) { Check(path); }),
      thread_([this] { Run(); }) {}

Finisher::~Finisher() {
  inbox_->Post([this] { stopping_ = true; });
  thread_.join();
}

void Finisher::Check(const std::string& path) {
  inbox_->Post([this, path] { unfinished_.try_emplace(path); });
}

void Finisher::NoteRead(const tree::ViewRequest& request, const tree::JobContext& context) {
  if (archiver_ && request.file == &tree::WarmFile()) {
    const Result<tree::SourceEntry> entry = source_.Inspect(request.path);
    if (entry && entry->recording && archiver_->NeedsWork(*entry) &&
        HasFinished(*entry, false) == true) {
      archiver_->Keep(*entry, context);
    }
  }
  Check(request.path);
}

std::optional<std::string> Finisher::ArchiveState(const std::string& path) const {
  if (!archiver_) return std::nullopt;
  const Result<tree::SourceEntry> entry = source_.Inspect(path);
  if (!entry && entry.error().errno_value == ENOENT) return std::nullopt;
  if (!entry || !entry->recording) return path + ": cannot be examined";
  const Result<> archived = archiver_->CheckArchived(*entry);
  if (archived) return std::string(tree::kStateArchived);
  if (HasFinished(*entry, false) == false) return std::string(tree::kStateUnfinished);
  return archived.error().message;
}

void Finisher::Run() {
  for (; !stopping_; inbox_->RunPosted()) {
    NoteChanges(watcher_.Drain());
    if (SourceWasReplaced() || Clock::now() >= next_rescan_) Rescan();
    NoteLateNames();
    std::erase_if(unfinished_,
                  [&](const auto& item) { return QueueIfFinished(item.first, item.second); });

    // inotify reports a close just before the writer stops counting as one, and reports nothing
    // when a recording has merely been quiet for long enough.
    std::array<pollfd, 2> inputs = {{{inbox_->fd(), POLLIN}, {watcher_.fd(), POLLIN}}};
    poll(inputs.data(), inputs.size(), unfinished_.empty() ? 1000 : 200);
  }
}

void Finisher::NoteLateNames() {
  for (const std::string& path : backlog_.TakeDueForNames()) unfinished_.try_emplace(path);
  if (!archiver_) return;
  // Another process may have found them. It notes the time a little before it commits.
  constexpr int64_t kCommitNs = 1'000'000'000;
  const int64_t since_ns = std::exchange(names_checked_ns_, WallClockNs()) - kCommitNs;
  for (const std::string& path : archiver_->GainedNames(since_ns)) unfinished_.try_emplace(path);
}

bool Finisher::SourceWasReplaced() {
  const struct stat status = source_.Inspect("").value_or(tree::SourceEntry{}).status;
  const std::pair now(status.st_dev, status.st_ino);
  return std::exchange(root_, now) != now;
}

// Where inotify hears everything, a rescan only tries again what has failed, such as a full disk.
void Finisher::Rescan() {
  const bool heard_everything = watcher_.hears_everything();
  const Duration cpu_before = ThreadCpuTime();
  if (archiver_) archiver_->CheckPolicy();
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
  const auto watch = [this](const std::string& directory) { watcher_.Watch(directory); };
  source_.Walk(top, watch, [&](const tree::SourceListing& listing) {
    for (const tree::SourceEntry& entry : listing.entries) {
      if (entry.recording && backlog_.NeedsWork(entry)) unfinished_.try_emplace(entry.path);
    }
  });
}

void Finisher::NoteChanges(const SourceChanges& changes) {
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

// False if the recording is still being written, and must be looked at again.
bool Finisher::QueueIfFinished(const std::string& path, bool was_closed) {
  const Result<tree::SourceEntry> entry = source_.Inspect(path);
  if (!entry || !entry->recording || !backlog_.NeedsWork(*entry)) return true;
  const std::optional<bool> has_finished = HasFinished(*entry, was_closed);
  if (has_finished == true) backlog_.Add(*entry);
  return has_finished != false;
}

std::optional<bool> Finisher::HasFinished(const tree::SourceEntry& entry, bool was_closed) const {
  const Result<tree::SourceEntry> parent = source_.Inspect(tree::ParentPath(entry.path));
  if (!parent || parent->recording) return std::nullopt;
  const Result<perf::RecordingFiles> files = source_.OpenRecording(entry.path);
  if (!files) return std::nullopt;
  return IsFinished(*files, *entry.recording, was_closed);
}

}  // namespace unwindfs::upkeep
