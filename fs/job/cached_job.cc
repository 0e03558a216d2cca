#include "fs/job/cached_job.h"

#include <chrono>
#include <ctime>
#include <future>
#include <thread>
#include <vector>

#include "convert/base/file_copy.h"
#include "index/publish.h"

namespace unwindfs::job {
namespace {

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
    std::this_thread::sleep_for(std::chrono::nanoseconds(left_ns) + std::chrono::microseconds(500));
  }
}

}  // namespace

Result<Product> CachedJob::Run() {
  if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);
  // Always in this order. A job that needs neither lock waits for no other.
  UniqueFd names_lock;
  UniqueFd unwinding_lock;
  if (UsesNames(request_.spec.kind)) names_lock = TRY(Lock(index::RecordingLock::kNames));
  if (!TRY(cache_.IsUnwound(attempt_.id)))
    unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
  if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);

  const std::vector<index::StoredRecording> candidates =
      TRY(cache_.LoadCandidates(attempt_.id, request_.place.path));
  for (const index::StoredRecording& stored : candidates) {
    if (stored.is_current) unwinding_lock.Reset();
    Result<Product> product = MakeAndPublish(&stored);
    if (product || product.error().kind != ErrorKind::kStale) return product;
  }
  if (!unwinding_lock) unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
  return MakeAndPublish(nullptr);
}

Result<UniqueFd> CachedJob::Lock(index::RecordingLock lock) {
  return cache_.Lock(attempt_.id, lock, request_.stop);
}

Result<std::optional<Product>> CachedJob::TakeFromCache() {
  const index::ArtifactState state = TRY(cache_.Lookup(attempt_.id, key_));
  if (state.failure && !request_.retry_failed) {
    failure_is_new_ = false;
    return Failure(*state.failure);
  }
  if (!state.cached) return std::nullopt;
  std::optional<index::CachedFile> file = TRY(cache_.OpenFile(attempt_.id, key_));
  if (!file) return std::nullopt;
  TRY(CopyOut(file->fd.get(), file->size));
  return Product{.file = *std::move(file),
                 .id = attempt_.id,
                 .samples = state.samples.value_or(0),
                 .from_cache = true};
}

Result<Product> CachedJob::MakeAndPublish(const index::StoredRecording* stored) {
  WaitForClockToPass(attempt_.id.ctime_ns);
  index::StagedFile file = TRY(cache_.Stage());
  const UniqueFd scratch =
      IsPerfView(request_.spec.kind) ? UniqueFd() : TRY(cache_.Stage()).TakeFd();
  const WorkerOutput made = TRY(runner_.Run(attempt_, {.output_fd = file.fd(),
                                                       .scratch_fd = scratch.get(),
                                                       .stored = stored,
                                                       .is_for_cache = true}));
  const WorkReply& reply = made.answer.reply;
  std::future<Result<>> copied =
      std::async(request_.copy_fd >= 0 ? std::launch::async : std::launch::deferred,
                 [&] { return CopyOut(file.fd(), made.size); });
  TRY(cache_.Publish({.id = attempt_.id,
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
  return Product{.file = {.fd = file.TakeFd(), .size = made.size},
                 .id = attempt_.id,
                 .samples = reply.samples,
                 .unwound = made.unwound};
}

Result<> CachedJob::CopyOut(int fd, uint64_t size) {
  if (request_.copy_fd < 0) return {};
  TRY(EmptyOutput(request_.copy_fd));
  const Result<> copied = CopyRange(fd, 0, size, request_.copy_fd);
  if (!copied) failure_is_new_ = false;
  return copied ? copied : InContext("the output", copied.error());
}

}  // namespace unwindfs::job
