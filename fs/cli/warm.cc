// `unwindfs warm`: stores the callchains, view and names of recordings while their binaries are
// still there. A failure is reported, and the other recordings are still done.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <thread>

#include "convert/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/terminal.h"
#include "fs/job/producer.h"
#include "fs/tree/layout.h"
#include "fs/tree/status.h"

namespace unwindfs::cli {
namespace {

struct WarmItem {
  std::string name;  // As the user would write it.
  index::RecordingPlace place;
  uint64_t size = 0;
  uint64_t done_bytes = 0;
  bool is_view = false;  // Then the place's root is its mountpoint.
};

// Of the unwindfs mount that `path` is in, if it is in one.
std::optional<std::string> MountpointAbove(std::filesystem::path path) {
  const auto is_fuse = [](const std::filesystem::path& at) {
    struct statfs status {};
    return statfs(at.c_str(), &status) == 0 && status.f_type == FUSE_SUPER_MAGIC;
  };
  for (; path.has_relative_path() && is_fuse(path); path = path.parent_path()) {
    if (getxattr(path.c_str(), std::string(tree::kStatusAttribute).c_str(), nullptr, 0) >= 0)
      return path;
  }
  return std::nullopt;
}

// Has the daemon do the work. Returns its tree::kArchiveAttribute, or "" if it archives nothing.
Result<std::string> AskMountToWarm(const WarmItem& item) {
  const auto& [path, mountpoint] = item.place;
  const std::string exports = mountpoint + "/.views" + path.substr(mountpoint.size());
  UniqueFd fd;
  for (const std::string& file : {path, fmt::format("{}/{}", exports, tree::NamesFile().name)}) {
    fd = UniqueFd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (fd) continue;
    if (errno != EIO) return FailErrno("cannot open {}", file);
    return Fail("{}: cannot be converted: see {}/report.json", item.name, exports);
  }
  std::string state(tree::kMaxAttributeBytes, '\0');
  const ssize_t size =
      fgetxattr(fd.get(), std::string(tree::kArchiveAttribute).c_str(), state.data(), state.size());
  if (size < 0 && errno != ENODATA)
    return FailErrno("cannot ask whether {} is archived", item.name);
  state.resize(std::max<ssize_t>(size, 0));
  return state;
}

Result<std::string> WarmThroughMount(const WarmItem& item) {
  const auto is_done = [](const std::string& state) {
    return state.empty() || state == tree::kStateArchived;
  };
  std::string state = TRY(AskMountToWarm(item));
  // A mount that cannot see a recording's writers takes it for finished after 2 quiet seconds.
  for (int tries = 0; state == tree::kStateUnfinished && tries < 3; ++tries) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    state = TRY(AskMountToWarm(item));
  }
  // It may have come to count as finished just after the mount passed it over.
  if (!is_done(state)) state = TRY(AskMountToWarm(item));
  if (state == tree::kStateUnfinished) state = "it is still being written";
  if (!is_done(state)) return Fail("{} is cached, but not archived: {}", item.name, state);
  return fmt::format("{}: cached {}by its mount\n", PrintableLine(item.name),
                     state.empty() ? "" : "and archived ");
}

class Warmer {
 public:
  Warmer(const Invocation& invocation, index::Cache& cache)
      : invocation_(invocation),
        producer_(invocation.config.job, &cache),
        bar_(!invocation.quiet) {}

  void AddOperand(const std::string& operand) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(operand, error);
    if (error) return Report(fmt::format("{}: {}", operand, error.message()));
    if (const std::optional<std::string> mountpoint = MountpointAbove(path)) {
      return AddViews(operand, {.path = path, .root = *mountpoint});
    }
    if (AddIfRecording(operand, {.path = path, .root = path.parent_path()})) return;
    if (!std::filesystem::is_directory(path, error)) {
      return Report(fmt::format("{}: not a perf recording", operand));
    }
    AddDirectory(operand, {.path = path, .root = path});
  }

  // False if anything failed.
  bool Run() {
    if (items_.empty() && !failed_) Log(LogLevel::kWarning, "found no recordings");
    std::atomic<size_t> next = 0;
    {
      std::vector<std::jthread> threads;
      while (threads.size() < std::min<size_t>(invocation_.config.jobs, items_.size())) {
        threads.emplace_back([&] {
          for (size_t i = next++; i < items_.size(); i = next++) {
            Finish(items_[i], Warm(items_[i]));
          }
        });
      }
    }
    bar_.Erase();
    return !failed_;
  }

