#include "convert/binary/search_paths.h"

#include <fmt/core.h>

namespace unwindfs::binary {
namespace {

std::string BuildIdLink(const BuildId& id) {
  const std::string hex = id.Hex();
  return fmt::format("/.build-id/{}/{}", hex.substr(0, 2), hex.substr(2));
}

std::vector<std::string> UnderEach(std::vector<std::string> roots, const std::string& path) {
  if (path.empty()) return {};
  for (std::string& root : roots) root += path;
  return roots;
}

}  // namespace

std::string_view WithoutDeletedMark(std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  return path;
}

SearchPaths::SearchPaths(const BinarySearch& search, std::string_view recorded_path, uint32_t pid)
    : is_vdso_(recorded_path.starts_with("[vdso")), symfs_(search.symfs), roots_(search.symfs) {
  if (recorded_path.starts_with('/')) path_ = WithoutDeletedMark(recorded_path);
  if (!search.owner_home.empty()) caches_.push_back(search.owner_home + "/.debug");
  caches_.insert(caches_.end(), search.buildid_dirs.begin(), search.buildid_dirs.end());
  // Where perf looks when it is given --symfs.
  for (const std::string& root : symfs_) caches_.push_back(root + "/.debug");
  roots_.emplace_back();
  if (pid != 0 && pid != UINT32_MAX && !path_.empty()) {
    roots_.push_back(process_root_.emplace(search, pid).path());
  }
}

std::vector<std::string> SearchPaths::Originals() const {
  if (path_.empty()) return {};
  if (!process_root_) return {path_};
  return {path_, process_root_->path() + path_};
}

std::vector<std::string> SearchPaths::Supplied() const { return UnderEach(symfs_, path_); }

std::vector<std::string> SearchPaths::CacheDirectories() const { return UnderEach(caches_, path_); }

std::vector<std::string> SearchPaths::CacheEntries(const BuildId& id) const {
  return UnderEach(CacheDirectories(), std::string("/").append(id.Hex()));
}

std::vector<std::string> SearchPaths::Binaries(const BuildId& id) const {
  std::vector<std::string> paths;
  const std::string link = BuildIdLink(id);
  for (const std::string& cache : caches_) {
    paths.push_back(cache + link + (is_vdso_ ? "/vdso" : "/elf"));
    paths.push_back(cache + link);  // Before 4.8 the link led to the file itself.
  }
  for (std::string& supplied : Supplied()) paths.push_back(std::move(supplied));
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
