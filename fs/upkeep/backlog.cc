#include "fs/upkeep/backlog.h"

#include <algorithm>
#include <utility>

#include "convert/base/log.h"

namespace unwindfs::upkeep {
namespace {

// Steps that have no file in the mount. `status` shows their names.
constexpr tree::ViewFile kNamesStep{.name = "(names)", .format = exports::kNames};
constexpr tree::ViewFile kArchiveStep{.name = "(archive)", .format = exports::kBundle};

}  // namespace

Backlog::Backlog(const Config& config, tree::Views& views, std::shared_ptr<Inbox> inbox,
                 std::function<void(const std::string&)> on_changed)
    : config_(config),
      views_(views),
      archive_(config),
      inbox_(std::move(inbox)),
      on_changed_(std::move(on_changed)) {}

bool Backlog::NeedsWork(const tree::SourceEntry& entry, bool was_closed) {
  const index::ArtifactState state = views_.Peek({entry.path, *entry.recording, &tree::MainView()});
  if (state.failure || (!state.size && !config_.eager)) return false;
  if (config_.eager && !(state.size && state.names_resolved)) return true;
  return !config_.archive_dir.empty() && (was_closed || !archive_.Has(entry));
}

void Backlog::Add(const tree::SourceEntry& entry) {
  const auto active = active_.find(entry.path);
  if (active != active_.end() && active->second == *entry.recording) return;
  if (waiting_.insert_or_assign(entry.path, entry).second) order_.push_back(entry.path);
  StartWaiting();
}

void Backlog::StartWaiting() {
  size_ = waiting_.size() + active_.size();
  while (active_.size() < std::max(config_.jobs, 2U) - 1) {
    const auto next = std::ranges::find_if(
        order_, [this](const std::string& path) { return !active_.contains(path); });
    if (next == order_.end()) return;
    const tree::SourceEntry entry = std::move(waiting_.extract(*next).mapped());
    order_.erase(next);
    active_[entry.path] = *entry.recording;
    Start(entry);
  }
}

void Backlog::Leave(const std::string& path) {
  active_.erase(path);
  StartWaiting();
}

void Backlog::Step(const tree::SourceEntry& entry, const tree::ViewFile& file,
                   std::function<void(const ContentPtr&)> next) {
  auto resume = [this, entry, next = std::move(next)](const tree::Outcome& content) {
    if (content && (*content)->id == *entry.recording) return next(*content);
    if (content) on_changed_(entry.path);
    Leave(entry.path);
  };
  views_.Obtain({entry.path, *entry.recording, &file}, tree::Urgency::kBackground,
                [inbox = inbox_, resume = std::move(resume)](const tree::Outcome& content) {
                  inbox->Post([resume, content] { resume(content); });
                });
}

void Backlog::Start(const tree::SourceEntry& entry) {
  Step(entry, tree::MainView(), [this, entry](const ContentPtr& view) {
    if (!config_.eager) return ArchiveView(entry, view);
    Step(entry, kNamesStep, [this, entry, view](const ContentPtr&) { ArchiveView(entry, view); });
  });
}

void Backlog::ArchiveView(const tree::SourceEntry& entry, const ContentPtr& view) {
  if (config_.archive_dir.empty()) return Leave(entry.path);
  Step(entry, kArchiveStep, [this, entry, view](const ContentPtr& symbols) {
    const tree::ViewRequest request{entry.path, *entry.recording, &kArchiveStep};
    if (const Result<> stored = archive_.Store(entry, view->file, symbols->file)) {
      views_.NoteSuccess(request);
      Log(LogLevel::kInfo, "{}: archived", entry.path);
    } else {
      const std::string context = fmt::format("{}: cannot archive", entry.path);
      views_.NoteFailure(request, InContext(context, stored.error()).value());
    }
    Leave(entry.path);
  });
}

}  // namespace unwindfs::upkeep
