#include "fs/tree/node_table.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <vector>

namespace unwindfs::tree {
namespace {

std::string IdentityOf(const Node& node) {
  const index::RecordingId& id = node.id;
  return fmt::format("{} {:x} {:x} {:x} {:x} {:x} {:x} {}{}{}", static_cast<int>(node.place.role),
                     id.device, id.inode, id.size, id.ctime_ns, id.owner,
                     node.size ? *node.size + 1 : 0, node.place.PathInMount(), '\0',
                     node.link_target);
}

}  // namespace

NodeTable::NodeTable() { slots_[NodeId::kRoot] = {}; }

NodeId NodeTable::Reference(const Node& node) {
  std::string identity = IdentityOf(node);
  const std::lock_guard lock(mutex_);
  const auto [known, added] = by_identity_.try_emplace(std::move(identity));
  if (added) known->second = static_cast<NodeId>(++last_id_);
  Slot& slot = slots_[known->second];
  slot.node = node;
  ++slot.references;
  slot.looked_up = std::chrono::steady_clock::now();
  return known->second;
}

void NodeTable::Forget(NodeId id, uint64_t references) {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(id);
  if (found == slots_.end() || id == NodeId::kRoot) return;
  Slot& slot = found->second;
  slot.references -= std::min(references, slot.references);
  if (slot.references > 0) return;
  by_identity_.erase(IdentityOf(slot.node));
  slots_.erase(found);
}

std::optional<Node> NodeTable::Find(NodeId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(id);
  if (found == slots_.end()) return std::nullopt;
  return found->second.node;
}

size_t NodeTable::size() const {
  const std::lock_guard lock(mutex_);
  return slots_.size();
}

void NodeTable::DropGone(std::chrono::steady_clock::duration idle,
                         const std::function<bool(const std::string&)>& is_gone) {
  const auto limit = std::chrono::steady_clock::now() - idle;
  const auto is_idle = [&](const Slot& slot) {
    return slot.looked_up <= limit && slot.content.expired();
  };
  std::map<std::string, std::vector<NodeId>> by_path;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, slot] : slots_) {
      if (id != NodeId::kRoot && is_idle(slot)) by_path[slot.node.place.path].push_back(id);
    }
  }
  for (const auto& [path, ids] : by_path) {
    if (!is_gone(path)) continue;
    const std::lock_guard lock(mutex_);
    for (const NodeId id : ids) {
      const auto found = slots_.find(id);
      if (found == slots_.end() || !is_idle(found->second)) continue;
      by_identity_.erase(IdentityOf(found->second.node));
      slots_.erase(found);
    }
  }
}

Attachment NodeTable::Attach(NodeId id, std::shared_ptr<const Content> content) {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(id);
  if (found == slots_.end()) return {.content = std::move(content)};
  Slot& slot = found->second;
  if (auto open = slot.content.lock()) return {.content = std::move(open), .same_as_before = true};
  const bool same = slot.stamp == content->stamp;
  slot.content = content;
  slot.stamp = content->stamp;
  return {.content = std::move(content), .same_as_before = same};
}

std::shared_ptr<const Content> NodeTable::Attached(NodeId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(id);
  return found == slots_.end() ? nullptr : found->second.content.lock();
}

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
