#include "convert/export/packed_tree.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <set>
#include <utility>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/base/file_io.h"
#include "convert/base/text.h"

namespace unwindfs::exports {
namespace {

constexpr uint64_t kMaxListingBytes = uint64_t{64} << 20;

bool GoesOnlyDown(std::string_view path) {
  if (path.size() >= PATH_MAX || path.ends_with('/')) return false;
  do {
    const std::string_view name = TakeUntil('/', path);
    if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX) return false;
  } while (!path.empty());
  return true;
}

// It may climb only at its start, where it passes through real directories.
bool LinkStaysInside(const TreeEntry& entry) {
  std::string_view target = entry.link_target;
  for (auto depth = std::ranges::count(entry.path, '/'); depth > 0; --depth) {
    if (target.starts_with("../")) target.remove_prefix(3);
  }
  return GoesOnlyDown(target);
}

std::vector<std::string> ParentsOf(const std::string& path) {
  std::vector<std::string> parents;
  for (size_t at = path.find('/'); at != std::string::npos; at = path.find('/', at + 1)) {
    parents.push_back(path.substr(0, at));
  }
  return parents;
}

bool IsSoundTree(const std::vector<TreeEntry>& entries, uint64_t contents_size) {
  std::set<std::string_view> paths;
  return std::ranges::all_of(entries, [&](const TreeEntry& entry) {
    // Being sorted, an entry comes after any that it could lie under.
    return GoesOnlyDown(entry.path) && (entry.link_target.empty() || LinkStaysInside(entry)) &&
           entry.offset <= contents_size && entry.size <= contents_size - entry.offset &&
           std::ranges::none_of(
               ParentsOf(entry.path),
               [&](const std::string& parent) { return paths.contains(parent); }) &&
           paths.insert(entry.path).second;
  });
}

Result<> UnpackEntry(int fd, const TreeEntry& entry, int directory_fd) {
  for (const std::string& parent : ParentsOf(entry.path)) {
    if (mkdirat(directory_fd, parent.c_str(), 0777) != 0 && errno != EEXIST) {
      return FailErrno("cannot create its directory");
    }
  }
  if (!entry.link_target.empty()) {
    if (symlinkat(entry.link_target.c_str(), directory_fd, entry.path.c_str()) == 0) return {};
    return FailErrno("cannot create the link");
  }
  const UniqueFd file(
      openat(directory_fd, entry.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return FailErrno("cannot create it");
  return CopyRange(fd, entry.offset, entry.size, file.get());
}

}  // namespace

Result<> TreeSink::Finish() {
  const uint64_t size = TRY(SizeOfFile(fd_));
  ByteWriter out;
  for (uint64_t end = size; !entries_.empty(); entries_.pop_back()) {
    const TreeEntry& entry = entries_.back();
    out.CString(entry.path);
    out.CString(entry.link_target);
    out.U64(entry.offset);
    out.U64(entry.link_target.empty() ? std::exchange(end, entry.offset) - entry.offset : 0);
  }
  out.U64(size);
  return WriteAll(fd_, out.bytes());
}

Result<> PackTree(int fd, const std::function<Result<>(TreeSink&)>& fill) {
  TreeSink packer(fd);
  TRY(fill(packer));
  return packer.Finish();
}

Result<std::vector<TreeEntry>> ListPackedTree(int fd) {
  const uint64_t size = TRY(SizeOfFile(fd));
  const auto malformed = [] { return Fail("the list of a packed directory is malformed"); };
  Blob bytes(8);
  if (size < 8) return malformed();
  const uint64_t end = size - 8;
  TRY(ReadFullAt(fd, bytes, end));
  const uint64_t start = Cursor(bytes).U64();
  if (start > end || end - start > kMaxListingBytes) return malformed();
  bytes.resize(end - start);
  if (TRY(ReadFullAt(fd, bytes, start)) != bytes.size()) return malformed();

  std::vector<TreeEntry> entries;
  Cursor in(bytes);
  while (in.ok() && in.left() > 0) {
    entries.push_back({.path = std::string(in.CString()),
                       .link_target = std::string(in.CString()),
                       .offset = in.U64(),
                       .size = in.U64()});
  }
  std::ranges::sort(entries, {}, &TreeEntry::path);
  if (!in.ok() || !IsSoundTree(entries, start)) return malformed();
  return entries;
}

Result<> UnpackTree(int fd, int directory_fd) {
  const std::vector<TreeEntry> entries = TRY(ListPackedTree(fd));
  for (const TreeEntry& entry : entries) {
    const Result<> made = UnpackEntry(fd, entry, directory_fd);
    if (!made) return InContext(entry.path, made.error());
  }
  return {};
}

}  // namespace unwindfs::exports
