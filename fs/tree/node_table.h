// The nodes that the kernel knows. Any thread may call it.
//
// A file's node stands for one state of one recording, at one size. A rewritten recording thus gets
// a new node with a page cache of its own, and readers of the old one keep it whole. A file whose
// size is not known yet has a provisional node, which gives way to another once it is. So no reply
// that arrives late can leave a wrong size on a file that is being read.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "fs/config.h"
#include "fs/tree/layout.h"
#include "fs/tree/views.h"
#include "index/recording_id.h"

namespace unwindfs::tree {

enum class NodeId : uint64_t { kRoot = 1 };

struct Node {
  Place place;
  index::RecordingId id;         // For a directory, only the owner of its recording, if it has one.
  std::optional<uint64_t> size;  // Unset for a directory, and for a provisional node.
  timespec mtime{};
  std::string link_target;
  bool is_profile = false;  // It is the view of a profile, and so likely to have that one's size.

  bool IsProvisional() const { return place.role == Role::kFile && !size; }
  ViewRequest AsRequest() const { return {place.path, id, place.file}; }
};

struct Attachment {
  std::shared_ptr<const Content> content;
  bool same_as_before = false;  // Whether pages that the kernel kept from earlier opens are good.
};

class NodeTable {
 public:
  NodeTable();

  // Finds or adds the node, and counts one reference from the kernel. No id is ever used again.
  NodeId Reference(const Node& node);
  void Forget(NodeId id, uint64_t references);
  std::optional<Node> Find(NodeId id) const;
  size_t size() const;
  // Drops, whatever their references, the nodes that nobody has open or has looked up for `idle`,
  // and whose path in SOURCE `is_gone`. That is called with no lock held.
  void DropGone(std::chrono::steady_clock::duration idle,
                const std::function<bool(const std::string& path)>& is_gone);

  // All who have a node open share one content, as they share its pages. This returns the content
  // that is open already, if there is one.
  Attachment Attach(NodeId id, std::shared_ptr<const Content> content);
  std::shared_ptr<const Content> Attached(NodeId id) const;

 private:
  struct Slot {
    Node node;
    uint64_t references = 0;
    std::chrono::steady_clock::time_point looked_up;
    std::weak_ptr<const Content> content;
    std::optional<uint64_t> stamp;
  };

  mutable std::mutex mutex_;
  uint64_t last_id_ = static_cast<uint64_t>(NodeId::kRoot);
  std::unordered_map<NodeId, Slot> slots_;
  std::unordered_map<std::string, NodeId> by_identity_;
};

// What stat shows for a node.
struct Attributes {
  struct stat status {};
  bool settled = false;  // They will never change, so the kernel may keep them.
};

// A provisional node shows an estimate of its size.
Attributes AttributesOf(const Node& node, const Config& config);

uint64_t EstimatedSize(const Node& node, SizeMode mode);

mode_t FileTypeOf(Role role);

}  // namespace unwindfs::tree
