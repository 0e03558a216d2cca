#include "fs/upkeep/watcher.h"

#include <sys/inotify.h>

#include <array>

#include "convert/base/bytes.h"
#include "convert/base/file_io.h"
#include "fs/tree/paths.h"
#include "fs/upkeep/finished.h"

namespace unwindfs::upkeep {

Watcher::Watcher(const tree::Source& source)
    : source_(source), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void Watcher::Watch(const std::string& directory) {
  const Result<UniqueFd> fd = source_.OpenDirectory(directory);
  if (!fd) return;
  constexpr uint32_t kEvents = IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE | IN_ONLYDIR;
  const int watch = inotify_add_watch(inotify_.get(), PathOfDescriptor(fd->get()).c_str(), kEvents);
  if (watch >= 0) directories_[watch] = directory;
  if (watch < 0 || IsOnSharedFilesystem(fd->get())) hears_everything_ = false;
}

void Watcher::BeginScan() {
  before_scan_ = std::exchange(directories_, {});
  hears_everything_ = true;
}

void Watcher::EndScan() {
  for (const auto& [watch, directory] : before_scan_) {
    if (!directories_.contains(watch)) inotify_rm_watch(inotify_.get(), watch);
  }
  before_scan_.clear();
}

SourceChanges Watcher::Drain() {
  SourceChanges changes;
  std::array<uint8_t, 65536> buffer{};
  const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    const auto [watch, mask, cookie, name_bytes] = Load<std::array<uint32_t, 4>>(&buffer[at]);
    at += sizeof(inotify_event);
    Classify(watch, mask, name_bytes > 0 ? reinterpret_cast<const char*>(&buffer[at]) : "",
             changes);
    at += name_bytes;
  }
  return changes;
}

void Watcher::Classify(int watch, uint32_t mask, const char* name, SourceChanges& changes) {
  if ((mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) != 0) changes.lost = true;
  const auto directory = directories_.find(watch);
  if (directory == directories_.end()) return;
  std::string path = tree::ChildPath(directory->second, name);
  if ((mask & IN_IGNORED) != 0) {
    directories_.erase(directory);
  } else if ((mask & IN_ISDIR) != 0) {
    changes.directories.push_back(std::move(path));
  } else if ((mask & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0) {
    changes.written.push_back(std::move(path));
  } else if ((mask & IN_CREATE) != 0) {
    changes.linked.push_back(std::move(path));
  }
}

}  // namespace unwindfs::upkeep