 private:
  // True also if it cannot be opened, which has then been reported.
  bool AddIfRecording(const std::string& name, const index::RecordingPlace& place) {
    UniqueFd fd(open(place.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (!fd) {
      Report(FailErrno("cannot open {}", name).value().message);
      return true;
    }
    if (!perf::IsRecording(fd.get())) return false;
    const Result<index::RecordingId> id =
        perf::RecordingFiles::FromFd(std::move(fd), name).and_then(index::RecordingId::Of);
    items_.push_back({.name = name, .place = place, .size = id ? id->size : 0});
    total_bytes_ += items_.back().size;
    return true;
  }

  std::vector<std::filesystem::directory_entry> List(const std::filesystem::path& name,
                                                     const index::RecordingPlace& directory) {
    std::error_code error;
    std::vector<std::filesystem::directory_entry> entries;
    for (std::filesystem::directory_iterator it(directory.path, error), end; it != end;
         it.increment(error)) {
      entries.push_back(*it);
    }
    if (error) Report(fmt::format("cannot read {}: {}", name.string(), error.message()));
    std::ranges::sort(entries);
    return entries;
  }

  // It stats nothing, since that would convert each view before the next is found.
  void AddViews(const std::filesystem::path& name, const index::RecordingPlace& place) {
    if (!UniqueFd(open(place.path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC))) {
      items_.push_back({.name = name, .place = place, .is_view = true});
      return;
    }
    for (const std::filesystem::directory_entry& entry : List(name, place)) {
      AddViews(name / entry.path().filename(), {.path = entry.path(), .root = place.root});
    }
  }

  // Like the mount, it follows no symlink.
  void AddDirectory(const std::filesystem::path& name, const index::RecordingPlace& directory) {
    std::error_code error;
    for (const std::filesystem::directory_entry& entry : List(name, directory)) {
      const std::filesystem::file_status status = entry.symlink_status(error);
      const bool is_directory = std::filesystem::is_directory(status);
      if (!is_directory && !std::filesystem::is_regular_file(status)) continue;
      const index::RecordingPlace place{.path = entry.path(), .root = directory.root};
      // Both hold views, which would pass for recordings.
      if (index::IsUnder(place.path, invocation_.config.cache_dir)) continue;
      if (is_directory && MountpointAbove(place.path)) continue;
      const std::filesystem::path entry_name = name / entry.path().filename();
      if (!AddIfRecording(entry_name, place) && is_directory) AddDirectory(entry_name, place);
    }
  }

  // The line to print.
  Result<std::string> Warm(WarmItem& item) {
    if (item.is_view) return WarmThroughMount(item);
    UniqueFd fd(open(item.place.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (!fd) return FailErrno("cannot open {}", item.name);
    const perf::RecordingFiles files = TRY(perf::RecordingFiles::FromFd(std::move(fd), item.name));
    job::JobRequest request{.files = &files,
                            .place = item.place,
                            .spec = {.view = invocation_.config.view},
                            .retry_failed = true,
                            .on_progress = [&](uint64_t done, uint64_t total) {
                              const std::lock_guard lock(mutex_);
                              Advance(item, total > 0 ? done : 0);
                            }};
    const job::Product view = TRY(producer_.Produce(request));
    request.spec.format = exports::kNames;
    request.refresh = true;
    const job::Product names = TRY(producer_.Produce(request));
    return fmt::format("{}: {}, {}{}\n", PrintableLine(item.name), Counted(view.samples, "sample"),
                       FormatSize(view.file.size),
                       view.from_cache && names.new_names.empty() ? ", already cached" : "");
  }

  void Advance(WarmItem& item, uint64_t done_bytes) {
    done_bytes = std::clamp(done_bytes, item.done_bytes, item.size);
    done_bytes_ += done_bytes - std::exchange(item.done_bytes, done_bytes);
    if (!item.is_view) bar_.Show(item.name, done_bytes_, total_bytes_);
  }

  void Finish(WarmItem& item, const Result<std::string>& line) {
    const std::lock_guard lock(mutex_);
    bar_.Erase();
    if (!line) Report(line.error().message);
    if (line && !invocation_.quiet && !Print(*line)) failed_ = true;
    Advance(item, item.size);
  }

  void Report(const std::string& message) {
    Log(LogLevel::kError, "{}", message);
    failed_ = true;
  }

  const Invocation& invocation_;
  job::Producer producer_;
  std::vector<WarmItem> items_;
  uint64_t total_bytes_ = 0;
  std::mutex mutex_;  // Guards what follows, once there are threads.
  ProgressBar bar_;
  uint64_t done_bytes_ = 0;
  bool failed_ = false;
};

}  // namespace

Result<ExitStatus> RunWarm(const Invocation& invocation) {
  const std::unique_ptr<index::Cache> cache =
      TRY(index::Cache::Open(invocation.config.cache_dir, invocation.config.cache_bytes));
  Warmer warmer(invocation, *cache);
  for (const std::string& operand : invocation.operands) warmer.AddOperand(operand);
  const bool succeeded = warmer.Run();
  TRY(cache->Maintain());
  TRY(cache->Sync());
  return succeeded ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

}  // namespace unwindfs::cli
