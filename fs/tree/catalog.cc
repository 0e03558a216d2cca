#include "fs/tree/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <filesystem>
#include <set>

#include "convert/perfdata/bundle_name.h"
#include "fs/tree/archive_mark.h"
#include "fs/tree/inputs.h"
#include "fs/tree/paths.h"

namespace unwindfs::tree {
namespace {

// On the archive's directory. It outlasts the profiles, which may be sent on and deleted.
constexpr const char* kAnonymousAttribute = "user.unwindfs.anonymous";

std::optional<profile::Outline> MarkedOutline(int fd) {
  const std::optional<ArchiveMark> mark = ReadArchiveMark(fd);
  return mark ? mark->outline : std::nullopt;
}

}  // namespace

UniqueFd Catalog::OpenView(const std::string& path) const {
  return UniqueFd(open(ChildPath(config_.archive_dir, path).c_str(),
                       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

Result<> Catalog::Update() {
  namespace fs = std::filesystem;
  const std::lock_guard lock(mutex_);
  const auto start = std::chrono::steady_clock::now();
  if (start < expiry_) return {};
  by_span_.clear();
  links_.clear();
  has_standard_ = has_anonymous_ = false;

  std::multimap<index::RecordingId, std::string> unmarked;
  const std::string& root = config_.archive_dir;
  std::error_code error;
  for (fs::recursive_directory_iterator
           it(root, fs::directory_options::skip_permission_denied, error),
       end;
       it != end; it.increment(error)) {
    const fs::path path = it->path().lexically_relative(root);
    const std::string name = path.filename();
    if (name.ends_with(perf::kBundleSuffix) || name.starts_with(kPartialPrefix)) continue;
    std::error_code gone;
    if (it->is_symlink(gone)) {
      links_[path] = (path.parent_path() / fs::read_symlink(it->path(), gone)).lexically_normal();
    } else if (it->is_regular_file(gone)) {
      const UniqueFd fd = OpenView(path);
      if (!fd && errno != ENOENT && errno != EACCES)
        return FailErrno("cannot open {}", path.string());
      if (const std::optional<profile::Outline> outline = MarkedOutline(fd.get())) {
        Insert(path, *outline);
      } else if (struct stat status{}; fstat(fd.get(), &status) == 0) {
        unmarked.emplace(index::RecordingId::FromStat(status), path);
      }
    }
  }
  if (error) return FailWith(error.value(), "cannot list the archive");

  const auto took = std::chrono::steady_clock::now() - start;
  surveyed_ = TRY(Survey(unmarked));
  for (const auto& [state, path] : unmarked) {
    if (const std::optional<profile::Outline>& outline = surveyed_[state]) Insert(path, *outline);
  }
  expiry_ = std::chrono::steady_clock::now() + 20 * took;
  return {};
}

Result<Catalog::Surveyed> Catalog::Survey(
    const std::multimap<index::RecordingId, std::string>& unmarked) {
  Surveyed surveyed;
  std::vector<std::pair<index::RecordingId, std::string>> unknown;
  for (const auto& [state, path] : unmarked) {
    const auto known = surveyed_.find(state);
    if (known != surveyed_.end()) {
      surveyed.insert(*known);
    } else {
      unknown.emplace_back(state, path);
    }
  }
  if (unknown.empty()) return surveyed;

  perf::RecordingFiles files;
  const auto open_input = [&](uint32_t input, bool /*resolved*/) {
    files.main = input < unknown.size() ? OpenView(unknown[input].second) : UniqueFd();
    return &files;
  };
  const job::Finished<job::Survey> done =
      TRY(runner_.Run(job::Survey{static_cast<uint32_t>(unknown.size())},
                      {.assignment = {.name = "archive", .open_input = open_input}}));
  for (const auto& [input, outline] : done.reply.outlines) {
    if (input < unknown.size()) surveyed[unknown[input].first] = outline;
  }
  return surveyed;
}

void Catalog::Expire() {
  const std::lock_guard lock(mutex_);
  expiry_ = {};
}

void Catalog::Add(const std::string& path, const profile::Outline& outline) {
  const std::lock_guard lock(mutex_);
  Insert(path, outline);
}

void Catalog::Insert(const std::string& path, const profile::Outline& outline) {
  by_span_.emplace(outline.span_ns, std::pair(path, outline));
  has_standard_ |= outline.policy == sanitize::Policy::kStandard;
  has_anonymous_ |= outline.policy == sanitize::Policy::kAnonymous;
}

std::vector<std::string> Catalog::PathsLike(const profile::Outline& outline) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> paths;
  for (auto [at, end] = by_span_.equal_range(outline.span_ns); at != end; ++at) {
    if (at->second.second.MayBeOfSameRecording(outline)) paths.push_back(at->second.first);
  }
  return paths;
}

Result<> Catalog::ForEachLike(const profile::Outline& outline, uid_t owner, const std::string& path,
                              const job::VisitArchived& visit) {
  std::set<ino_t> tried;
  const auto is_found = [&](const std::string& candidate) -> Result<bool> {
    const Result<perf::RecordingFiles> files = archive_.OpenRecording(candidate);
    struct stat status {};
    if (!files || fstat(files->main.get(), &status) != 0 || !tried.insert(status.st_ino).second) {
      return false;
    }
    // Without a mark, only a mount with allow_other has left the recording's owner on a profile.
    const int fd = files->main.get();
    const bool may_be_anybodys = !config_.allow_other && !ReadArchiveMark(fd);
    return may_be_anybodys || OwnerOfArchivedView(fd) == owner ? visit(*files) : false;
  };

  // Another daemon may have put it there since the last look.
  const std::optional<profile::Outline> there = MarkedOutline(OpenView(path).get());
  if (there && there->MayBeOfSameRecording(outline) && TRY(is_found(path))) return {};
  // Or have moved it aside.
  for (int looks = 0; looks < 2; ++looks) {
    TRY(Update());
    const std::vector<std::string> paths = PathsLike(outline);
    for (const std::string& candidate : paths) {
      if (TRY(is_found(candidate))) return {};
    }
    if (paths.empty() || looks > 0) break;
    Expire();
  }
  return {};
}

ArchiveLinks Catalog::Links() const {
  const std::lock_guard lock(mutex_);
  return links_;
}

bool Catalog::IsAnonymous() const {
  if (getxattr(config_.archive_dir.c_str(), kAnonymousAttribute, nullptr, 0) >= 0) return true;
  const std::lock_guard lock(mutex_);
  return has_anonymous_ && !has_standard_;
}

void Catalog::RememberIfAnonymous() const {
  if (IsAnonymous()) {
    setxattr(config_.archive_dir.c_str(), kAnonymousAttribute, "1", 1, XATTR_CREATE);
  }
}

}  // namespace unwindfs::tree
