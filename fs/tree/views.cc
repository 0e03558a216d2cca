#include "fs/tree/views.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <system_error>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/explain/explain.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {
namespace {

Outcome MakeContent(index::CachedFile file, const index::RecordingId& id, const ViewFile& shown) {
  auto content = std::make_shared<Content>(Content{.file = std::move(file), .id = id});
  const int fd = content->file.fd.get();
  struct statx facts {};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &facts) != 0) {
    return FailErrno("cannot examine a cached file");
  }
  content->stamp = facts.stx_ino ^ uint64_t { facts.stx_btime.tv_nsec } << 32;
  if (shown.IsTree()) content->entries = TRY(exports::ListPackedTree(fd));
  return content;
}

// False when the recording is gone or the daemon is stopping.
bool IsAboutRecording(const Error& error) {
  return error.errno_value != ENOENT && error.errno_value != ECANCELED;
}

// To a reader ENOENT means that the recording is gone, so a job's own ENOENT becomes EIO.
Error WithoutEnoent(Error error) {
  if (error.errno_value == ENOENT) error.errno_value = EIO;
  return error;
}

// What a reader gets when the recording could not be converted.
Outcome AfterFailure(const ViewRequest& request, const Error& error) {
  if (request.file->format != exports::kReport || !IsAboutRecording(error)) {
    return Failure(error);
  }
  const std::string json = explain::FailureJson(error.message);
  index::CachedFile file{.fd = TRY(CreateMemoryFile()), .size = json.size()};
  TRY(WriteAll(file.fd.get(), AsBytes(json)));
  return MakeContent(std::move(file), request.id, *request.file);
}

}  // namespace

std::string ViewRequest::Label() const {
  return Place{.role = Role::kFile, .path = path, .file = file}.PathInMount();
}

Views::Views(const Config& config, const Source& source, index::Cache& cache)
    : config_(config),
      inputs_(config, source),
      cache_(cache),
      producer_(config.job, &cache),
      scheduler_(config.jobs) {}

std::string Views::KeyOf(const ViewRequest& request) const {
  return job::ArtifactKey(request.file->Spec(config_.view));
}

index::ArtifactState Views::Peek(const ViewRequest& request) {
  // When the index cannot be read, the job that follows says why.
  index::ArtifactState state =
      cache_.Lookup(request.id, KeyOf(request)).value_or(index::ArtifactState{});
  if (state.failure) {
    state.failure =
        ForReaders(request, InContext(request.path, WithoutEnoent(*state.failure)).value());
  }
  return state;
}

std::vector<std::optional<uint64_t>> Views::PeekSizes(std::span<const index::RecordingId> ids) {
  return cache_.SizesOf(ids, KeyOf({.file = &MainView()}))
      .value_or(std::vector<std::optional<uint64_t>>(ids.size()));
}

Outcome Views::InPlace(OpenInput input, const index::RecordingId& id, uint64_t checksum) {
  auto profile = std::make_shared<ProfileInPlace>(std::move(input.files.main), id, checksum,
                                                  std::move(input.place.path), in_place_guard_);
  return std::make_shared<Content>(
      Content{.file = {.size = id.size}, .id = id, .in_place = std::move(profile)});
}

void Views::Obtain(const ViewRequest& request, Urgency urgency, Scheduler::Done done) {
  FollowArchive(request, true);
  std::string key = KeyOf(request);
  if (request.file == &WarmFile()) {
    // A job that is running already may have looked before the names came.
    key += fmt::format(" {}", ++warmings_);
  } else if (Result<std::optional<index::CachedFile>> file = cache_.OpenFile(request.id, key);
             file && *file) {
    return done(MakeContent(std::move(**file), request.id, *request.file));
  } else if (const index::ArtifactState state = Peek(request); state.failure) {
    return done(AfterFailure(request, *state.failure));
  } else if (state.input_checksum) {
    Result<OpenInput> input = inputs_.Open(request.path);
    if (input && index::RecordingId::Of(input->files) == request.id) {
      return done(InPlace(*std::move(input), request.id, *state.input_checksum));
    }
  }
  scheduler_.Submit(
      {.path = request.path, .id = request.id, .key = std::move(key), .label = request.Label()},
      urgency, [this, request](const JobContext& context) { return Make(request, context); },
      std::move(done));
}

void Views::RunInBackground(const ViewRequest& request, Scheduler::Work work,
                            Scheduler::Done done) {
  scheduler_.Submit({.path = request.path,
                     .id = request.id,
                     .key = std::string(request.file->name),
                     .label = request.Label()},
                    Urgency::kBackground, std::move(work), std::move(done));
}

