// `unwindfs warm`: stores the callchains, view and names of recordings while their binaries are
// still there, and improves on what is stored. A failure is reported, and the other recordings are
// still done.
#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <thread>

#include "convert/base/text.h"
#include "fs/cli/commands.h"
#include "fs/cli/input.h"
#include "fs/cli/input_list.h"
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

// Has the daemon do the work. Returns its tree::kArchiveAttribute, or "" if it archives nothing.
Result<std::string> AskMountToWarm(const WarmItem& item) {
  const auto& [path, mountpoint] = item.place;
  const std::string exports = mountpoint + "/.views" + path.substr(mountpoint.size());
  UniqueFd fd;
  for (const std::string& file : {fmt::format("{}/{}", exports, tree::WarmFile().name), path}) {
    UniqueFd opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
    if (opened) {
      if (!fd) fd = std::move(opened);
      continue;
    }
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
  explicit Warmer(const Invocation& invocation)
      : invocation_(invocation), bar_(!invocation.quiet) {}

  void AddOperand(const std::string& operand) {
    std::error_code error;
    const std::filesystem::path top = std::filesystem::canonical(operand, error);
    if (error) return Report(fmt::format("{}: {}", operand, error.message()));
    InputList list;
    if (const Result<> listed = ListInputs(operand, false, list); !listed) {
      return Report(listed.error().message);
    }
    for (const Error& skipped : list.skipped) Report(skipped.message);

    const std::optional<std::string> mountpoint = MountOf(top);
    for (const query::Input& input : list.inputs) {
      const std::filesystem::path path =
          input.is_listed ? top / std::filesystem::path(input.name).lexically_relative(operand)
                          : top;
      if (mountpoint) {
        items_.push_back({.name = input.name, .place = {path, *mountpoint}, .is_view = true});
      } else if (!input.is_in_mount && !IsWithin(path.native(), invocation_.config.cache_dir)) {
        // Those two hold views, which would pass for recordings.
        AddRecording(input, {path, input.is_listed ? top : top.parent_path()});
      }
    }
  }

  // A mount has its own.
  bool NeedsCache() const { return !std::ranges::all_of(items_, &WarmItem::is_view); }

  // False if anything failed.
  bool Run(index::Cache* cache) {
    job::Producer producer(invocation_.config.job, cache);
    if (items_.empty() && !failed_) Log(LogLevel::kWarning, "found no recordings");
    std::atomic<size_t> next = 0;
    {
      std::vector<std::jthread> threads;
      while (threads.size() < std::min<size_t>(invocation_.config.jobs, items_.size())) {
        threads.emplace_back([&] {
          for (size_t i = next++; i < items_.size(); i = next++) {
            Finish(items_[i], Warm(items_[i], producer));
          }
        });
      }
    }
    bar_.Erase();
    return !failed_;
  }

 private:
  // Like the mount, it follows no symlink that it finds.
  void AddRecording(const query::Input& input, const index::RecordingPlace& place) {
    UniqueFd fd(open(place.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (!fd && errno != ELOOP)
      return Report(FailErrno("cannot open {}", input.name).value().message);
    if (!perf::IsRecording(fd.get())) {
      if (!input.is_listed) Report(fmt::format("{}: not a perf recording", input.name));
      return;
    }
    const Result<index::RecordingId> id =
        perf::RecordingFiles::FromFd(std::move(fd), input.name).and_then(index::RecordingId::Of);
    items_.push_back({.name = input.name, .place = place, .size = id ? id->size : 0});
    total_bytes_ += items_.back().size;
  }

  // The line to print.
  Result<std::string> Warm(WarmItem& item, job::Producer& producer) {
    if (item.is_view) return WarmThroughMount(item);
    const perf::RecordingFiles files = TRY(OpenInput(item.name, ""));
    job::JobRequest request{.files = &files,
                            .place = item.place,
                            .spec = {.view = invocation_.config.view},
                            .retry_failed = true,
                            .refresh = true,
                            .on_progress =
                                [&](uint64_t done, uint64_t total) {
                                  const std::lock_guard lock(mutex_);
                                  Advance(item, total > 0 ? done : 0);
                                },
                            .on_naming =
                                [&](uint64_t done, uint64_t total) {
                                  const std::lock_guard lock(mutex_);
                                  if (item.size == total_bytes_)
                                    bar_.ShowNaming(item.name, done, total);
                                },
                            .may_be_input = true};
    // The whole view has every frame to name.
    request.spec.view.callchains = sanitize::CallchainFilter::kAll;
    const bool has_gained = TRY(producer.Produce(request)).has_gained;
    request.spec.view = invocation_.config.view;
    request.refresh = false;
    const job::Product view = TRY(producer.Produce(request));
    return fmt::format("{}: {}, {}{}\n", PrintableLine(item.name), Counted(view.samples, "sample"),
                       FormatSize(view.file.size), has_gained ? "" : ", already cached");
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
  std::vector<WarmItem> items_;
  uint64_t total_bytes_ = 0;
  std::mutex mutex_;  // Guards what follows, once there are threads.
  ProgressBar bar_;
  uint64_t done_bytes_ = 0;
  bool failed_ = false;
};

}  // namespace

Result<ExitStatus> RunWarm(const Invocation& invocation) {
  Warmer warmer(invocation);
  for (const std::string& operand : invocation.operands) warmer.AddOperand(operand);
  std::unique_ptr<index::Cache> cache;
  if (warmer.NeedsCache()) {
    cache = TRY(index::Cache::Open(invocation.config.cache_dir, invocation.config.cache_bytes));
  }
  const bool succeeded = warmer.Run(cache.get());
  if (cache) {
    TRY(cache->Maintain());
    TRY(cache->Sync());
  }
  return succeeded ? ExitStatus::kSuccess : ExitStatus::kFailure;
}

}  // namespace unwindfs::cli
