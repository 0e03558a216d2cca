#include "fs/upkeep/backlog.h"

#include <algorithm>
#include <utility>

namespace unwindfs::upkeep {
namespace {

using std::chrono::seconds;

// Java writes its map when it is asked to, which is usually just after the recording.
constexpr seconds kLateNamesTime = std::chrono::minutes(15);

// Either way from now, since the recording may be from a machine whose clock is ahead.
seconds AgeOf(const tree::SourceEntry& entry) {
  return std::chrono::abs(seconds(time(nullptr) - entry.status.st_mtim.tv_sec));
}

tree::ViewRequest RequestOf(const tree::SourceEntry& entry, const tree::ViewFile& file) {
  return {entry.path, *entry.recording, &file};
}

}  // namespace

Backlog::Backlog(const Config& config, tree::Views& views, std::shared_ptr<Archiver> archiver,
                 std::shared_ptr<Inbox> inbox, std::function<void(const std::string&)> on_changed)
    : config_(config),
      views_(views),
      archiver_(std::move(archiver)),
      inbox_(std::move(inbox)),
      on_changed_(std::move(on_changed)) {}

bool Backlog::NeedsWork(const tree::SourceEntry& entry) {
  const index::ArtifactState state = views_.Peek(RequestOf(entry, tree::MainView()));
  if (state.failure || (!state.samples && !config_.eager)) return false;
  if (config_.eager && (!state.size || LacksLookups(entry))) return true;
  return (!next_look_for_names_.contains(entry.path) && AwaitsNames(entry)) ||
         (archiver_ && archiver_->NeedsWork(entry));
}

// As after a view with only a part of each chain. A look that has failed is left to `warm`.
bool Backlog::LacksLookups(const tree::SourceEntry& entry) {
  const tree::ViewRequest request = RequestOf(entry, tree::WarmFile());
  return config_.view.names != sanitize::NamesMode::kOff && !views_.Peek(request).names_resolved &&
         !views_.FailureOf(request);
}

bool Backlog::AwaitsNames(const tree::SourceEntry& entry) {
  return config_.eager && config_.view.names != sanitize::NamesMode::kOff &&
         AgeOf(entry) < kLateNamesTime &&
         views_.Peek(RequestOf(entry, tree::MainView())).lacks_jit_names;
}

std::vector<std::string> Backlog::TakeDueForNames() {
  std::vector<std::string> due;
  std::erase_if(next_look_for_names_, [&due, now = Clock::now()](const auto& item) {
    if (item.second <= now) due.push_back(item.first);
    return item.second <= now;
  });
  return due;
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
    MakeView(entry);
  }
}

void Backlog::Leave(const std::string& path) {
  active_.erase(path);
  StartWaiting();
}

tree::Scheduler::Done Backlog::Then(const tree::SourceEntry& entry,
                                    std::function<void(const tree::Outcome&)> next) {
  auto resume = [this, entry, next = std::move(next)](const tree::Outcome& content) {
    if (!content || (*content)->id == *entry.recording) return next(content);
    on_changed_(entry.path);
    Leave(entry.path);
  };
  return [inbox = inbox_, resume = std::move(resume)](const tree::Outcome& content) {
    inbox->Post([resume, content] { resume(content); });
  };
}

// Each job reports its own failure.
void Backlog::MakeView(const tree::SourceEntry& entry) {
  const tree::ViewRequest request = RequestOf(entry, tree::MainView());
  const bool is_new = !views_.Peek(request).cached;
  views_.Obtain(request, tree::Urgency::kBackground,
                Then(entry, [this, entry, is_new](const tree::Outcome& view) {
                  if (!view) return Leave(entry.path);
                  LookUpNames(entry, *view, is_new);
                }));
}

// It holds the view, which is then not evicted between the steps.
void Backlog::LookUpNames(const tree::SourceEntry& entry, const ContentPtr& view, bool is_new) {
  const auto next = [this, entry, view] {
    if (AwaitsNames(entry)) {
      next_look_for_names_[entry.path] =
          Clock::now() + std::clamp(AgeOf(entry) / 4, seconds(2), seconds(60));
    }
    ArchiveProfile(entry, view);
  };
  if (!LacksLookups(entry) && (is_new || !AwaitsNames(entry))) return next();
  views_.Obtain(RequestOf(entry, tree::WarmFile()), tree::Urgency::kBackground,
                Then(entry, [next](const tree::Outcome&) { next(); }));
}

void Backlog::ArchiveProfile(const tree::SourceEntry& entry, const ContentPtr& view) {
  if (!archiver_ || !archiver_->NeedsWork(entry)) return Leave(entry.path);
  const auto is_unchanged = std::make_shared<bool>(true);
  views_.RunInBackground(
      RequestOf(entry, ArchiveStep()),
      [archiver = archiver_, entry, view, is_unchanged](const tree::JobContext& context) {
        *is_unchanged = archiver->Keep(entry, context);
        return tree::Outcome(view);
      },
      Then(entry, [this, entry, is_unchanged](const tree::Outcome&) {
        if (!*is_unchanged) on_changed_(entry.path);
        Leave(entry.path);
      }));
}

}  // namespace unwindfs::upkeep
