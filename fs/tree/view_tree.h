// The mount's files and directories, without FUSE. docs/filesystem.md says what each call does.
//
// Any thread may call it, and no call waits for a conversion. One that takes a Reply calls it
// exactly once: before it returns, or later on the thread of a job.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fs/config.h"
#include "fs/tree/caller.h"
#include "fs/tree/expected.h"
#include "fs/tree/node_table.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"

namespace unwindfs::tree {

template <typename T>
using Answer = tl::expected<T, int>;  // The error is an errno.
template <typename T>
using Reply = std::function<void(Answer<T>)>;

struct Entry {
  NodeId node;  // Holds a reference, which Forget gives back.
  Attributes attributes;
};

struct DirectoryEntry {
  std::string name;
  uint64_t inode_number = 0;
  mode_t type = 0;
};

// A range of bytes of a content.
struct OpenView {
  std::shared_ptr<const Content> content;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool keep_cache = false;
};

class ViewTree {
 public:
  // Both must outlive it, and `views` must be stopped before it goes.
  ViewTree(const Config& config, Views& views);

  void Lookup(const Caller& caller, NodeId parent, std::string_view name, Reply<Entry> reply);
  void Forget(NodeId id, uint64_t references) { nodes_.Forget(id, references); }
  void GetAttributes(const Caller& caller, NodeId id, Reply<Attributes> reply);
  // After ESTALE the same caller should look the name up and open it again, as the kernel does.
  void Open(const Caller& caller, NodeId id, Reply<OpenView> reply);
  void List(const Caller& caller, NodeId id, Reply<std::vector<DirectoryEntry>> reply);
  // The node, if the caller may read it.
  Answer<Node> Admit(const Caller& caller, NodeId id) const;

  void Tick();  // Call it every few seconds.
  // The kernel forgets a deleted name only when it is used again, or when memory runs short. This
  // drops the nodes of those not used for `idle`, which then give ESTALE. It looks at SOURCE.
  void DropDeletedNodes(std::chrono::steady_clock::duration idle);
  size_t node_count() const { return nodes_.size(); }

 private:
  struct Retry {
    std::shared_ptr<const Content> content;
    NodeId refused;
  };

  std::shared_ptr<const Content> PromisedTo(const Caller& caller, const Place& place) const;
  Answer<SourceEntry> Inspect(const Caller& caller, const std::string& path);
  Answer<SourceEntry> InspectRecording(const Caller& caller, const std::string& path);
  void Obtain(const Caller& caller, const ViewRequest& request, Scheduler::Done done);
  Answer<Node> Resolve(const Caller& caller, const Place& parent, std::string_view name);
  Node FileNode(const Caller& caller, const SourceEntry& entry, const ViewFile& file);
  void LookupInTree(const Caller& caller, Place place, Reply<Entry> reply);
  Answer<Entry> Enter(const Answer<Node>& node);
  Answer<OpenView> OpenContent(const Caller& caller, NodeId id, const Node& node,
                               std::shared_ptr<const Content> content, bool is_retry);
  Answer<std::vector<DirectoryEntry>> ListSource(const Caller& caller, const Place& place);
  void RememberFor(const Caller& caller, const SourceListing& shown);

  const Config& config_;
  const Inputs& inputs_;
  Views& views_;
  NodeTable nodes_;
  // Finished views for callers whose open was answered with ESTALE, which makes the kernel look the
  // name up again and open it once more, unseen. The recording may have grown again by then, and
  // the view may have been evicted, but a second ESTALE would reach the program.
  Expected<Retry> retries_;
  // What listers have just been shown. `ls -l` looks up each name as it reads the directory, and
  // that one lookup needs no second visit to SOURCE. The kernel must not keep these, as it would
  // for all callers.
  Expected<Node> listed_;
};

// What to tell the user about a file in SOURCE that the daemon may not read.
std::string UnreadableWarning(std::string_view path);

}  // namespace unwindfs::tree