void Views::FollowArchive(const ViewRequest& request, bool may_have_more) {
  struct stat status {};
  if (config_.archive_dir.empty() ||
      stat(ChildPath(config_.archive_dir, request.path).c_str(), &status) != 0)
    return;
  const int64_t ctime_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  // When the index cannot be read, the job that follows says why.
  (void)cache_.NoteArchivedCtime(request.id, ctime_ns, may_have_more);
}

Outcome Views::Make(const ViewRequest& request, const JobContext& context) {
  FollowArchive(request, true);
  Outcome outcome = Produce(request, context);
  if (outcome) {
    FollowArchive(request, false);
    NoteSuccess(request);
    ++products_;
    if (on_converted_ && context.urgency == Urgency::kReader) on_converted_(request, context);
    return outcome;
  }
  const Error& error = outcome.error();
  if (IsAboutRecording(error)) ShowFailure(KeyOf(request), request, error);
  return AfterFailure(request, ForReaders(request, error));
}

Outcome Views::Produce(const ViewRequest& request, const JobContext& context) {
  OpenInput input = TRY(inputs_.Open(request.path));
  const perf::RecordingFiles& files = input.files;
  // Readers were admitted for one owner's file, and another may have been put in its place since.
  const auto check_owner = [&](const index::RecordingId& id) -> Result<> {
    if (id.owner == request.id.owner) return {};
    return FailWith(ENOENT, "{} was replaced by another user's recording", request.path);
  };
  TRY(check_owner(TRY(index::RecordingId::Of(files))));
  job::ArchiveSearch search;
  if (!config_.archive_dir.empty()) {
    search = [&](const profile::Outline& outline, const job::VisitArchived& visit) {
      // An archive that is out of reach keeps no recording from being read.
      const Result<> searched =
          catalog_.ForEachLike(outline, request.id.owner, request.path, visit);
      if (!searched)
        Log(LogLevel::kWarning, "{}: archive: {}", request.path, searched.error().message);
    };
  }
  Result<job::Product> product =
      producer_.Produce({.files = &files,
                         .place = input.place,
                         .spec = request.file->Spec(config_.view),
                         .refresh = request.file == &WarmFile(),
                         .is_quiet = request.file == &WarmFile() && Peek(request).samples,
                         .background = context.urgency != Urgency::kReader,
                         .stop = context.stop,
                         .awaited = context.awaited,
                         .on_progress = context.on_progress,
                         .on_naming = context.on_naming,
                         .for_each_archived = search,
                         .may_be_input = true});
  if (!product) return Failure(WithoutEnoent(product.error()));
  TRY(check_owner(product->id));
  if (product->unwound) {
    Log(LogLevel::kInfo, "{}: unwound {} samples", request.path, product->samples);
  }
  if (product->input_checksum) {
    return InPlace(std::move(input), product->id, *product->input_checksum);
  }
  return MakeContent(std::move(product->file), product->id, *request.file);
}

Error Views::ForReaders(const ViewRequest& request, Error error) const {
  // What is wrong with a recording is told without quoting it. What went wrong on this machine may
  // name a directory, a user or a process.
  if (config_.view.policy == sanitize::Policy::kAnonymous && error.kind == ErrorKind::kSystem) {
    error.message = fmt::format(
        "{}: {}; the daemon's log has the details", request.path,
        std::generic_category().message(error.errno_value != 0 ? error.errno_value : EIO));
  }
  return error;
}

void Views::NoteFailure(const ViewRequest& request, const Error& error) {
  ShowFailure(request.Label(), request, error);
}

void Views::ShowFailure(const std::string& key, const ViewRequest& request, const Error& error) {
  const bool is_new = cache_.failures().Show(key, {.id = request.id,
                                                   .path = request.path,
                                                   .label = request.Label(),
                                                   .message = ForReaders(request, error).message});
  if (is_new) Log(LogLevel::kError, "{}", error.message);
}

void Views::NoteSuccess(const ViewRequest& request) { cache_.failures().Unshow(request.Label()); }

std::optional<std::string> Views::FailureOf(const ViewRequest& request) const {
  for (const index::ShownFailure& failure : RecentFailures()) {
    if (failure.id == request.id && failure.label == request.Label()) return failure.message;
  }
  return std::nullopt;
}

}  // namespace unwindfs::tree
