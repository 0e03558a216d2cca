#include "index/failures.h"

#include <algorithm>

#include "index/database.h"

namespace unwindfs::index {
namespace {

constexpr size_t kMaxShownFailures = 64;

}  // namespace

void Failures::Remember(const RecordingId& id, const std::string& path, const std::string& key,
                        const Error& error) {
  if (error.kind == ErrorKind::kBadInput && StoreBadInput(id, path, key, error.message)) return;
  const int cause = error.errno_value;
  const bool is_costly = cause == ETIME || cause == ENOMEM || cause == EPROTO;
  Hold(id, key, error, Clock::now() + std::chrono::seconds(is_costly ? 600 : 5));
}

void Failures::Hold(const RecordingId& id, const std::string& key, Error error,
                    Clock::time_point until) {
  const std::lock_guard lock(mutex_);
  DropExpired();
  Entry& entry = entries_[{id, key}];
  entry.error = std::move(error);
  entry.held_until = until;
}

Result<> Failures::StoreBadInput(const RecordingId& id, const std::string& path,
                                 const std::string& key, const std::string& message) {
  return database_.Write([&](Connection& db) {
    db.Run("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?)", id.device, id.inode, key,
           id.size, id.ctime_ns, path, message);
  });
}

bool Failures::Show(const std::string& key, ShownFailure failure) {
  const std::lock_guard lock(mutex_);
  std::vector<Entry*> shown;
  for (auto& [job, entry] : entries_) {
    if (!entry.shown) continue;
    if (job.first == failure.id && entry.shown->message == failure.message) return false;
    shown.push_back(&entry);
  }
  if (shown.size() >= kMaxShownFailures) {
    std::ranges::min(shown, {}, &Entry::shown_number)->shown.reset();
  }
  Entry& entry = entries_[{failure.id, key}];
  entry.shown = std::move(failure);
  entry.shown_number = ++shown_count_;
  DropExpired();
  return true;
}

void Failures::Unshow(const std::string& label) {
  const std::lock_guard lock(mutex_);
  for (auto& [job, entry] : entries_) {
    if (entry.shown && entry.shown->label == label) entry.shown.reset();
  }
  DropExpired();
}

std::vector<ShownFailure> Failures::Shown() const {
  const std::lock_guard lock(mutex_);
  std::map<uint64_t, const ShownFailure*> by_age;
  for (const auto& [job, entry] : entries_) {
    if (entry.shown) by_age[entry.shown_number] = &*entry.shown;
  }
  std::vector<ShownFailure> shown;
  shown.reserve(by_age.size());
  for (const auto& [number, failure] : by_age) shown.push_back(*failure);
  return shown;
}

std::optional<Error> Failures::Find(Connection& db, const RecordingId& id,
                                    const std::string& key) const {
  Rows stored = db.Query(
      "SELECT message FROM failures"
      " WHERE device = ? AND inode = ? AND key = ? AND size = ? AND ctime_ns = ?",
      id.device, id.inode, key, id.size, id.ctime_ns);
  if (stored.Next()) return Error{.message = stored.Text(0)};
  const std::lock_guard lock(mutex_);
  const auto held = entries_.find({id, key});
  if (held == entries_.end() || held->second.held_until <= Clock::now()) return std::nullopt;
  return held->second.error;
}

void Failures::Clear(Connection& db, const RecordingId& id, const std::string& key) {
  db.Run("DELETE FROM failures WHERE device = ? AND inode = ? AND (key = ? OR ctime_ns != ?)",
         id.device, id.inode, key, id.ctime_ns);
  const std::lock_guard lock(mutex_);
  entries_.erase({id, key});
}

void Failures::DropExpired() {
  std::erase_if(entries_, [now = Clock::now()](const auto& item) {
    return !item.second.shown && item.second.held_until <= now;
  });
}

}  // namespace unwindfs::index
