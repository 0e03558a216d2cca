#include "fs/tree/attributes.h"

#include <unistd.h>

#include <algorithm>

namespace unwindfs::tree {

// It errs on the large side: a program that trusts it pads its copy, which perf can still read,
// rather than cutting it short. Only under size=estimate is it shown to such programs, and there it
// allows for a compressed recording and for the text exports.
uint64_t EstimatedSize(const Node& node, SizeMode mode) {
  if (node.is_profile && mode != SizeMode::kEstimate) return node.id.size;
  constexpr uint64_t kFloor = 1 << 20;
  return std::max(node.id.size * (mode == SizeMode::kEstimate ? 16 : 1), kFloor);
}

mode_t FileTypeOf(Role role) {
  if (role == Role::kFile) return S_IFREG;
  return role == Role::kLink ? S_IFLNK : S_IFDIR;
}

Attributes AttributesOf(const Node& node, const Config& config) {
  const Role role = node.place.role;
  struct stat status {};
  status.st_ino = InodeNumber(node.place.PathInMount());
  // Directories show as writable so that a copy made by `cp -r` can be removed.
  status.st_mode = FileTypeOf(role) | (role == Role::kFile   ? 0444
                                       : role == Role::kLink ? 0777
                                                             : 0755);
  status.st_nlink = 1;  // For a directory, tells find that the count of subdirectories is unknown.
  // perf refuses a file that belongs to neither its caller nor root.
  status.st_uid = config.allow_other ? 0 : geteuid();
  status.st_gid = config.allow_other ? config.readers.value_or(0) : getegid();
  status.st_size = static_cast<off_t>(node.IsProvisional() ? EstimatedSize(node, config.size_mode)
                                                           : node.size.value_or(0));
  status.st_blocks = (status.st_size + 511) / 512;  // With fewer, it would pass for sparse.
  status.st_blksize = 128 << 10;
  status.st_atim = status.st_mtim = status.st_ctim = node.mtime;
  return {.status = status, .settled = node.size.has_value()};
}

}  // namespace unwindfs::tree
