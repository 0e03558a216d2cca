// One attempt at an artifact through a cache: takes it from there, or has it made under the
// recording's lock and publishes it. Its errors do not name the recording.

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/export/packed_tree.h"
#include "convert/unwind/version.h"
#include "fs/job/attempt.h"
#include "index/cache.h"
#include "index/publish.h"

namespace unwindfs::job {
namespace {

class CachedJob {
 public:
  CachedJob(index::Cache& cache, const Attempt& attempt, bool& failure_is_new)
      : cache_(cache), attempt_(attempt), failure_is_new_(failure_is_new) {}

  Result<Product> Run() {
    if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);
    const UniqueFd lock = TRY(cache_.Lock(attempt_.id, request_.stop));
    return Make();
  }

 private:
  Result<std::optional<Product>> TakeFromCache() {
    const index::ArtifactState state = TRY(cache_.Lookup(attempt_.id, key_));
    if (state.failure && !request_.retry_failed) {
      failure_is_new_ = false;
      return Failure(*state.failure);
    }
    if (!state.cached || request_.refresh) return std::nullopt;
    std::optional<index::CachedFile> file = state.input_checksum && request_.may_be_input
                                                ? InputFile()
                                                : TRY(cache_.OpenFile(attempt_.id, key_));
    if (!file) return std::nullopt;
    TRY(CopyOut(file->fd.get(), file->size));
    const ResolveReply known{.samples = state.samples.value_or(0),
                             .lost_samples = state.lost_samples,
                             .input_checksum = state.input_checksum};
    return Product{known, *std::move(file), attempt_.id, /*from_cache=*/true};
  }

  // These four run under the lock.
  Result<Product> Make() {
    if (std::optional<Product> cached = TRY(TakeFromCache())) return *std::move(cached);
    return request_.spec.format == exports::kView ? MakeView() : MakeExport();
  }

  Result<Product> MakeView() {
    index::WaitForClockToPass(attempt_.id.ctime_ns);
    likeness_ = TRY(cache_.Examine(attempt_.id, *request_.files));
    const std::vector<index::StoredRecording> candidates =
        TRY(cache_.LoadCandidates(attempt_.id, request_.place->path, likeness_.fingerprint));
    for (const index::StoredRecording& stored : candidates) {
      const bool may_improve = request_.refresh || stored.unwinder < unwind::kUnwinderVersion;
      Result<Product> product = MakeViewFrom(&stored, may_improve && stored.is_current);
      if (product && may_improve && !stored.is_current) {
        // Only now are they known to be this recording's.
        index::StoredRecording confirmed = stored;
        confirmed.is_current = true;
        Result<Product> improved = MakeViewFrom(&confirmed, true);
        if (improved || request_.refresh) return improved;
      }
      // Whatever the cause of a failure, the stored callchains may still serve.
      if (!product && may_improve && stored.is_current && !request_.refresh) {
        product = MakeViewFrom(&stored, false);
      }
      if (product || product.error().kind != ErrorKind::kStale) return product;
    }
    return MakeViewFrom(nullptr, false);
  }

