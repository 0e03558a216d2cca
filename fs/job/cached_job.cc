#include "fs/job/cached_job.h"

#include <chrono>
#include <ctime>
#include <future>
#include <thread>
#include <vector>

#include "convert/base/file_copy.h"
#include "convert/unwind/version.h"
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
  return request_.spec.Format().is_view() ? MakeView(/*even_if_cached=*/false) : MakeExport();
}

Result<Product> CachedJob::MakeView(bool even_if_cached) {
  UniqueFd unwinding_lock;
  if (!TRY(cache_.IsUnwound(attempt_.id))) {
    unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
  }
  if (!even_if_cached) {
    if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);
  }

  WaitForClockToPass(attempt_.id.ctime_ns);
  likeness_ = TRY(cache_.Examine(attempt_.id, *request_.files));
  const std::vector<index::StoredRecording> candidates =
      TRY(cache_.LoadCandidates(attempt_.id, request_.place.path, likeness_.fingerprint));
  for (const index::StoredRecording& stored : candidates) {
    const bool is_outdated = stored.unwinder < unwind::kUnwinderVersion;
    if (stored.is_current && is_outdated) {
      if (!unwinding_lock) unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
      // Whatever the cause of a failure, the stored callchains may still serve.
      Result<Product> renewed =
          MakeAndPublish({.chains = &stored.unwinding, .unwinds_again = true}, &stored);
      if (renewed || request_.stop.stop_requested()) return renewed;
    }
    if (stored.is_current) unwinding_lock.Reset();
    Result<Product> product = MakeAndPublish({.chains = &stored.unwinding}, &stored);
    if (product && !stored.is_current && is_outdated) {
      // Only now are they and their names known to be this recording's.
      unwinding_lock.Reset();
      return MakeView(/*even_if_cached=*/true);
    }
    if (product || product.error().kind != ErrorKind::kStale) return product;
  }
  if (!unwinding_lock) unwinding_lock = TRY(Lock(index::RecordingLock::kUnwinding));
  return MakeAndPublish({}, nullptr);
}

// The lock on names is always taken before that on unwinding.
Result<Product> CachedJob::MakeExport() {
  UniqueFd names_lock;
  if (request_.spec.Format().has_names()) {
    names_lock = TRY(Lock(index::RecordingLock::kNames));
    if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);
  }

  const JobRequest view_request = RequestForView(request_);
  const Attempt view_attempt = attempt_.AtView(view_request);
  CachedJob view_job(cache_, runner_, view_attempt);
  Result<Product> view = view_job.Run();
  failure_is_new_ = view_job.failure_is_new_;
  if (!view) return view;

  index::StoredRecording stored = TRY(cache_.LoadNames(attempt_.id, request_.place.path));
  if (view->from_cache && !stored.names.contains(NotesKey(request_.spec))) {
    view = TRY(view_job.MakeView(/*even_if_cached=*/true));
  }
  for (auto& [key, notes] : view->new_names) stored.names[key] = std::move(notes);

  Result<Product> product =
      MakeAndPublish({.view_fd = view->file.fd.get(), .names = &stored.names}, &stored);
  if (product) product->unwound = view->unwound;
  return product;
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
  if (!state.cached || request_.refresh) return std::nullopt;
  std::optional<index::CachedFile> file = TRY(cache_.OpenFile(attempt_.id, key_));
  if (!file) return std::nullopt;
  TRY(CopyOut(file->fd.get(), file->size));
  return Product{.file = *std::move(file),
                 .id = attempt_.id,
                 .samples = state.samples.value_or(0),
                 .lost_samples = state.lost_samples,
                 .from_cache = true};
}

Result<Product> CachedJob::MakeAndPublish(WorkerTask task, const index::StoredRecording* stored) {
  index::StagedFile file = TRY(cache_.Stage());
  task.output_fd = file.fd();
  task.is_for_cache = true;
  WorkerOutput made = TRY(runner_.Run(attempt_, task));
  WorkReply& reply = made.answer.reply;
  std::future<Result<>> copied =
      std::async(request_.copy_fd >= 0 ? std::launch::async : std::launch::deferred,
                 [&] { return CopyOut(file.fd(), made.size); });
  TRY(cache_.Publish({.id = attempt_.id,
                      .place = request_.place,
                      .key = key_,
                      .samples = reply.samples,
                      .lost_samples = reply.lost_samples,
                      .file_checksum = made.answer.checksum,
                      .unwound = reply.unwound ? &*reply.unwound : nullptr,
                      .stored = stored,
                      .new_names = &reply.new_names,
                      .resolves_all_names = request_.spec.format == exports::kNames,
                      .has_names = request_.spec.Format().has_names(),
                      .likeness = likeness_,
                      .notes_prefix = NotesPrefix()},
                     file));
  TRY(copied.get());
  return Product{.file = {.fd = file.TakeFd(), .size = made.size},
                 .id = attempt_.id,
                 .samples = reply.samples,
                 .lost_samples = reply.lost_samples,
                 .unwound = made.unwound,
                 .new_names = std::move(reply.new_names)};
}

Result<> CachedJob::CopyOut(int fd, uint64_t size) {
  if (request_.copy_fd < 0) return {};
  TRY(EmptyOutput(request_.copy_fd));
  const Result<> copied = CopyRange(fd, 0, size, request_.copy_fd);
  if (!copied) failure_is_new_ = false;
  return copied ? copied : InContext("the output", copied.error());
}

}  // namespace unwindfs::job
