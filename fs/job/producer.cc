#include "fs/job/producer.h"

#include <fcntl.h>

#include <cstdlib>
#include <future>
#include <thread>

#include "convert/base/file_copy.h"
#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "fs/job/packed_tree.h"
#include "fs/job/supervisor.h"
#include "index/publish.h"
#include "index/recent_failures.h"

namespace unwindfs::job {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxAttempts = 3;

Result<UniqueFd> CreateTemporaryFile() {
  const char* directory = std::getenv("TMPDIR");
  UniqueFd fd(
      open(directory != nullptr ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!fd) return CreateMemoryFile();
  return fd;
}

// Timestamps come from a clock that ticks every few milliseconds, or every second on some
// filesystems. Once that clock has passed the ctime, any further write is sure to change it.
void WaitForClockToPass(int64_t ctime_ns) {
  constexpr int64_t kSecondNs = 1'000'000'000;
  const int64_t until_ns = ctime_ns % kSecondNs == 0 ? ctime_ns + kSecondNs : ctime_ns;
  while (true) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const int64_t left_ns = until_ns - (now.tv_sec * kSecondNs + now.tv_nsec);
    if (left_ns < 0 || left_ns > 2 * kSecondNs) return;  // Further off, it is another's clock.
    std::this_thread::sleep_for(std::chrono::nanoseconds(left_ns) + 500us);
  }
}

bool IsOutOfSpace(const Error& error) {
  return error.errno_value == ENOSPC || error.errno_value == EDQUOT;
}

}  // namespace

// One call of Produce. Its errors do not name the recording.
class Producer::Job {
 public:
  Job(Producer& producer, const JobRequest& request)
      : producer_(producer), request_(request), key_(ArtifactKey(request.spec)) {}

  Result<Product> Run() {
    struct stat status {};
    if (fstat(request_.files->main.get(), &status) != 0) return FailErrno("cannot stat it");
    is_pipe_ = !S_ISREG(status.st_mode);
    cache_ = is_pipe_ ? nullptr : producer_.cache_;
    for (;; ++attempt_) {
      id_ = is_pipe_ ? index::RecordingId{.owner = geteuid()}
                     : TRY(index::RecordingId::Of(*request_.files));
      failure_is_old_ = false;
      Result<Product> product = cache_ != nullptr ? ThroughCache() : WithoutCache();
      if (product || failure_is_old_ || request_.stop.stop_requested()) return product;
      if (attempt_ == kMaxAttempts || !MayGoBetter(product.error())) {
        Remember(product.error());
        return product;
      }
    }
  }

 private:
  struct Made {
    WorkerProcess worker;  // Kept, so that it exits while its work is being stored.
    Answer answer;
    bool unwound;
  };

  Result<Product> WithoutCache() {
    const int copy_fd = request_.copy_fd;
    UniqueFd output =
        copy_fd >= 0 ? UniqueFd(fcntl(copy_fd, F_DUPFD_CLOEXEC, 0)) : TRY(CreateTemporaryFile());
    const Made made = TRY(Make(output.get(), nullptr));
    const uint64_t size = TRY(SizeOf(output.get()));
    return Finish(std::move(output), size, made);
  }

  Result<Product> ThroughCache() {
    if (std::optional<Product> cached = TRY(Cached())) return *std::move(cached);
    // Always in this order. A job that needs neither lock waits for no other.
    UniqueFd names_lock;
    UniqueFd unwinding_lock;
    if (UsesNames(request_.spec.kind)) names_lock = TRY(Lock(index::RecordingLock::kNames));
    if (!TRY(index::IsUnwound(*cache_, id_)))
      unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
    if (std::optional<Product> cached = TRY(Cached())) return *std::move(cached);

    const std::vector<index::StoredRecording> candidates =
        TRY(index::LoadCandidates(*cache_, id_, request_.place.path));
    for (const index::StoredRecording& stored : candidates) {
      if (stored.is_current) unwinding_lock.Reset();
      Result<Product> product = MakeAndPublish(&stored);
      if (product || product.error().kind != ErrorKind::kStale) return product;
    }
    if (!unwinding_lock) unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
    return MakeAndPublish(nullptr);
  }