  Result<Product> MakeViewFrom(const index::StoredRecording* stored, bool tries_again) {
    std::optional<index::StagedFile> file = TRY(cache_.Stage());
    Task task = attempt_.TaskFor(file->fd());
    task.wants_checksum = true;
    const timespec mtime = TRY(StatusOfFile(request_.files->main.get())).st_mtim;
    uint64_t date_ns = std::max<int64_t>(0, mtime.tv_sec) * uint64_t{1'000'000'000} + mtime.tv_nsec;
    Resolve verb{.tries_again = tries_again,
                 .returns_chains = stored == nullptr || tries_again,
                 .may_leave_as_is = request_.may_be_input};
    if (stored != nullptr) {
      task.stored = &stored->unwinding;
      verb.names = stored->names;
      // A copy has a later mtime, which would vouch for a binary that was built since.
      if (stored->date_ns != 0 && stored->date_ns < date_ns)
        date_ns = verb.date_ns = stored->date_ns;
    }
    Finished<Resolve> made = TRY(attempt_.MakeProfile(std::move(verb), task));
    ResolveReply& reply = made.reply;
    const std::optional<index::UnwindingRef>& unwound = made.raw.reply.unwound;
    if (!unwound && stored == nullptr)
      return Fail("bad reply from the worker: it has no callchains");
    const bool has_new_chains =
        unwound && (stored == nullptr || unwound->Checksum() != stored->checksum);
    const bool is_recording = reply.form == profile::Form::kRecording;
    if (!request_.may_be_input) reply.input_checksum.reset();
    if (is_recording) TakeFromArchive(reply.outline, file, made.raw.checksum);

    const bool is_whole = request_.spec.view.callchains == sanitize::CallchainFilter::kAll;
    index::CachedFile published =
        TRY(Publish({.samples = reply.samples,
                     .lost_samples = reply.lost_samples,
                     .file_checksum = reply.input_checksum.value_or(made.raw.checksum),
                     .is_input = reply.input_checksum.has_value(),
                     .unwound = has_new_chains ? &*unwound : nullptr,
                     .stored = stored,
                     .is_renewed = tries_again,
                     .new_names = &reply.new_names,
                     .names_resolved = reply.has_looked_up_names && is_whole,
                     .lacks_jit_names = reply.lacks_jit_names,
                     .date_ns = date_ns,
                     .likeness = likeness_},
                    *file));
    Product product{std::move(reply), std::move(published), attempt_.id};
    product.unwound = has_new_chains && is_recording;
    product.has_gained = has_new_chains || !product.new_names.empty();
    return product;
  }

  Result<Product> MakeExport() {
    JobRequest view_request = request_;
    view_request.spec = {.view = request_.spec.view};
    view_request.copy_fd = -1;
    view_request.may_be_input = true;
    const Attempt view_attempt{attempt_.runner, view_request, attempt_.id, false, attempt_.is_last};
    Result<Product> product = CachedJob(cache_, view_attempt, failure_is_new_).Make();
    if (!product) return product;

    index::StagedFile file = TRY(cache_.Stage());
    const perf::RecordingFiles view = AsInput(product->file.fd.get());
    Task task = attempt_.TaskFor(file.fd());
    task.wants_checksum = true;
    task.assignment.open_input = InputsOf({&view});
    // Without an mtime the input is asked for as resolved, which it is.
    const Finished<Answer> made =
        TRY(attempt_.runner.Run(Answer{{.inputs = {{}}, .format = request_.spec.format}}, task));
    if (!made.reply.failures.empty())
      return Fail("{}", PrintableLine(made.reply.failures[0].message));
    if (std::exchange(product->input_checksum, std::nullopt) &&
        TRY(index::RecordingId::Of(*request_.files)) != attempt_.id) {
      return KeepsChanging();
    }
    if (request_.spec.Format().is_tree()) TRY(exports::ListPackedTree(file.fd()));
    product->file = TRY(
        Publish({.lost_samples = product->lost_samples, .file_checksum = made.raw.checksum}, file));
    product->from_cache = false;
    return product;
  }

  // Puts what the archive has in the place of the view, if the view lacks any of that.
  void TakeFromArchive(const profile::Outline& outline, std::optional<index::StagedFile>& view,
                       uint64_t& checksum) {
    if (!request_.for_each_archived) return;
    const perf::RecordingFiles fresh = AsInput(view->fd());
    request_.for_each_archived(outline, [&](const perf::RecordingFiles& kept) -> Result<bool> {
      index::StagedFile file = TRY(cache_.Stage());
      Task task = attempt_.TaskFor(file.fd());
      task.wants_checksum = true;
      task.assignment.open_input = InputsOf({&kept, &fresh});
      const Finished<Join> joined = TRY(attempt_.runner.Run(Join{request_.spec.view}, task));
      if (joined.reply.fresh_gains) {
        view.emplace(std::move(file));
        checksum = joined.raw.checksum;
      }
      return joined.reply.is_same_recording;
    });
  }

  Result<index::CachedFile> Publish(index::Publication publication, index::StagedFile& file) {
    const uint64_t size = TRY(SizeOfFile(file.fd()));
    std::future<Result<>> copied =
        std::async(request_.copy_fd >= 0 ? std::launch::async : std::launch::deferred,
                   [&] { return CopyOut(file.fd(), size); });
    publication.id = attempt_.id;
    publication.place = *request_.place;
    publication.key = key_;
    TRY(cache_.Publish(publication, file));
    TRY(copied.get());
    if (publication.is_input) return InputFile();
    return index::CachedFile{.fd = file.TakeFd(), .size = size};
  }

  index::CachedFile InputFile() const {
    return {.fd = Duplicate(request_.files->main.get()), .size = attempt_.id.size};
  }

  Result<> CopyOut(int fd, uint64_t size) {
    if (request_.copy_fd < 0) return {};
    TRY(EmptyOutput(request_.copy_fd));
    const Result<> copied = CopyRange(fd, 0, size, request_.copy_fd);
    if (!copied) failure_is_new_ = false;
    return copied ? copied : InContext(request_.copy_name, copied.error());
  }

  index::Cache& cache_;
  const Attempt& attempt_;
  bool& failure_is_new_;
  const JobRequest& request_ = attempt_.request;
  const std::string key_ = ArtifactKey(request_.spec);
  index::Likeness likeness_;
};

}  // namespace

Result<Product> MakeThroughCache(index::Cache& cache, const Attempt& attempt,
                                 bool& failure_is_new) {
  return CachedJob(cache, attempt, failure_is_new).Run();
}

}  // namespace unwindfs::job
