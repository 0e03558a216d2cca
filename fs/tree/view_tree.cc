#include "fs/tree/view_tree.h"

#include <unistd.h>

#include <algorithm>

#include "convert/base/text.h"
#include "fs/tree/layout.h"
#include "fs/tree/paths.h"
#include "fs/tree/rights.h"

namespace unwindfs::tree {
namespace {

tl::unexpected<int> Refuse(int errno_value) { return tl::unexpected(errno_value); }

// A few causes tell a reader more than EIO does. Others would mislead, or like EINTR and ESTALE
// would make it try again.
tl::unexpected<int> Refuse(const Error& error) {
  for (const int telling : {ENOENT, ENAMETOOLONG, ENOSPC, EDQUOT}) {
    if (error.errno_value == telling) return Refuse(telling);
  }
  return Refuse(EIO);
}

Node DirectoryNode(Place place, const SourceEntry& entry) {
  return {.place = std::move(place),
          .id = {.owner = entry.recording ? entry.recording->owner : 0},
          .mtime = entry.status.st_mtim};
}

Node ProvisionalNode(const SourceEntry& entry, const ViewFile& file) {
  return {.place = {.role = Role::kFile, .path = entry.path, .file = &file},
          .id = *entry.recording,
          .mtime = entry.status.st_mtim,
          .is_profile = entry.is_profile && &file == &MainView()};
}

Answer<Node> NodeInTree(Place place, const SourceEntry& recording, const Content& content) {
  const exports::TreeEntry* entry = FindTreeEntry(content.entries, place.inner);
  if (entry == nullptr) {
    if (ListTreeDirectory(content.entries, place.inner).empty()) return Refuse(ENOENT);
    return DirectoryNode(std::move(place), recording);
  }
  const bool is_link = !entry->link_target.empty();
  place.role = is_link ? Role::kLink : Role::kFile;
  return Node{.place = std::move(place),
              .id = content.id,
              .size = is_link ? entry->link_target.size() : entry->size,
              .mtime = recording.status.st_mtim,
              .link_target = entry->link_target};
}

// A file in a tree is looked up name by name, and each step needs the same content.
std::string PathOfContent(Place place) {
  place.inner.clear();
  return place.PathInMount();
}

class Listing {
 public:
  explicit Listing(const Place& place) : path_(place.PathInMount()) {
    entries_.push_back({".", InodeNumber(path_), S_IFDIR});
    entries_.push_back({"..", InodeNumber(ParentPath(path_)), S_IFDIR});
  }
  void Add(std::string_view name, Role role) {
    entries_.push_back({std::string(name), InodeNumber(ChildPath(path_, name)), FileTypeOf(role)});
  }
  std::vector<DirectoryEntry> Take() { return std::move(entries_); }