  Result<UniqueFd> Lock(index::RecordingLock lock) {
    return index::LockRecording(*cache_, id_, lock, request_.stop);
  }

  Result<std::optional<Product>> Cached() {
    const index::ArtifactState state = TRY(cache_->Lookup(id_, key_));
    if (state.failure && !request_.retry_failed) {
      failure_is_old_ = true;
      return Failure(*state.failure);
    }
    if (!state.cached) return std::nullopt;
    std::optional<index::CachedFile> file = TRY(cache_->OpenFile(id_, key_));
    if (!file) return std::nullopt;
    TRY(CopyOut(file->fd.get(), file->size));
    return Product{.file = *std::move(file),
                   .id = id_,
                   .samples = state.samples.value_or(0),
                   .from_cache = true};
  }

  Result<Product> MakeAndPublish(const index::StoredRecording* stored) {
    WaitForClockToPass(id_.ctime_ns);
    index::StagedFile file = TRY(cache_->files().Stage());
    const Made made = TRY(Make(file.fd(), stored));
    const WorkReply& reply = made.answer.reply;
    const uint64_t size = TRY(SizeOf(file.fd()));
    std::future<Result<>> copied =
        std::async(request_.copy_fd >= 0 ? std::launch::async : std::launch::deferred,
                   [&] { return CopyOut(file.fd(), size); });
    TRY(index::Publish(*cache_,
                       {.id = id_,
                        .place = request_.place,
                        .key = key_,
                        .samples = reply.samples,
                        .file_checksum = made.answer.checksum,
                        .unwound = reply.unwound ? &*reply.unwound : nullptr,
                        .stored = stored,
                        .new_names = &reply.new_names,
                        .resolves_all_names = request_.spec.kind == ArtifactKind::kNames},
                       file));
    TRY(copied.get());
    return Finish(file.TakeFd(), size, made);
  }

  Result<Made> Make(int output_fd, const index::StoredRecording* stored) {
    const JobConfig& config = producer_.config_;
    WorkerProcess worker = TRY(producer_.TakeWorker());
    WorkOrder order{.spec = request_.spec,
                    .confinement = {.owner = LookUpOwner(id_.owner),
                                    .parent = getpid(),
                                    .memory_bytes = config.memory_bytes,
                                    .background = request_.background},
                    .symfs = config.symfs,
                    .buildid_dir = config.buildid_dir,
                    .debuginfod = config.debuginfod,
                    .threads = config.threads,
                    .parts = static_cast<uint32_t>(request_.files->parts.size()),
                    .is_for_cache = cache_ != nullptr};
    if (stored != nullptr) order.stored = index::UnwindingRef::To(stored->unwinding);
    if (stored != nullptr && UsesNames(request_.spec.kind)) order.names = stored->names;
    const UniqueFd scratch = IsPerfView(request_.spec.kind) ? UniqueFd() : TRY(CreateScratch());
    TRY(Empty(output_fd));
    Answer answer = TRY(Supervise(
        worker, {.order = order,
                 .request = request_,
                 .output_fd = output_fd,
                 .scratch_fd = scratch.get(),
                 .timeout = std::chrono::seconds(is_pipe_ ? 0 : config.timeout_seconds)}));
    if (stored == nullptr) ++producer_.unwinds_;
    TRY(CheckSnapshot(answer.reply));
    if (IsTree(request_.spec.kind)) TRY(ListPackedTree(output_fd));
    return Made{std::move(worker), std::move(answer), stored == nullptr};
  }

  Result<UniqueFd> CreateScratch() {
    if (cache_ == nullptr) return CreateTemporaryFile();
    return TRY(cache_->files().Stage()).TakeFd();
  }

  // A recorder only appends, so what was read of a file that has grown is a snapshot of it. After
  // any other change, the worker may have read some of the old and some of the new.
  Result<> CheckSnapshot(const WorkReply& reply) const {
    if (is_pipe_) return {};
    const index::RecordingId now = TRY(index::RecordingId::Of(*request_.files));
    // A saved pipe can look finished between any two records, but it is growing every time.
    const bool is_being_recorded = reply.salvaged || attempt_ == kMaxAttempts;
    if (now == id_ || (is_being_recorded && now.size > id_.size)) return {};
    errno = EAGAIN;
    return FailErrno("it keeps changing while it is converted");
  }

