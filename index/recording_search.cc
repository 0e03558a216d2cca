#include "index/recording_search.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <memory>

#include "convert/base/text.h"
#include "index/fingerprint.h"

namespace unwindfs::index {
namespace {

bool IsAbsence(int errno_value) { return errno_value == ENOENT || errno_value == ENOTDIR; }

// A filesystem that has been unmounted leaves a directory of another device.
bool IsFilesystemThere(const IndexedRecording& recording) {
  const uint64_t stamp = RecordingRoot::StampAt(recording.place.root);
  if (stamp == 0 || stamp != recording.root_stamp) return false;
  struct stat status {};
  std::string path = recording.place.path;
  while (path.find('/') != std::string::npos) {
    path.resize(path.rfind('/'));
    if (stat((path + "/").c_str(), &status) == 0) return status.st_dev == recording.id.device;
    if (!IsAbsence(errno)) break;
  }
  return false;
}

// A recording from version 1 has no fingerprint, and any file of its size may be a copy.
bool MayBeACopy(const IndexedRecording& recording, const std::string& path) {
  if (!recording.fingerprint) return true;
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
  const Result<perf::RecordingFiles> files = perf::RecordingFiles::FromFd(std::move(fd), path);
  return files && FingerprintOf(*files, recording.id.size) == *recording.fingerprint;
}

bool IsFuse(const char* path) {
  struct statfs facts {};
  return statfs(path, &facts) != 0 || facts.f_type == FUSE_SUPER_MAGIC;
}

}  // namespace

RecordingSearch::RecordingSearch(const std::vector<IndexedRecording>& recordings,
                                 const std::string& extra_root) {
  if (!extra_root.empty()) roots_.insert(extra_root);
  for (const IndexedRecording& recording : recordings) {
    roots_.insert(recording.place.root);
    known_.emplace(recording.id.device, recording.id.inode);
    current_.insert(recording.id);
    sizes_.emplace(recording.id.owner, recording.id.size);
  }
}

Whereabouts RecordingSearch::Locate(const IndexedRecording& recording, bool may_walk) {
  if (const std::optional<RecordingId> there = RecordingId::At(recording.place.path)) {
    const bool same_number = there->inode == recording.id.inode;
    if (same_number && there->device == recording.id.device) return {Presence::kPresent};
    // Restored from a copy, or on a renumbered device. Its next conversion will tell. That some
    // row has its inode tells nothing: a copy often gets the one that its neighbour gave up.
    const bool may_be_same = same_number || there->size == recording.id.size;
    if (may_be_same && !current_.contains(*there)) return {Presence::kPresent};
  } else if (!IsAbsence(errno)) {
    return {Presence::kUnreachable};
  }
  if (!may_walk)
    return {IsFilesystemThere(recording) ? Presence::kMissing : Presence::kUnreachable};
  if (!std::exchange(walked_, true)) {
    for (const std::string& root : roots_) Walk(root);
  }
  if (const auto found = found_.find({recording.id.device, recording.id.inode});
      found != found_.end() && found->second.size <= recording.id.size) {
    // A file of another size has been given the inode, unless it is part of a directory.
    const RecordingPlace& place = found->second.place;
    if (found->second.size == recording.id.size) return {Presence::kMoved, place};
    if (place.path.ends_with("/data")) {
      return {Presence::kMoved, {place.path.substr(0, place.path.size() - 5), place.root}};
    }
  }
  for (auto [at, end] = unindexed_.equal_range({recording.id.owner, recording.id.size}); at != end;
       ++at) {
    const auto& [place, device] = at->second;
    if (MayBeACopy(recording, place.path)) return {Presence::kMoved, place, device};
  }
  const auto holds_it = [&recording](const std::string& root) {
    return IsWithin(recording.place.path, root);
  };
  const bool is_sure = std::ranges::none_of(incomplete_, holds_it) && IsFilesystemThere(recording);
  return {is_sure ? Presence::kMissing : Presence::kUnreachable};
}

void RecordingSearch::NoteIfUnindexed(const RecordingId& id, const char* path,
                                      const std::string& root) {
  if (!sizes_.contains({id.owner, id.size}) || current_.contains(id)) return;
  unindexed_.insert({{id.owner, id.size}, {{path, root}, id.device}});
}

// It enters only FUSE mounts that hold recordings, which keeps it out of one of unwindfs.
void RecordingSearch::Walk(std::string root) {
  const std::array<char*, 2> paths = {root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(
      fts_open(paths.data(), FTS_PHYSICAL | FTS_NOCHDIR | FTS_COMFOLLOW, nullptr), fts_close);
  std::set<uint64_t> devices;
  for (const auto& [device, number] : known_) devices.insert(device);
  while (FTSENT* entry = walk ? fts_read(walk.get()) : nullptr) {
    const struct stat& status = *entry->fts_statp;
    if (entry->fts_info == FTS_D && entry->fts_level > 0) {
      if (!devices.contains(status.st_dev) && IsFuse(entry->fts_path)) {
        fts_set(walk.get(), entry, FTS_SKIP);
      } else if (const std::optional<RecordingId> id = RecordingId::At(entry->fts_path)) {
        NoteIfUnindexed(*id, entry->fts_path, root);
      }
    } else if (entry->fts_info == FTS_F) {
      NoteIfUnindexed(RecordingId::FromStat(status), entry->fts_path, root);
      if (!known_.contains({status.st_dev, status.st_ino})) continue;
      found_.insert({{status.st_dev, status.st_ino},
                     {{entry->fts_path, root}, static_cast<uint64_t>(status.st_size)}});
    } else if (entry->fts_errno != 0 && !IsAbsence(entry->fts_errno) &&
               (entry->fts_errno != EACCES || entry->fts_level == 0)) {
      incomplete_.insert(root);  // Not for the likes of lost+found, which is never readable.
    }
  }
  if (!walk || errno != 0) incomplete_.insert(root);
}

}  // namespace unwindfs::index
