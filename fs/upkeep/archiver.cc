#include "fs/upkeep/archiver.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <utility>

#include "convert/base/log.h"
#include "fs/upkeep/partial_file.h"
#include "index/fingerprint.h"

namespace unwindfs::upkeep {
namespace {

constexpr const char* kRefusal =
    "nothing is archived: the archive is anonymous, and this mount's views are standard; mount "
    "with policy=anonymous, or give archive= a new directory";

// The archive takes whole chains, since a view is never made again. A mount filters what it shows.
const tree::ViewFile& WholeViewStep(const sanitize::ViewOptions& mount) {
  static const tree::ViewFile step{.name = "(whole view)",
                                   .callchains = sanitize::CallchainFilter::kAll};
  return mount.callchains == sanitize::CallchainFilter::kAll ? tree::MainView() : step;
}

const tree::ViewFile& BundleStep() {
  static const tree::ViewFile step{.name = "symbols.tar.zst",
                                   .format = exports::kBundle,
                                   .callchains = sanitize::CallchainFilter::kAll};
  return step;
}

Result<> CheckUnchanged(const tree::SourceEntry& entry, const index::RecordingId& now) {
  if (now == *entry.recording) return {};
  errno = ESTALE;
  return FailErrno("it has changed");
}

bool HasMarkOf(const std::optional<tree::ArchiveMark>& mark, const tree::ArchiveMark& wanted) {
  return mark && mark->content == wanted.content && mark->owner == wanted.owner;
}

// The mtime tells whoever deletes recordings that this one is archived.
void TakeMtime(const perf::RecordingFiles& archived, timespec mtime) {
  const std::array<timespec, 2> times = {mtime, mtime};
  for (const UniqueFd* fd : {&archived.bundle, &archived.main}) {
    struct stat status {};
    if (fstat(fd->get(), &status) == 0 &&
        (status.st_mtim.tv_sec != mtime.tv_sec || status.st_mtim.tv_nsec != mtime.tv_nsec)) {
      futimens(fd->get(), times.data());
    }
  }
}

}  // namespace

const tree::ViewFile& ArchiveStep() {
  static const tree::ViewFile step{.name = "(archive)", .format = exports::kBundle};
  return step;
}

Archiver::Archiver(const Config& config, const tree::Source& source, tree::Views& views)
    : config_(config),
      source_(source),
      views_(views),
      archive_(config),
      catalog_(config.archive_dir) {}

void Archiver::CheckPolicy() {
  if (admission_ == Admission::kOpen) return;
  // An archive that cannot be read fails each recording in its turn.
  Catalog own(config_.archive_dir);
  (void)TakesThisPolicy(own);
}

Result<bool> Archiver::TakesThisPolicy(Catalog& catalog) {
  TRY(catalog.Update());
  const bool is_refused =
      config_.view.policy == sanitize::Policy::kStandard && catalog.IsAnonymous();
  if (admission_ == Admission::kUnknown) catalog.RememberIfAnonymous();
  admission_ = is_refused ? Admission::kRefused : Admission::kOpen;
  const tree::ViewRequest whole{.file = &ArchiveStep()};
  if (is_refused) {
    views_.NoteFailure(whole, {.message = kRefusal});
  } else {
    views_.NoteSuccess(whole);
  }
  return !is_refused;
}

bool Archiver::NeedsWork(const tree::SourceEntry& entry) const {
  if (admission_ == Admission::kRefused) return false;
  const auto [named_ns, note] = views_.cache()
                                    .LookupArchived(*entry.recording, config_.archive_dir)
                                    .value_or(index::ArchivedState());
  return !note || note->named_ns != named_ns || note->path != entry.path ||
         !archive_.HasViewAndBundle(note->view);
}

Result<> Archiver::CheckArchived(const tree::SourceEntry& entry) const {
  if (admission_ == Admission::kRefused) return Fail("{}: {}", entry.path, kRefusal);
  const std::string label = tree::ViewRequest{entry.path, *entry.recording, &ArchiveStep()}.Label();
  for (const index::ShownFailure& failure : views_.RecentFailures()) {
    if (failure.id == *entry.recording && failure.label == label)
      return Fail("{}", failure.message);
  }
  const index::ArchivedState state = views_.cache()
                                         .LookupArchived(*entry.recording, config_.archive_dir)
                                         .value_or(index::ArchivedState());
  if (state.note && archive_.HasViewAndBundle(state.note->view)) return {};
  return Fail("{}: the archive lacks its view or its bundle: see 'unwindfs status'", entry.path);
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
  const perf::RecordingFiles files = TRY(source_.OpenRecording(entry.path));
  Work work{
      .entry = entry,
      .context = context,
      .mark = {.owner = id.owner, .policy = config_.view.policy, .source = archive_.source_tag()}};
  work.view = TRY(views_.Make({entry.path, id, &WholeViewStep(config_.view)}, context));
  TRY(CheckUnchanged(entry, work.view->id));
  const index::ArchivedState state = TRY(views_.cache().LookupArchived(id, config_.archive_dir));
  work.mark.content =
      state.note ? state.note->content : TRY(index::HashOfContent(files, context.stop));
  // A job reports its own failure, and the bundle is then added at a later scan.
  if (!views_.Peek({entry.path, id, &tree::NamesFile()}).failure) {
    const tree::Outcome bundle = views_.Make({entry.path, id, &BundleStep()}, context);
    if (!bundle && context.stop.stop_requested()) return Failure(bundle.error());
    work.bundle = bundle.value_or(nullptr);
  }
  TRY(CheckUnchanged(entry, TRY(index::RecordingId::Of(files))));

  // Noted without a view, so that another attempt does not read the recording again.
  if (!state.note) {
    TRY(views_.cache().NoteArchived(id, config_.archive_dir, {work.mark.content, entry.path}));
  }

  // A background job soon gives up its place, since other recordings' binaries may be about to go.
  const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
  const auto may_wait = [&] {
    return !context.stop.stop_requested() &&
           (context.urgency == tree::Urgency::kReader || std::chrono::steady_clock::now() < until);
  };
  return archive_.Exclusively(may_wait, [&]() -> Result<> {
    if (!TRY(TakesThisPolicy(catalog_))) return {};
    // Before the search, since this may move the very view that is looked for.
    TRY(archive_.ClearWayTo(entry.path, [this] { return FreshLinks(); }));
    TRY(catalog_.Update());
    std::optional<perf::RecordingFiles> archived = TRY(Find(work));
    const std::string view_path = archived ? archived->name : entry.path;
    TRY(archived ? Update(work, *std::move(archived)) : Store(work));
    return views_.cache().NoteArchived(id, config_.archive_dir,
                                       {work.mark.content, entry.path, view_path, state.named_ns});
  });
}

// A view without a mark is compared with one that is made now, under its own policy.
Result<bool> Archiver::IsViewOf(const Work& work, const perf::RecordingFiles& archived) {
  const int fd = archived.main.get();
  if (const std::optional<tree::ArchiveMark> mark = tree::ReadArchiveMark(fd)) {
    return HasMarkOf(mark, work.mark);
  }
  // Only a mount with allow_other leaves the recording's owner on a view.
  const uid_t owner = tree::OwnerOfArchivedView(fd);
  if (owner != work.mark.owner && owner != geteuid()) return false;
  tree::ArchiveMark mark = work.mark;
  mark.policy = PolicyOfArchivedView(fd).value_or(mark.policy);
  index::CachedFile other;
  if (mark.policy != work.mark.policy) {
    const perf::RecordingFiles files = TRY(source_.OpenRecording(work.entry.path));
    other = TRY(views_.producer().Produce({.files = &files,
                                           .place = source_.PlaceOf(work.entry.path),
                                           .spec = {.view = {.policy = mark.policy}},
                                           .stop = work.context.stop}))
                .file;
  }
  const index::CachedFile& view = other.fd ? other : work.view->file;
  if (!AreViewsOfOneRecording(fd, view.fd.get()) && !HasSameBytes(fd, view)) return false;
  // What `perf inject` makes of a recording has its ids and times, but more binaries.
  struct stat status {};
  const bool is_namesake =
      IsOrWasAt(archived.name, work.entry.path) ||
      (fstat(fd, &status) == 0 && status.st_mtim.tv_sec == work.entry.status.st_mtim.tv_sec);
  if (!is_namesake && !KnowsBinariesOf(fd, view.fd.get())) return false;
  tree::WriteArchiveMark(fd, mark);
  return true;
}

Result<std::optional<perf::RecordingFiles>> Archiver::Find(const Work& work) {
  const tree::SourceEntry& entry = work.entry;
  for (bool is_fresh = false;; is_fresh = true) {
    std::vector<std::pair<std::string, bool>> likely = {{entry.path, false}};
    for (const CatalogEntry& view : catalog_.views()) {
      if (HasMarkOf(view.mark, work.mark)) likely.emplace_back(view.path, true);
    }
    for (const CatalogEntry& view : catalog_.views()) {
      if (!view.mark) likely.emplace_back(view.path, false);
    }
    bool has_moved = false;
    for (const auto& [path, was_marked] : likely) {
      Result<perf::RecordingFiles> archived = archive_.Open(path);
      if (archived && TRY(IsViewOf(work, *archived))) return *std::move(archived);
      has_moved |= was_marked;
    }
    if (is_fresh || !has_moved) return std::nullopt;
    catalog_.Expire();
    TRY(catalog_.Update());
  }
}

// For moving a view aside, after which the catalog is wrong.
Result<ArchiveLinks> Archiver::FreshLinks() {
  catalog_.Expire();
  TRY(catalog_.Update());
  catalog_.Expire();
  return catalog_.links();
}

Result<> Archiver::Store(const Work& work) {
  TRY(archive_.Store(work.entry, work.mark, work.view->file,
                     work.bundle ? &work.bundle->file : nullptr, [this] { return FreshLinks(); }));
  catalog_.Add({.path = work.entry.path, .mark = work.mark});
  if (work.mark.policy == sanitize::Policy::kAnonymous) catalog_.RememberIfAnonymous();
  Log(LogLevel::kInfo, "{}: archived{}", work.entry.path,
      work.bundle ? "" : ", so far without its names");
  return {};
}

bool Archiver::IsOfAnotherSource(const std::string& path) const {
  const Result<perf::RecordingFiles> archived = archive_.Open(path);
  if (!archived) return false;
  const std::optional<tree::ArchiveMark> mark = tree::ReadArchiveMark(archived->main.get());
  return mark && !mark->source.empty() && mark->source != archive_.source_tag();
}

// The recording's path comes to lead to its view, but two SOURCEs do not take turns at a name.
Result<> Archiver::Update(const Work& work, perf::RecordingFiles archived) {
  const std::string& path = work.entry.path;
  const bool had_this_name = IsOrWasAt(archived.name, path);
  if (had_this_name) TakeMtime(archived, work.entry.status.st_mtim);
  if (archived.name == path || (had_this_name && IsOfAnotherSource(path))) {
    TRY(archive_.ShowAsOwn(path, archived.name));
  } else {
    const auto link = catalog_.links().find(path);
    const bool is_new = link == catalog_.links().end() || link->second != archived.name;
    TRY(archive_.Link(work.entry, archived.name, [this] { return FreshLinks(); }));
    if (is_new) {
      Log(LogLevel::kInfo, "{}: already archived as {}, and linked to that", path, archived.name);
    }
  }
  return ImproveBundle(work, std::move(archived));
}

// The worker makes a bundle for the archived view, of its names and the new ones.
Result<> Archiver::ImproveBundle(const Work& work, perf::RecordingFiles archived) {
  if (!work.bundle || HasSameBytes(archived.bundle.get(), work.bundle->file) ||
      PolicyOfArchivedView(archived.main.get()).value_or(work.mark.policy) != work.mark.policy) {
    return {};
  }
  if (!archived.bundle && !archived.bundle_name.empty()) {
    return Fail("{} cannot be read, or is not its view's owner's", archived.bundle_name);
  }
  archived.owner = work.mark.owner;
  archived.later_bundle.Reset(fcntl(work.bundle->file.fd.get(), F_DUPFD_CLOEXEC, 0));
  if (!archived.later_bundle) return FailErrno("cannot open its bundle");
  const job::Product joined = TRY(views_.producer().ProduceUncached(
      {.files = &archived,
       .spec = {.format = exports::kBundle, .view = {.policy = work.mark.policy}},
       .stop = work.context.stop}));
  if (HasSameBytes(archived.bundle.get(), joined.file)) return {};
  TRY(archive_.ReplaceBundle(archived.name, archived.main.get(), joined.file));
  Log(LogLevel::kInfo, "{}: added names to the archived bundle", work.entry.path);
  return {};
}

}  // namespace unwindfs::upkeep