  Product Finish(UniqueFd fd, uint64_t size, const Made& made) const {
    const WorkReply& reply = made.answer.reply;
    const ArtifactKind kind = request_.spec.kind;
    const std::string& name = request_.files->name;
    // An explanation says both itself, and names are resolved after the view has been made.
    if (kind != ArtifactKind::kExplanation && (made.unwound || kind != ArtifactKind::kNames)) {
      if (reply.salvaged) {
        Log(LogLevel::kWarning,
            "{}: salvaged up to its last whole record: its recorder was killed, or is still "
            "running",
            name);
      }
      if (!reply.warning.empty()) Log(LogLevel::kWarning, "{}: {}", name, reply.warning);
    }
    return {.file = {.fd = std::move(fd), .size = size},
            .id = id_,
            .samples = reply.samples,
            .unwound = made.unwound};
  }

  Result<> CopyOut(int fd, uint64_t size) {
    if (request_.copy_fd < 0) return {};
    TRY(Empty(request_.copy_fd));
    const Result<> copied = CopyRange(fd, 0, size, request_.copy_fd);
    output_failed_ = !copied;
    return copied ? copied : InContext("the output", copied.error());
  }

  static Result<uint64_t> SizeOf(int fd) {
    struct stat status {};
    if (fstat(fd, &status) != 0) return FailErrno("cannot stat the output");
    return status.st_size;
  }

  // An empty file is left alone: ext4 writes out a file at its close once it has been truncated.
  static Result<> Empty(int fd) {
    if ((TRY(SizeOf(fd)) > 0 && ftruncate(fd, 0) != 0) || lseek(fd, 0, SEEK_SET) != 0) {
      return FailErrno("cannot empty the output");
    }
    return {};
  }

  bool MayGoBetter(const Error& error) {
    if (is_pipe_ || output_failed_) return false;
    if (error.errno_value == EINTR) return true;
    if (IsOutOfSpace(error) && cache_ != nullptr) return MakeRoom();
    return index::RecordingId::Of(*request_.files).value_or(id_) != id_;
  }

  // Half of the cached files at the first attempt, and the rest at the second.
  bool MakeRoom() {
    const auto bytes = [this] { return cache_->Usage().value_or(index::CacheUsage()).file_bytes; };
    const uint64_t before = bytes();
    (void)cache_->files().Sweep();
    // An error here is from noting the evictions on a full disk, after the files have gone.
    return cache_->files().EvictDownTo(std::exchange(made_room_, true) ? 0 : before / 2) != 0U;
  }

  void Remember(const Error& error) {
    if (cache_ == nullptr || output_failed_) return;
    if (error.kind == ErrorKind::kBadInput &&
        index::RememberBadInput(*cache_, id_, request_.place.path, key_, error.message)) {
      return;
    }
    const int cause = error.errno_value;
    const bool is_costly = cause == ETIME || cause == ENOMEM || cause == EPROTO;
    cache_->recent_failures().Add(id_, key_, error,
                                  index::RecentFailures::Clock::now() + (is_costly ? 600s : 5s));
  }

  Producer& producer_;
  const JobRequest& request_;
  const std::string key_;
  index::Cache* cache_ = nullptr;
  index::RecordingId id_;
  int attempt_ = 1;
  bool is_pipe_ = false;
  bool failure_is_old_ = false;
  bool output_failed_ = false;  // Which says nothing about the recording or the cache.
  bool made_room_ = false;
};

Result<WorkerProcess> Producer::TakeWorker() {
  static std::once_flag checked;
  std::call_once(checked, [] {
    if (LandlockAbi() > 0) return;
    Log(LogLevel::kWarning,
        "this kernel has no Landlock: conversions are confined by seccomp alone");
  });
  if (const std::lock_guard lock(spare_mutex_); spare_worker_) {
    WorkerProcess worker = *std::move(spare_worker_);
    spare_worker_.reset();
    return worker;
  }
  return WorkerProcess::Spawn(config_.worker_program);
}

Result<Product> Producer::Produce(const JobRequest& request) {
  Result<Product> product = Job(*this, request).Run();
  if (!product) return InContext(request.files->name, product.error());
  return product;
}

}  // namespace unwindfs::job
