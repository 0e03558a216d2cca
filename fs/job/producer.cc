#include "fs/job/producer.h"

#include <fcntl.h>

#include <cstdlib>
#include <utility>

#include "convert/base/file_io.h"
#include "fs/job/attempt.h"
#include "fs/job/worker_runner.h"
#include "index/failures.h"

namespace unwindfs::job {
namespace {

constexpr int kMaxAttempts = 3;

Result<UniqueFd> CreateTemporaryFile(const JobRequest& request) {
  if (request.files->MayBePack()) return CreateMemoryFile();  // It is never unpacked onto a disk.
  const char* directory = std::getenv("TMPDIR");
  UniqueFd fd(
      open(directory != nullptr ? directory : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!fd) return CreateMemoryFile();
  return fd;
}

bool IsOutOfSpace(const Error& error) {
  return error.errno_value == ENOSPC || error.errno_value == EDQUOT;
}

Result<Product> MakeWithoutCache(const Attempt& attempt) {
  const JobRequest& request = attempt.request;
  UniqueFd output =
      request.copy_fd >= 0 ? Duplicate(request.copy_fd) : TRY(CreateTemporaryFile(request));
  const Result<Finished<Resolve>> made = attempt.MakeProfile(
      {.drops_unsampled_tasks = request.drops_unsampled_tasks, .window_boot = request.window_boot},
      attempt.TaskFor(output.get()));
  if (!made) {
    return Failure(NameFullDisk(
        made.error(), request.copy_fd >= 0 ? request.copy_name : "its temporary file in $TMPDIR"));
  }
  const uint64_t size = TRY(SizeOfFile(output.get()));
  Product product{made->reply, {std::move(output), size}, attempt.id};
  product.unwound = product.form == profile::Form::kRecording;
  return product;
}

// True if the worker was killed or the recording has changed.
bool WasDisturbed(const Attempt& attempt, const Error& error) {
  return error.errno_value == EINTR ||
         index::RecordingId::Of(*attempt.request.files).value_or(attempt.id) != attempt.id;
}

}  // namespace

Error NameFullDisk(Error error, std::string_view output) {
  if (IsOutOfSpace(error) || error.errno_value == EFBIG) {
    error.message = fmt::format("cannot write {}: {}", output,
                                std::generic_category().message(error.errno_value));
  }
  return error;
}

Result<Product> Producer::Produce(const JobRequest& request) {
  Result<Product> product = ProduceWithRetries(request);
  if (!product) return InContext(request.files->name, product.error());
  if (product->unwound) ++unwinds_;
  return product;
}

Result<Product> Producer::ProduceWithRetries(const JobRequest& request) {
  if (!S_ISREG(TRY(StatusOfFile(request.files->main.get())).st_mode)) {
    return MakeWithoutCache({runner_, request, {.owner = geteuid()}, /*is_pipe=*/true});
  }
  bool made_room = false;
  for (int number = 1;; ++number) {
    const Attempt attempt{.runner = runner_,
                          .request = request,
                          .id = TRY(index::RecordingId::Of(*request.files)),
                          .is_last = number == kMaxAttempts};
    const bool cached = cache_ != nullptr && request.place;
    bool failure_is_new = true;
    Result<Product> product =
        cached ? MakeThroughCache(*cache_, attempt, failure_is_new) : MakeWithoutCache(attempt);
    if (product || !failure_is_new || request.stop.stop_requested()) return product;
    const Error& error = product.error();
    const bool needs_room = cached && IsOutOfSpace(error);
    if (!attempt.is_last && (needs_room ? cache_->MakeRoom(std::exchange(made_room, true))
                                        : WasDisturbed(attempt, error))) {
      continue;
    }
    // What could not be improved may still be made as it was.
    const auto is_stored = [&] {
      return cache_->Lookup(attempt.id, "").value_or(index::ArtifactState()).samples.has_value();
    };
    if (cached && !(request.refresh && is_stored())) {
      cache_->failures().Remember(attempt.id, request.place->path, ArtifactKey(request.spec),
                                  error);
    }
    return product;
  }
}

}  // namespace unwindfs::job
