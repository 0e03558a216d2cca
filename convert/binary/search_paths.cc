#include "convert/binary/search_paths.h"

#include <fmt/core.h>

namespace unwindfs::binary {
namespace {

std::string BuildIdLink(const BuildId& id) {
  const std::string hex = id.Hex();
  return fmt::format("/.build-id/{}/{}", hex.substr(0, 2), hex.substr(2));
}

}  // namespace

SearchPaths::SearchPaths(const BinarySearch& search, std::string_view recorded_path, uint32_t pid)
    : is_vdso_(recorded_path.starts_with("[vdso")), symfs_(search.symfs) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (recorded_path.ends_with(kDeleted)) recorded_path.remove_suffix(kDeleted.size());
  if (recorded_path.starts_with('/')) path_ = recorded_path;
  if (pid != 0 && pid != UINT32_MAX && !path_.empty()) {
    process_ = fmt::format("/proc/{}", pid);
    if (search.open_process_root) process_root_fd_ = search.open_process_root(pid);
    process_root_ = process_root_fd_ ? fmt::format("/proc/self/fd/{}", process_root_fd_.get())
                                     : process_ + "/root";
  }

  if (!search.owner_home.empty()) caches_.push_back(search.owner_home + "/.debug");
  if (!search.buildid_dir.empty()) caches_.push_back(search.buildid_dir);
  if (!symfs_.empty()) {
    caches_.push_back(symfs_ + "/.debug");  // Where perf looks when it is given --symfs.
    roots_.push_back(symfs_);
  }
  roots_.emplace_back();
  if (!process_.empty()) roots_.push_back(process_root_);
}

std::vector<std::string> SearchPaths::Originals() const {
  if (path_.empty()) return {};
  if (process_.empty()) return {path_};
  // The last leads to the program even after it has been deleted.
  return {path_, process_root_ + path_, process_ + "/exe"};
}

std::string SearchPaths::Supplied() const {
  return symfs_.empty() || path_.empty() ? "" : symfs_ + path_;
}

std::vector<std::string> SearchPaths::CacheEntries(const BuildId& id) const {
  std::vector<std::string> paths;
  if (path_.empty()) return paths;
  paths.reserve(caches_.size());
  for (const std::string& cache : caches_) {
    paths.push_back(fmt::format("{}{}/{}", cache, path_, id.Hex()));
  }
  return paths;
}

std::vector<std::string> SearchPaths::Binaries(const BuildId& id) const {
  std::vector<std::string> paths;
  const std::string link = BuildIdLink(id);
  for (const std::string& cache : caches_) {
    paths.push_back(cache + link + (is_vdso_ ? "/vdso" : "/elf"));
    paths.push_back(cache + link);  // Before 4.8 the link led to the file itself.
  }
  if (std::string supplied = Supplied(); !supplied.empty()) paths.push_back(std::move(supplied));
  for (std::string& original : Originals()) paths.push_back(std::move(original));
  for (const std::string& root : roots_) {
    paths.push_back(fmt::format("{}/usr/lib{}", root, link));
    paths.push_back(fmt::format("{}/usr/lib/debug{}", root, link));
    paths.push_back(fmt::format("{}/usr/lib/debug{}.debug", root, link));
  }
  return paths;
}

std::vector<std::string> SearchPaths::DebugFiles(const BuildId& id,
                                                 std::string_view debug_link) const {
  std::vector<std::string> paths;
  if (!id.empty()) {
    const std::string link = BuildIdLink(id);
    for (const std::string& cache : caches_) {
      paths.push_back(cache + link + "/debug");
      paths.push_back(cache + link + ".debug");
    }
    for (std::string& copy : Binaries(id)) paths.push_back(std::move(copy));
  }
  if (path_.empty()) return paths;
  const std::string directory = path_.substr(0, path_.rfind('/'));
  for (const std::string& root : roots_) {
    paths.push_back(fmt::format("{}/usr/lib/debug{}.debug", root, path_));
    paths.push_back(fmt::format("{}/usr/lib/debug{}", root, path_));
    if (debug_link.empty()) continue;
    paths.push_back(fmt::format("{}{}/{}", root, directory, debug_link));
    paths.push_back(fmt::format("{}{}/.debug/{}", root, directory, debug_link));
    paths.push_back(fmt::format("{}/usr/lib/debug{}/{}", root, directory, debug_link));
  }
  return paths;
}

}  // namespace unwindfs::binary