 private:
  std::string path_;
  std::vector<DirectoryEntry> entries_;
};

}  // namespace

std::string UnreadableWarning(std::string_view path) {
  return fmt::format(
      "cannot read {}, so it is not shown. perf makes a recording readable by its owner alone: "
      "chown it to user {}, or mount as root with -o allow_other,readers=GROUP",
      path, geteuid());
}

ViewTree::ViewTree(const Config& config, Views& views)
    : config_(config), inputs_(views.inputs()), views_(views) {}

Answer<Node> ViewTree::Admit(const Caller& caller, NodeId id) const {
  std::optional<Node> node = nodes_.Find(id);
  if (!node) return Refuse(ESTALE);
  const Rights rights(config_, caller);
  const bool allowed = node->place.IsOfARecording() ? rights.MayRead(node->id.owner)
                                                    : config_.allow_other || rights.MayReadAll();
  if (!allowed) return Refuse(EACCES);
  return *std::move(node);
}

void ViewTree::Tick() {
  retries_.DropOld();
  listed_.DropOld();
}

void ViewTree::DropDeletedNodes(std::chrono::steady_clock::duration idle) {
  nodes_.DropGone(idle, [this](const std::string& path) {
    const Result<SourceEntry> entry = inputs_.Inspect(path);
    return !entry && entry.error().errno_value == ENOENT;
  });
}

std::shared_ptr<const Content> ViewTree::PromisedTo(const Caller& caller,
                                                    const Place& place) const {
  return retries_.Peek(caller.pid, PathOfContent(place)).value_or(Retry()).content;
}

Answer<SourceEntry> ViewTree::Inspect(const Caller& caller, const std::string& path) {
  Result<SourceEntry> entry = inputs_.Inspect(path);
  if (!entry) {
    // A retry ends here, and the caller's next open must not be taken for it.
    retries_.Cancel(caller.pid);
    const int cause = entry.error().errno_value;
    if (cause == ENOENT || cause == ENAMETOOLONG) return Refuse(cause);
    inputs_.source().WarnOnce(path,
                              cause == EACCES ? UnreadableWarning(path) : entry.error().message);
    return Refuse(cause == EACCES ? EACCES : EIO);
  }
  if (entry->recording && !Rights(config_, caller).MayRead(entry->recording->owner)) {
    return Refuse(EACCES);
  }
  return *std::move(entry);
}

Answer<SourceEntry> ViewTree::InspectRecording(const Caller& caller, const std::string& path) {
  Answer<SourceEntry> entry = Inspect(caller, path);
  if (entry && !entry->recording) return Refuse(ENOENT);
  return entry;
}

void ViewTree::Obtain(const Caller& caller, const ViewRequest& request, Scheduler::Done done) {
  // A recording can name a file of this mount as a binary. Its job would then wait for itself.
  if (IsOwnWorker(caller)) return done(Fail("a conversion may not read the mount"));
  views_.Obtain(request, Urgency::kReader, std::move(done));
}

void ViewTree::Lookup(const Caller& caller, NodeId parent, std::string_view name,
                      Reply<Entry> reply) {
  const Answer<Node> directory = Admit(caller, parent);
  if (!directory) return reply(Refuse(directory.error()));
  Place place = directory->place;
  if (!place.IsDirectory()) return reply(Refuse(ENOTDIR));
  if (name.empty() || name.find('/') != std::string_view::npos) return reply(Refuse(ENOENT));
  if (place.role != Role::kTree) return reply(Enter(Resolve(caller, place, name)));
  place.inner = ChildPath(place.inner, name);
  LookupInTree(caller, std::move(place), std::move(reply));
}

Answer<Node> ViewTree::Resolve(const Caller& caller, const Place& parent, std::string_view name) {
  if (parent.role == Role::kRecording) {
    const std::string inner = ChildPath(parent.inner, name);
    if (inner == kAnonymousName) {
      return InspectRecording(caller, parent.path).map([&](const SourceEntry& entry) {
        return DirectoryNode({.role = Role::kRecording, .path = parent.path, .inner = inner},
                             entry);
      });
    }
    const std::span<const ViewFile> files = FilesOfARecording();
    const auto listed = std::ranges::find(files, inner, &ViewFile::name);
    if (listed == files.end() && inner != WarmFile().name) return Refuse(ENOENT);
    return InspectRecording(caller, parent.path).map([&](const SourceEntry& entry) {
      return FileNode(caller, entry, listed != files.end() ? *listed : WarmFile());
    });
  }
  const bool is_views = parent == Place{} && name == kViewsName;
  const std::string path = is_views ? "" : ChildPath(parent.path, name);
  if (parent.role == Role::kMirror) {
    std::optional<Node> listed = listed_.Take(caller.pid, path);
    if (listed && Rights(config_, caller).MayRead(listed->id.owner)) return *std::move(listed);
  }
  return Inspect(caller, path).map([&](const SourceEntry& entry) {
    const Role role = is_views ? Role::kViews : parent.role;
    if (!entry.recording) return DirectoryNode({.role = role, .path = path}, entry);
    if (role == Role::kMirror) return FileNode(caller, entry, MainView());
    return DirectoryNode({.role = Role::kRecording, .path = path}, entry);
  });
}

Node ViewTree::FileNode(const Caller& caller, const SourceEntry& entry, const ViewFile& file) {
  if (file.IsTree()) {
    return DirectoryNode({.role = Role::kTree, .path = entry.path, .file = &file}, entry);
  }
  Node node = ProvisionalNode(entry, file);
  const std::shared_ptr<const Content> promised = PromisedTo(caller, node.place);
  if (promised && promised->id.owner == node.id.owner) {
    node.id = promised->id;
    node.size = promised->file.size;
  } else {
    node.size = views_.Peek(node.AsRequest()).size;
  }
  return node;
}

// The only lookup that may wait. The kernel sends one lookup at a time for each directory, but all
// in this one need the same job.
void ViewTree::LookupInTree(const Caller& caller, Place place, Reply<Entry> reply) {
  const Answer<SourceEntry> entry = InspectRecording(caller, place.path);
  if (!entry) return reply(Refuse(entry.error()));
  const ViewRequest request{place.path, *entry->recording, place.file};
  const std::shared_ptr<const Content> promised = PromisedTo(caller, place);
  auto done = [this, place = std::move(place), entry = *entry,
               reply = std::move(reply)](const Outcome& content) {
    reply(content ? Enter(NodeInTree(place, entry, **content)) : Refuse(content.error()));
  };
  if (promised && promised->id.owner == request.id.owner) return done(promised);
  Obtain(caller, request, std::move(done));
}

Answer<Entry> ViewTree::Enter(const Answer<Node>& node) {
  if (!node) return Refuse(node.error());
  return Entry{nodes_.Reference(*node), AttributesOf(*node, config_)};
}

void ViewTree::GetAttributes(const Caller& caller, NodeId id, Reply<Attributes> reply) {
  std::optional<Node> node = nodes_.Find(id);
  if (!node) return reply(Refuse(ESTALE));
  if (id == NodeId::kRoot) {
    // It answers even when SOURCE is away, or the mount could not be examined or unmounted.
    if (const Result<SourceEntry> root = inputs_.Inspect("")) node->mtime = root->status.st_mtim;
  }
  if (!node->IsProvisional()) return reply(AttributesOf(*node, config_));

  // When the conversion fails, stat goes on showing the estimate, and it is open that fails.
  auto done = [this, node = *node, reply = std::move(reply)](const Outcome& content) mutable {
    if (content && *content) node.size = (*content)->file.size;
    reply(Attributes{.status = AttributesOf(node, config_).status});
  };
  if (std::shared_ptr<const Content> open = nodes_.Attached(id)) return done(open);
  const bool wants_exact =
      config_.size_mode == SizeMode::kExact ||
      (config_.size_mode == SizeMode::kAuto && ProgramOf(caller) == Program::kOther);
  // The kernel asks for attributes before it checks any permission.
  if (!wants_exact || !Rights(config_, caller).MayRead(node->id.owner)) return done(nullptr);
  Obtain(caller, node->AsRequest(), std::move(done));
}

void ViewTree::Open(const Caller& caller, NodeId id, Reply<OpenView> reply) {
  const Answer<Node> node = Admit(caller, id);
  if (!node) return reply(Refuse(node.error()));
  if (node->place.role != Role::kFile) return reply(Refuse(EISDIR));
  if (const std::optional<Retry> retry = retries_.Take(caller.pid, PathOfContent(node->place));
      retry && retry->content->id.owner == node->id.owner) {
    return reply(OpenContent(caller, id, *node, retry->content, retry->refused == id));
  }
  auto done = [this, caller, id, node = *node, reply = std::move(reply)](const Outcome& content) {
    reply(content ? OpenContent(caller, id, node, *content, false) : Refuse(content.error()));
  };
  const std::shared_ptr<const Content> open = nodes_.Attached(id);
  if (open && node->place.file != &WarmFile()) return done(open);
  Obtain(caller, node->AsRequest(), std::move(done));
}

Answer<OpenView> ViewTree::OpenContent(const Caller& caller, NodeId id, const Node& node,
                                       std::shared_ptr<const Content> content, bool is_retry) {
  const auto range_of = [&](const std::shared_ptr<const Content>& whole) -> Answer<OpenView> {
    if (node.place.inner.empty()) return OpenView{.content = whole, .size = whole->file.size};
    const exports::TreeEntry* entry = FindTreeEntry(whole->entries, node.place.inner);
    if (entry == nullptr) return Refuse(ENOENT);
    return OpenView{.content = whole, .offset = entry->offset, .size = entry->size};
  };
  Answer<OpenView> view = range_of(content);
  if (!view) return view;
  const bool fits = node.id == content->id && node.size == view->size;
  if (!fits && !is_retry) {
    // The kernel has the wrong size for this node, and sendfile would pad or cut the file to it.
    retries_.Put(caller.pid, PathOfContent(node.place),
                 {.content = std::move(content), .refused = id});
    return Refuse(ESTALE);
  }
  // A retry comes back to the same node when there is no name to look up, as in /proc/self/fd.
  if (!fits && !node.IsProvisional()) return Refuse(ESTALE);
  const Attachment attachment = nodes_.Attach(id, std::move(content));
  view = range_of(attachment.content);
  if (view) view->keep_cache = attachment.same_as_before;
  return view;
}

void ViewTree::List(const Caller& caller, NodeId id, Reply<std::vector<DirectoryEntry>> reply) {
  const Answer<Node> node = Admit(caller, id);
  if (!node) return reply(Refuse(node.error()));
  const Place& place = node->place;
  if (!place.IsDirectory()) return reply(Refuse(ENOTDIR));
  if (!place.IsOfARecording()) return reply(ListSource(caller, place));
  const Answer<SourceEntry> entry = InspectRecording(caller, place.path);
  if (!entry) return reply(Refuse(entry.error()));
  if (place.role == Role::kRecording) {
    Listing listing(place);
    if (place.inner.empty()) listing.Add(kAnonymousName, Role::kRecording);
    for (const ViewFile& file : FilesOfARecording()) {
      if (ParentPath(file.name) != place.inner) continue;
      listing.Add(BaseName(file.name), file.IsTree() ? Role::kTree : Role::kFile);
    }
    return reply(listing.Take());
  }
  Obtain(caller, {place.path, *entry->recording, place.file},
         [place, reply = std::move(reply)](const Outcome& content) {
           if (!content) return reply(Refuse(content.error()));
           Listing listing(place);
           for (const auto& child : ListTreeDirectory((*content)->entries, place.inner)) {
             listing.Add(child.first, child.second);
           }
           reply(listing.Take());
         });
}

Answer<std::vector<DirectoryEntry>> ViewTree::ListSource(const Caller& caller, const Place& place) {
  Result<SourceListing> found = inputs_.List(place.path);
  if (!found) {
    if (found.error().errno_value != ENOENT)
      inputs_.source().WarnOnce(place.path, found.error().message);
    return Refuse(found.error());
  }
  for (const std::string& path : found->unreadable)
    inputs_.source().WarnOnce(path, UnreadableWarning(path));
  const Rights rights(config_, caller);
  const Role recording_role = place.role == Role::kMirror ? Role::kFile : Role::kRecording;
  std::erase_if(found->entries, [&](const SourceEntry& entry) {
    return entry.recording ? !rights.MayRead(entry.recording->owner)
                           : !rights.MaySee(found->status, entry.status.st_uid);
  });
  Listing listing(place);
  for (const SourceEntry& entry : found->entries) {
    listing.Add(BaseName(entry.path), entry.recording ? recording_role : place.role);
  }
  // A shell may change SOURCE between a glob and a test.
  if (place.role == Role::kMirror && ProgramOf(caller) == Program::kLister) {
    RememberFor(caller, *found);
  }
  return listing.Take();
}

// An estimate becomes the size of a node, which spares the lister a second request. Other callers
// never get that node, unless the size is true, and an open of it is refused with ESTALE.
void ViewTree::RememberFor(const Caller& caller, const SourceListing& shown) {
  std::vector<index::RecordingId> ids;
  for (const SourceEntry& entry : shown.entries) {
    if (entry.recording) ids.push_back(*entry.recording);
  }
  const std::vector<std::optional<uint64_t>> sizes = views_.PeekSizes(ids);
  auto size = sizes.begin();
  for (const SourceEntry& entry : shown.entries) {
    if (!entry.recording) continue;
    Node node = ProvisionalNode(entry, MainView());
    node.size = *size++;
    if (!node.size && config_.size_mode != SizeMode::kExact) {
      node.size = EstimatedSize(node, config_.size_mode);
    }
    listed_.Put(caller.pid, entry.path, std::move(node));
  }
}

}  // namespace unwindfs::tree
