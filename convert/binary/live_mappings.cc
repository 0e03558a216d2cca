#include "convert/binary/live_mappings.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <tuple>

#include "convert/binary/listed_mappings.h"
#include "convert/binary/running_process.h"
#include "convert/binary/search_paths.h"

namespace unwindfs::binary {
namespace {

constexpr size_t kMaxLiveFiles = 512;

std::vector<std::filesystem::path> EntriesOfDirectory(const std::string& directory) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(directory, error), end; !error && at != end;
       at.increment(error)) {
    paths.push_back(at->path());
  }
  return paths;
}

// map_files takes CAP_CHECKPOINT_RESTORE. Without it, a program is still the process's `exe`, and
// a memfd is often still among its descriptors. Several of those can have one name.
std::vector<UniqueFd> OpenThroughProcess(int process_fd, const std::string& range,
                                         const std::string& path) {
  std::vector<UniqueFd> files;
  const auto add = [&files](const std::string& link) {
    if (UniqueFd fd(open(link.c_str(), O_PATH | O_CLOEXEC)); fd) files.push_back(std::move(fd));
  };
  const std::string process = fmt::format("/proc/self/fd/{}", process_fd);
  add(process + "/map_files/" + range);
  if (!files.empty()) return files;
  std::vector<std::filesystem::path> links = EntriesOfDirectory(process + "/fd");
  links.emplace_back(process + "/exe");
  for (const std::filesystem::path& link : links) {
    std::error_code error;
    const std::string target = std::filesystem::read_symlink(link, error);
    if (WithoutDeletedMark(target) == WithoutDeletedMark(path) && files.size() < kMaxLiveFiles) {
      add(link);
    }
  }
  return files;
}

}  // namespace

void LiveMappings::AddMappingsOf(uint32_t pid, std::vector<Entry>& entries) const {
  const UniqueFd process = OpenOwnersProcess(pid, owner_);
  if (!process) return;
  for (ListedMapping& code : ListMappings(fmt::format("/proc/self/fd/{}/maps", process.get()))) {
    if (!code.is_executable || code.file.inode == 0) continue;
    entries.push_back({pid, fmt::format("{:x}-{:x}", code.start, code.end), std::move(code.file)});
  }
}

const std::vector<LiveMappings::Entry>& LiveMappings::OfAllProcesses() {
  if (all_) return *all_;
  std::vector<Entry>& entries = all_.emplace();
  for (const std::filesystem::path& process : EntriesOfDirectory("/proc")) {
    const auto pid = static_cast<uint32_t>(std::strtoul(process.filename().c_str(), nullptr, 10));
    if (pid != 0) AddMappingsOf(pid, entries);
  }
  return entries;
}

std::vector<UniqueFd> LiveMappings::OpenMatching(const std::vector<Entry>& entries,
                                                 const process::FileIdentity& identity,
                                                 uint32_t pid) const {
  std::vector<UniqueFd> files;
  std::set<std::tuple<uint32_t, uint32_t, uint64_t>> opened;
  for (const Entry& entry : entries) {
    // A mapping that has its build id has no inode, and the file may have been renamed since.
    const bool may_be_it = identity.inode != 0
                               ? process::IsSameInode(identity, entry.file)
                               : entry.pid == pid || WithoutDeletedMark(entry.file.path) ==
                                                         WithoutDeletedMark(identity.path);
    const std::tuple inode(entry.file.major, entry.file.minor, entry.file.inode);
    if (!may_be_it || opened.contains(inode) || files.size() >= kMaxLiveFiles) continue;
    const UniqueFd process = OpenOwnersProcess(entry.pid, owner_);
    if (!process) continue;
    std::vector<UniqueFd> found = OpenThroughProcess(process.get(), entry.range, entry.file.path);
    if (found.empty() || !OpenOwnersProcess(entry.pid, owner_)) continue;
    opened.insert(inode);
    for (UniqueFd& fd : found) files.push_back(std::move(fd));
  }
  return files;
}

std::vector<UniqueFd> LiveMappings::Open(const process::FileIdentity& identity, uint32_t pid) {
  std::vector<Entry> own;
  if (!all_) AddMappingsOf(pid, own);
  std::vector<UniqueFd> files = OpenMatching(own, identity, pid);
  return files.empty() ? OpenMatching(OfAllProcesses(), identity, pid) : std::move(files);
}

}  // namespace unwindfs::binary
