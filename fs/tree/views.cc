#include "fs/tree/views.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>
#include <system_error>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/explain/explain.h"

namespace unwindfs::tree {
namespace {

constexpr size_t kMaxRecentFailures = 64;

Outcome MakeContent(index::CachedFile file, const index::RecordingId& id, job::ArtifactKind kind) {
  auto content = std::make_shared<Content>(Content{.file = std::move(file), .id = id});
  const int fd = content->file.fd.get();
  struct statx facts {};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &facts) != 0) {
    return FailErrno("cannot examine a cached file");
  }
  content->stamp = facts.stx_ino ^ uint64_t { facts.stx_btime.tv_nsec } << 32;
  if (job::IsTree(kind)) content->entries = TRY(job::ListPackedTree(fd));
  return content;
}

// As against its being gone, or the daemon's stopping.
bool IsAboutRecording(const Error& error) {
  return error.errno_value != ENOENT && error.errno_value != ECANCELED;
}

// Of a job's error, fresh or remembered. To a reader ENOENT means that the recording is gone.
Error WithoutEnoent(Error error) {
  if (error.errno_value == ENOENT) error.errno_value = EIO;
  return error;
}

// What a reader gets when the recording could not be converted.
Outcome AfterFailure(const Wanted& wanted, const Error& error) {
  if (wanted.offering->kind != job::ArtifactKind::kReport || !IsAboutRecording(error)) {
    return Failure(error);
  }
  const std::string json = explain::FailureJson(error.message);
  index::CachedFile file{.fd = TRY(CreateMemoryFile()), .size = json.size()};
  TRY(WriteAll(file.fd.get(), AsBytes(json)));
  return MakeContent(std::move(file), wanted.id, job::ArtifactKind::kReport);
}

}  // namespace

std::string Wanted::Label() const {
  return Place{.role = Role::kFile, .path = path, .offering = offering}.PathInMount();
}

Views::Views(const Config& config, const Source& source, index::Cache& cache)
    : config_(config),
      source_(source),
      cache_(cache),
      producer_(config.job, &cache),
      scheduler_(config.jobs) {}

std::string Views::KeyOf(const Wanted& wanted) const {
  return job::ArtifactKey(wanted.offering->Spec(config_.view));
}

index::ArtifactState Views::Peek(const Wanted& wanted) {
  // When the index cannot be read, the job that follows says why.
  index::ArtifactState state =
      cache_.Lookup(wanted.id, KeyOf(wanted)).value_or(index::ArtifactState{});
  if (state.failure) {
    state.failure =
        ForReaders(wanted, InContext(wanted.path, WithoutEnoent(*state.failure)).value());
  }
  return state;
}

void Views::Obtain(const Wanted& wanted, Urgency urgency, Scheduler::Done done) {
  std::string key = KeyOf(wanted);
  if (Result<std::optional<index::CachedFile>> file = cache_.OpenFile(wanted.id, key);
      file && *file) {
    return done(MakeContent(std::move(**file), wanted.id, wanted.offering->kind));
  }
  if (const std::optional<Error> failure = Peek(wanted).failure) {
    return done(AfterFailure(wanted, *failure));
  }
  scheduler_.Submit(
      {.path = wanted.path, .id = wanted.id, .key = std::move(key), .label = wanted.Label()},
      urgency, [this, wanted](const JobContext& context) { return Make(wanted, context); },
      std::move(done));
}

Outcome Views::Await(const Wanted& wanted, Urgency urgency) {
  const auto promise = std::make_shared<std::promise<Outcome>>();
  std::future<Outcome> future = promise->get_future();
  Obtain(wanted, urgency, [promise](const Outcome& outcome) { promise->set_value(outcome); });
  return future.get();
}

void Views::OnConverted(std::function<void(const std::string&)> listener) {
  on_converted_ = std::move(listener);
}

Outcome Views::Make(const Wanted& wanted, const JobContext& context) {
  Outcome outcome = Produce(wanted, context);
  if (outcome) {
    NoteSuccess(wanted);
    ++products_;
    if (on_converted_ && context.urgency == Urgency::kReader) on_converted_(wanted.path);
    return outcome;
  }
  const Error& error = outcome.error();
  if (IsAboutRecording(error)) NoteFailure(wanted, error);
  return AfterFailure(wanted, ForReaders(wanted, error));
}

Outcome Views::Produce(const Wanted& wanted, const JobContext& context) {
  const perf::RecordingFiles files = TRY(source_.OpenRecording(wanted.path));
  // Readers were admitted for one owner's file, and another may have been put in its place since.
  const auto check_owner = [&](const index::RecordingId& id) -> Result<> {
    if (id.owner == wanted.id.owner) return {};
    errno = ENOENT;
    return FailErrno("{} was replaced by another user's recording", wanted.path);
  };
  TRY(check_owner(TRY(index::RecordingId::Of(files))));
  Result<job::Product> product =
      producer_.Produce({.files = &files,
                         .place = source_.PlaceOf(wanted.path),
                         .spec = wanted.offering->Spec(config_.view),
                         .background = context.urgency != Urgency::kReader,
                         .stop = context.stop,
                         .on_progress = context.on_progress});
  if (!product) return Failure(WithoutEnoent(product.error()));
  TRY(check_owner(product->id));
  if (product->unwound) {
    Log(LogLevel::kInfo, "{}: unwound {} samples", wanted.path, product->samples);
  }
  return MakeContent(std::move(product->file), product->id, wanted.offering->kind);
}

Error Views::ForReaders(const Wanted& wanted, Error error) const {
  // What is wrong with a recording is told without quoting it. What went wrong on this machine may
  // name a directory, a user or a process.
  if (config_.view.policy == sanitize::Policy::kAnonymous && error.kind == ErrorKind::kSystem) {
    error.message = fmt::format(
        "{}: {}; the daemon's log has the details", wanted.path,
        std::generic_category().message(error.errno_value != 0 ? error.errno_value : EIO));
  }
  return error;
}

void Views::NoteFailure(const Wanted& wanted, const Error& error) {
  RecentFailure failure{wanted, ForReaders(wanted, error).message};
  {
    const std::lock_guard lock(failures_mutex_);
    // All that is made of a bad recording fails alike.
    const auto is_same = [&](const RecentFailure& other) {
      return other.wanted.id == wanted.id && other.message == failure.message;
    };
    if (std::any_of(failures_.begin(), failures_.end(), is_same)) return;
    failures_.push_back(std::move(failure));
    if (failures_.size() > kMaxRecentFailures) failures_.pop_front();
  }
  Log(LogLevel::kError, "{}", error.message);
}

void Views::NoteSuccess(const Wanted& wanted) {
  const std::lock_guard lock(failures_mutex_);
  std::erase_if(failures_, [&](const RecentFailure& failure) {
    return failure.wanted.path == wanted.path && failure.wanted.offering == wanted.offering;
  });
}

std::vector<RecentFailure> Views::RecentFailures() const {
  const std::lock_guard lock(failures_mutex_);
  return {failures_.begin(), failures_.end()};
}

}  // namespace unwindfs::tree
