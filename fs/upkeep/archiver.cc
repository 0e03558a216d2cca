#include "fs/upkeep/archiver.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "fs/tree/paths.h"
#include "fs/upkeep/partial_file.h"

namespace unwindfs::upkeep {
namespace {

constexpr const char* kRefusal =
    "nothing is archived: the archive is anonymous, and this mount's views are standard; mount "
    "with policy=anonymous, or give archive= a new directory";

// The archive takes whole chains, since the recording may go. A mount filters what it shows.
const tree::ViewFile& WholeViewStep(const sanitize::ViewOptions& mount) {
  static const tree::ViewFile step{.name = "(whole view)",
                                   .callchains = sanitize::CallchainFilter::kAll};
  return mount.callchains == sanitize::CallchainFilter::kAll ? tree::MainView() : step;
}

Result<> CheckUnchanged(const tree::SourceEntry& entry, const index::RecordingId& now) {
  if (now == *entry.recording) return {};
  return FailWith(ESTALE, "it has changed");
}

// The mtime tells whoever deletes recordings that this one is archived.
void TakeMtime(const std::string& path, timespec mtime) {
  const std::array<timespec, 2> times = {mtime, mtime};
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 &&
      (status.st_mtim.tv_sec != mtime.tv_sec || status.st_mtim.tv_nsec != mtime.tv_nsec)) {
    utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
}

// In a note's `named_ns`, so that the recording is looked at again.
constexpr int64_t kNotYetNamed = -1;

}  // namespace

const tree::ViewFile& ArchiveStep() {
  static const tree::ViewFile step{.name = "(archive)"};
  return step;
}

Archiver::Archiver(const Config& config, const tree::Source& source, tree::Views& views)
    : config_(config),
      source_(source),
      views_(views),
      archive_(config, [this] { return FreshLinks(); }),
      catalog_(views.catalog()) {}

void Archiver::CheckPolicy() {
  if (admission_ == Admission::kOpen) return;
  // An archive that cannot be read fails each recording in its turn.
  (void)TakesThisPolicy();
}

Result<bool> Archiver::TakesThisPolicy() {
  TRY(catalog_.Update());
  const bool is_refused =
      config_.view.policy == sanitize::Policy::kStandard && catalog_.IsAnonymous();
  if (admission_ == Admission::kUnknown) catalog_.RememberIfAnonymous();
  admission_ = is_refused ? Admission::kRefused : Admission::kOpen;
  const tree::ViewRequest whole{.file = &ArchiveStep()};
  if (is_refused) {
    views_.NoteFailure(whole, {.message = kRefusal});
  } else {
    views_.NoteSuccess(whole);
  }
  return !is_refused;
}

index::ArchivedState Archiver::StateOf(const tree::SourceEntry& entry) const {
  return views_.cache()
      .LookupArchived(*entry.recording, config_.archive_dir)
      .value_or(index::ArchivedState());
}

bool Archiver::NeedsWork(const tree::SourceEntry& entry) const {
  if (admission_ == Admission::kRefused) return false;
  const auto [named_ns, note] = StateOf(entry);
  return !note || note->named_ns != named_ns || note->path != entry.path ||
         !archive_.HasFile(note->view);
}

Result<> Archiver::CheckArchived(const tree::SourceEntry& entry) const {
  if (admission_ == Admission::kRefused) return Fail("{}: {}", entry.path, kRefusal);
  const auto failure = views_.FailureOf({entry.path, *entry.recording, &ArchiveStep()});
  if (failure) return Fail("{}", *failure);
  const index::ArchivedState state = StateOf(entry);
  if (state.note && state.note->named_ns != kNotYetNamed && archive_.HasFile(state.note->view)) {
    return {};
  }
  return Fail("{}: the archive lacks its profile or its names: see 'unwindfs status'", entry.path);
}

std::vector<std::string> Archiver::GainedNames(int64_t since_ns) const {
  return views_.cache()
      .WithNamesToArchive(config_.archive_dir, since_ns)
      .value_or(std::vector<std::string>());
}

bool Archiver::Keep(const tree::SourceEntry& entry, const tree::JobContext& context) {
  const tree::ViewRequest request{entry.path, *entry.recording, &ArchiveStep()};
  const Result<> kept = TryToKeep(entry, context);
  if (kept) {
    views_.NoteSuccess(request);
    return true;
  }
  if (context.stop.stop_requested()) return true;
  if (kept.error().errno_value == EBUSY) return false;
  const Result<tree::SourceEntry> now = source_.Inspect(entry.path);
  if (!now || now->recording != entry.recording) return false;
  views_.NoteFailure(request, InContext(entry.path + ": cannot archive", kept.error()).value());
  return true;
}

Result<> Archiver::TryToKeep(const tree::SourceEntry& entry, const tree::JobContext& context) {
  const index::RecordingId& id = *entry.recording;
  const tree::ViewRequest whole{entry.path, id, &WholeViewStep(config_.view)};
  Work work{.entry = entry,
            .context = context,
            .mark = {.owner = id.owner, .source = archive_.source_tag()},
            .view = TRY(views_.Make(whole, context))};
  // The view is taken again after this, so it has the names that were stored by then.
  const index::ArchivedState state = TRY(views_.cache().LookupArchived(id, config_.archive_dir));
  work.view = TRY(views_.Make(whole, context));
  TRY(CheckUnchanged(entry, work.view->id));
  if (const auto in_place = work.view->in_place) {
    work.view = std::make_shared<tree::Content>(tree::Content{TRY(in_place->CopyToMemory()), id});
  }
  work.has_names =
      config_.view.names == sanitize::NamesMode::kOff || views_.Peek(whole).names_resolved;
  if (!work.has_names) work.entry.status.st_mtim = {.tv_nsec = UTIME_NOW};

  const perf::RecordingFiles view = job::AsInput(work.view->file.fd.get());
  const job::SurveyReply survey =
      TRY(views_.producer().runner().Run(job::Survey{1}, TaskFor(work, {&view}))).reply;
  if (survey.outlines.empty()) return Fail("its view cannot be read");
  work.mark.outline = survey.outlines.begin()->second;
  work.mark.outline->policy = config_.view.policy;

  // A background job soon gives up its place, since other recordings' binaries may be about to go.
  const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
  const auto may_wait = [&] {
    return !context.stop.stop_requested() &&
           (context.urgency == tree::Urgency::kReader || std::chrono::steady_clock::now() < until);
  };
  return archive_.Exclusively(may_wait, [&]() -> Result<> {
    if (!TRY(TakesThisPolicy())) return {};
    const std::string archived = TRY(PutIn(work));
    // The path may only now lead to a profile that the view was made without.
    views_.FollowArchive(whole, archived != entry.path);
    return views_.cache().NoteArchived(
        id, config_.archive_dir,
        {entry.path, archived, work.has_names ? state.named_ns : kNotYetNamed});
  });
}

job::Task Archiver::TaskFor(const Work& work, std::vector<const perf::RecordingFiles*> inputs) {
  return {.assignment = {.name = work.entry.path,
                         .open_input = job::InputsOf(std::move(inputs)),
                         .stop = work.context.stop},
          .owner = work.mark.owner};
}

Result<std::string> Archiver::PutIn(const Work& work) {
  const std::string& path = work.entry.path;
  // Before the search, since this may move the very profile that is looked for.
  TRY(archive_.ClearWayTo(path));
  std::string found;
  const auto improve = [&](const perf::RecordingFiles& archived) -> Result<bool> {
    if (TRY(ImproveIfSame(work, archived))) found = archived.name;
    return !found.empty();
  };
  TRY(catalog_.ForEachLike(work.mark.outline.value(), work.mark.owner, path, improve));
  if (!found.empty()) return LeadTo(work, found).map([&found] { return found; });
  TRY(archive_.Store(work.entry, work.mark, work.view->file));
  catalog_.Add(path, work.mark.outline.value());
  if (config_.view.policy == sanitize::Policy::kAnonymous) catalog_.RememberIfAnonymous();
  Log(LogLevel::kInfo, "{}: archived{}", path, work.has_names ? "" : ", so far without its names");
  return path;
}

Result<bool> Archiver::ImproveIfSame(const Work& work, const perf::RecordingFiles& archived) {
  if (HasSameBytes(archived.main.get(), work.view->file)) return true;
  const perf::RecordingFiles fresh = job::AsInput(work.view->file.fd.get());
  index::CachedFile better{.fd = TRY(CreateMemoryFile())};
  job::Task task = TaskFor(work, {&archived, &fresh});
  task.assignment.output_fd = better.fd.get();
  const Result<job::Finished<job::Join>> joined = views_.producer().runner().Run(job::Join{}, task);
  if (!joined) return InContext(archived.name, joined.error());
  if (!joined->reply.kept_gains) return joined->reply.is_same_recording;

  // It stays the profile of the SOURCE that archived it.
  tree::ArchiveMark mark = work.mark;
  mark.source = tree::ReadArchiveMark(archived.main.get()).value_or(mark).source;
  better.size = TRY(SizeOfFile(better.fd.get()));
  TRY(archive_.Replace(archived, mark, better));
  Log(LogLevel::kInfo, "{}: added names or frames to the archived profile", work.entry.path);
  return true;
}

// For moving a profile aside, after which the catalog is wrong.
Result<tree::ArchiveLinks> Archiver::FreshLinks() {
  catalog_.Expire();
  TRY(catalog_.Update());
  catalog_.Expire();
  return catalog_.Links();
}

// The recording's path comes to lead to its profile, but two SOURCEs do not take turns at a name.
Result<> Archiver::LeadTo(const Work& work, const std::string& archived) {
  const std::string& path = work.entry.path;
  const bool had_this_name = IsOrWasAt(archived, path);
  if (had_this_name && work.has_names) {
    TakeMtime(tree::ChildPath(config_.archive_dir, archived), work.entry.status.st_mtim);
  }
  const std::string there = tree::ChildPath(config_.archive_dir, path);
  const UniqueFd fd(open(there.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const std::string source = tree::ReadArchiveMark(fd.get()).value_or(tree::ArchiveMark()).source;
  const bool is_of_another_source = !source.empty() && source != archive_.source_tag();
  if (archived == path || (had_this_name && is_of_another_source)) {
    return archive_.ShowAsOwn(path, archived);
  }
  std::error_code error;
  const bool is_new =
      !std::filesystem::equivalent(there, tree::ChildPath(config_.archive_dir, archived), error);
  TRY(archive_.Link(work.entry, archived));
  if (is_new) {
    Log(LogLevel::kInfo, "{}: already archived as {}, and linked to that", path, archived);
  }
  return {};
}

}  // namespace unwindfs::upkeep
