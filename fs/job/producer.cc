#include "fs/job/producer.h"

#include <fcntl.h>

#include <cstdlib>
#include <utility>

#include "convert/base/file_io.h"
#include "fs/job/cached_job.h"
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

// `view` is what an export is made from.
Result<Product> RunUncached(WorkerRunner& runner, const Attempt& attempt, const Product* view) {
  const JobRequest& request = attempt.request;
  UniqueFd output = request.copy_fd >= 0 ? UniqueFd(fcntl(request.copy_fd, F_DUPFD_CLOEXEC, 0))
                                         : TRY(CreateTemporaryFile(request));
  WorkerTask task{.output_fd = output.get()};
  if (view != nullptr) {
    task.view_fd = view->file.fd.get();
    task.names = &view->new_names;
  }
  WorkerOutput made = TRY(runner.Run(attempt, task));
  return Product{.file = {.fd = std::move(output), .size = made.size},
                 .id = attempt.id,
                 .samples = made.answer.reply.samples,
                 .lost_samples = made.answer.reply.lost_samples,
                 .unwound = made.unwound || (view != nullptr && view->unwound),
                 .new_names = std::move(made.answer.reply.new_names)};
}

Result<Product> MakeWithoutCache(WorkerRunner& runner, const Attempt& attempt) {
  if (attempt.request.spec.Format().is_view()) return RunUncached(runner, attempt, nullptr);
  Product view = TRY(RunUncached(runner, attempt.AtView(RequestForView(attempt.request)), nullptr));
  Product exported = TRY(RunUncached(runner, attempt, &view));
  exported.view = std::move(view.file);
  return exported;
}

// True if the worker was killed or the recording has changed.
bool WasDisturbed(const Attempt& attempt, const Error& error) {
  return error.errno_value == EINTR ||
         index::RecordingId::Of(*attempt.request.files).value_or(attempt.id) != attempt.id;
}

}  // namespace

Producer::Producer(JobConfig config, index::Cache* cache, std::optional<WorkerProcess> first_worker)
    : runner_(std::make_unique<WorkerRunner>(std::move(config), std::move(first_worker))),
      cache_(cache) {}

Producer::~Producer() = default;

uint64_t Producer::unwinds() const { return runner_->unwinds(); }

Result<Product> Producer::Produce(const JobRequest& request) {
  Result<Product> product = ProduceWithRetries(request, cache_);
  if (!product) return InContext(request.files->name, product.error());
  return product;
}

Result<Product> Producer::ProduceUncached(const JobRequest& request) {
  Result<Product> product = ProduceWithRetries(request, nullptr);
  if (!product) return InContext(request.files->name, product.error());
  return product;
}

Result<Product> Producer::Export(const JobRequest& request, const Product& view) {
  // The warnings were logged with the view.
  Result<Product> product =
      RunUncached(*runner_, {.request = request, .id = view.id, .is_for_export = true}, &view);
  if (!product) return InContext(request.files->name, product.error());
  return product;
}

Result<Product> Producer::ProduceWithRetries(const JobRequest& request, index::Cache* cache) {
  struct stat status {};
  if (fstat(request.files->main.get(), &status) != 0) return FailErrno("cannot stat it");
  if (!S_ISREG(status.st_mode)) {
    return MakeWithoutCache(*runner_,
                            {.request = request, .id = {.owner = geteuid()}, .is_pipe = true});
  }
  bool made_room = false;
  for (int number = 1;; ++number) {
    const Attempt attempt{.request = request,
                          .id = TRY(index::RecordingId::Of(*request.files)),
                          .is_last = number == kMaxAttempts};
    std::optional<CachedJob> cached;
    if (cache != nullptr) cached.emplace(*cache, *runner_, attempt);
    Result<Product> product = cached ? cached->Run() : MakeWithoutCache(*runner_, attempt);
    if (product || (cached && !cached->failure_is_new()) || request.stop.stop_requested()) {
      return product;
    }
    const Error& error = product.error();
    const bool needs_room = cached && IsOutOfSpace(error);
    if (!attempt.is_last && (needs_room ? cache->MakeRoom(std::exchange(made_room, true))
                                        : WasDisturbed(attempt, error))) {
      continue;
    }
    if (cached) {
      cache->failures().Remember(attempt.id, request.place.path, ArtifactKey(request.spec), error);
    }
    return product;
  }
}

}  // namespace unwindfs::job
