#include "fs/upkeep/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string_view>
#include <utility>

#include "convert/perfdata/bundle_name.h"
#include "convert/perfdata/file_header.h"
#include "fs/tree/inputs.h"
#include "fs/tree/paths.h"

namespace unwindfs::upkeep {
namespace {

using sanitize::Policy;

// On the archive's directory. It outlasts the views, which may be sent on and deleted.
constexpr const char* kAnonymousAttribute = "user.unwindfs.anonymous";

std::optional<perf::Metadata> HeaderOf(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || !perf::IsRecording(fd)) return std::nullopt;
  Result<perf::FileHeader> header = perf::ReadFileHeader(fd, status.st_size);
  return header ? std::optional(std::move(header->metadata)) : std::nullopt;
}

}  // namespace

std::optional<Policy> PolicyOfArchivedView(int fd) {
  if (const std::optional<tree::ArchiveMark> mark = tree::ReadArchiveMark(fd)) return mark->policy;
  const std::optional<perf::Metadata> header = HeaderOf(fd);
  if (!header) return std::nullopt;
  if (const std::string_view host = header->Text(perf::Feature::kHostname); !host.empty()) {
    return host == "anonymous" ? Policy::kAnonymous : Policy::kStandard;
  }
  // A killed recorder names no host. An anonymous view has only the base names of its binaries.
  for (const perf::BuildIdEntry& entry : header->build_ids) {
    if (entry.mode != perf::CpuMode::kUser || entry.path.starts_with('[')) continue;
    return entry.path.starts_with('/') ? Policy::kStandard : Policy::kAnonymous;
  }
  return std::nullopt;
}

bool AreViewsOfOneRecording(int first_fd, int second_fd) {
  const std::optional<perf::Metadata> first = HeaderOf(first_fd);
  const std::optional<perf::Metadata> second = HeaderOf(second_fd);
  return first && second && first->last_sample_ns.value_or(0) != 0 &&
         first->last_sample_ns == second->last_sample_ns &&
         first->Text(perf::Feature::kHostname) == second->Text(perf::Feature::kHostname) &&
         !first->events.empty() && !second->events.empty() &&
         first->events[0].ids == second->events[0].ids;
}

bool KnowsBinariesOf(int first_fd, int second_fd) {
  const std::optional<perf::Metadata> first = HeaderOf(first_fd);
  const std::optional<perf::Metadata> second = HeaderOf(second_fd);
  if (!first || !second) return false;
  std::set<std::string_view> known;
  for (const perf::BuildIdEntry& entry : first->build_ids) known.insert(entry.path);
  return std::ranges::all_of(second->build_ids, [&](const perf::BuildIdEntry& entry) {
    return known.contains(entry.path);
  });
}

UniqueFd Catalog::OpenView(const std::string& path) const {
  return UniqueFd(
      open(tree::ChildPath(root_, path).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

Result<> Catalog::Update() {
  namespace fs = std::filesystem;
  const auto start = std::chrono::steady_clock::now();
  if (start < expiry_) return {};
  views_.clear();
  links_.clear();
  std::error_code error;
  for (fs::recursive_directory_iterator
           it(root_, fs::directory_options::skip_permission_denied, error),
       end;
       it != end; it.increment(error)) {
    const fs::path path = it->path().lexically_relative(root_);
    const std::string name = path.filename();
    if (name.ends_with(perf::kBundleSuffix) || name.starts_with(tree::kPartialPrefix)) continue;
    std::error_code gone;
    if (it->is_symlink(gone)) {
      links_[path] = (path.parent_path() / fs::read_symlink(it->path(), gone)).lexically_normal();
    } else if (it->is_regular_file(gone)) {
      const UniqueFd fd = OpenView(path);
      if (!fd && errno != ENOENT && errno != EACCES)
        return FailErrno("cannot open {}", path.string());
      if (fd) views_.push_back({path, tree::ReadArchiveMark(fd.get())});
    }
  }
  errno = error.value();
  if (error) return FailErrno("cannot list the archive");
  expiry_ = start + 20 * (std::chrono::steady_clock::now() - start);
  return {};
}

bool Catalog::IsAnonymous() const {
  if (getxattr(root_.c_str(), kAnonymousAttribute, nullptr, 0) >= 0) return true;
  bool has_anonymous = false;
  for (const CatalogEntry& view : views_) {
    const std::optional<Policy> policy =
        view.mark ? view.mark->policy : PolicyOfArchivedView(OpenView(view.path).get());
    if (policy == Policy::kStandard) return false;
    has_anonymous |= policy.has_value();
  }
  return has_anonymous;
}

void Catalog::RememberIfAnonymous() const {
  if (IsAnonymous()) setxattr(root_.c_str(), kAnonymousAttribute, "1", 1, XATTR_CREATE);
}

}  // namespace unwindfs::upkeep
