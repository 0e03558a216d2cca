#include "fs/tree/stall_guard.h"

#include <mntent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <set>
#include <thread>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {
namespace {

constexpr std::chrono::milliseconds kTick(250);
constexpr std::chrono::seconds kPatience(2);
// A disk that is busy or spinning up does answer in the end.
constexpr std::chrono::seconds kPatienceWithDisks(30);
constexpr std::chrono::seconds kIdleThreadLife(10);

Failure NoAnswer(std::string_view path) {
  return Failure(Error{.kind = ErrorKind::kSystem,
                       .errno_value = ETIMEDOUT,
                       .message = fmt::format("{}: its filesystem does not answer",
                                              path.empty() ? "the source directory" : path)});
}

// From the table of mounts, since the filesystem itself cannot be asked.
bool IsOnDisk(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  mntent mount{};
  std::array<char, 16384> strings{};
  size_t longest = 0;
  bool is_disk = false;
  while (table && getmntent_r(table.get(), &mount, strings.data(), strings.size()) != nullptr) {
    const std::string_view directory = mount.mnt_dir;
    if (directory.size() < longest || !IsWithin(path, directory)) continue;
    longest = directory.size();
    const std::string_view type = mount.mnt_type;
    is_disk =
        type == "zfs" || type == "overlay" ||
        (std::string_view(mount.mnt_fsname).starts_with("/dev/") && !type.starts_with("fuse"));
  }
  return is_disk;
}

bool WaitsOnlyForCpu(pid_t thread) {
  const std::string stat = KernelText(fmt::format("/proc/self/task/{}/stat", thread));
  return thread == 0 || stat.substr(stat.rfind(')') + 1).starts_with(" R");
}

}  // namespace

// Its threads share it, so it lasts until the last of them has returned.
class StallGuard::Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(std::string root) : root_(std::move(root)) {}

  Result<> Await(std::string_view path, std::function<void(const Step&)> work) {
    const auto call = std::make_shared<Call>();
    call->work = std::move(work);
    call->path = path;
    std::unique_lock lock(mutex_);
    if (IsUnderStall(path)) return NoAnswer(path);
    if (idle_ <= queue_.size())
      std::thread([pool = shared_from_this()] { pool->Serve(); }).detach();
    queue_.push_back(call);
    queued_.notify_one();

    // Only the ticks at which the thread is seen to sleep count. After the process has been held
    // up, one look proves nothing: the thread may be asleep on this very mutex.
    while (!call->finished.wait_for(lock, kTick, [&] { return call->is_done; })) {
      if (WaitsOnlyForCpu(call->thread) || (call->waited += kTick) < kPatience ||
          (call->waited < kPatienceWithDisks && IsOnDisk(ChildPath(root_, call->path)))) {
        continue;
      }
      if (!IsUnderStall(call->path)) {
        Log(LogLevel::kWarning, "{}", EscapedText(NoAnswer(call->path).value().message));
      }
      call->stall = stalled_.insert(call->path);
      return NoAnswer(call->path);
    }
    if (call->exception) std::rethrow_exception(call->exception);
    return {};
  }

  bool IsStalled(std::string_view path) {
    const std::lock_guard lock(mutex_);
    return IsUnderStall(path);
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    queued_.notify_all();
  }

 private:
  struct Call {
    std::function<void(const Step&)> work;
    pid_t thread = 0;
    std::string path;                                           // Of its latest step.
    std::chrono::milliseconds waited{};                         // In that step.
    std::optional<std::multiset<std::string>::iterator> stall;  // Set once its caller has left.
    bool is_done = false;
    std::exception_ptr exception;
    std::condition_variable finished;
  };

  bool IsUnderStall(std::string_view path) const {
    return std::ranges::any_of(
        stalled_, [path](const std::string& stalled) { return IsWithin(path, stalled); });
  }

  Result<> TakeStep(Call& call, std::string_view path) {
    const std::lock_guard lock(mutex_);
    if (call.stall || IsUnderStall(path)) return NoAnswer(path);
    call.path = path;
    call.waited = {};
    return {};
  }

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      queued_.wait_for(lock, kIdleThreadLife, [this] { return is_closed_ || !queue_.empty(); });
      --idle_;
      if (queue_.empty()) return;
      const std::shared_ptr<Call> call = std::move(queue_.front());
      queue_.pop_front();
      call->thread = gettid();
      lock.unlock();
      try {
        std::exchange(call->work, {})([&](std::string_view path) { return TakeStep(*call, path); });
      } catch (const std::exception&) {
        call->exception = std::current_exception();
      }
      lock.lock();
      if (call->stall) stalled_.erase(*call->stall);
      call->is_done = true;
      call->finished.notify_one();
    }
  }

  const std::string root_;
  std::mutex mutex_;
  std::condition_variable queued_;
  std::deque<std::shared_ptr<Call>> queue_;
  std::multiset<std::string> stalled_;
  size_t idle_ = 0;
  bool is_closed_ = false;
};

StallGuard::StallGuard(std::string root) : pool_(std::make_shared<Pool>(std::move(root))) {}

StallGuard::~StallGuard() { pool_->Close(); }

bool StallGuard::IsStalled(std::string_view path) const { return pool_->IsStalled(path); }

Result<> StallGuard::Await(std::string_view path, std::function<void(const Step&)> work) {
  return pool_->Await(path, std::move(work));
}

}  // namespace unwindfs::tree
