#include "fs/daemon/fuse_operations.h"

#include <fcntl.h>

#include <algorithm>
#include <exception>

#include "convert/base/log.h"

namespace unwindfs::daemon {
namespace {

using DirectoryHandle = std::vector<tree::DirectoryEntry>;

struct FileHandle {
  tree::OpenView view;
  BackingId backing;
};

// Names are never cached: each use checks the recording's state and the caller's rights anew.
constexpr double kEntrySeconds = 0;

double SecondsToKeep(const tree::Attributes& attributes) { return attributes.settled ? 86400 : 0; }

// One request. A copy may answer later, on any thread; only the first answer counts.
class Call {
 public:
  explicit Call(fuse_req_t request)
      : filesystem(*static_cast<Filesystem*>(fuse_req_userdata(request))),
        caller(CallerOf(request)),
        ticket(filesystem.waiting.Add(request)) {}

  void Refuse(int errno_value) const {
    if (fuse_req_t request = filesystem.waiting.Take(ticket)) fuse_reply_err(request, errno_value);
  }

  // Whether the kernel got what `send` sent. If not, it will not give back what was in it.
  template <typename Send>
  bool Answer(const Send& send) const {
    fuse_req_t request = filesystem.waiting.Take(ticket);
    return request != nullptr && send(request) == 0;
  }

  // A Reply for the tree, which refuses the request on an error and otherwise calls `use`.
  template <typename Use>
  auto Then(Use use) const {
    return [call = *this, use](auto answer) {
      if (!answer) return call.Refuse(answer.error());
      use(call, *std::move(answer));
    };
  }

  Filesystem& filesystem;
  const tree::Caller caller;
  const WaitingRequests::Ticket ticket;
};

// Makes a C callback of a handler, and keeps exceptions out of libfuse.
template <auto Handler, typename... Args>
void Callback(fuse_req_t request, fuse_ino_t inode, Args... args) {
  const Call call(request);
  try {
    Handler(call, static_cast<tree::NodeId>(inode), args...);
    call.filesystem.waiting.Defer(call.ticket);
  } catch (const std::exception& exception) {
    call.Refuse(EIO);
    Log(LogLevel::kError, "internal error: {}", exception.what());
  }
}

// The kernel holds the handle from here until it releases it.
template <typename Handle, typename Send>
void AnswerOpen(const Call& call, std::unique_ptr<Handle> handle, const Send& send) {
  Handle* raw = handle.release();
  fuse_file_info info{};
  info.fh = reinterpret_cast<uintptr_t>(raw);
  if (!call.Answer([&](fuse_req_t request) { return send(request, info); })) delete raw;
}

template <typename Handle>
void OnRelease(const Call& call, tree::NodeId /*node*/, fuse_file_info* info) {
  delete reinterpret_cast<Handle*>(info->fh);
  call.Answer([&](fuse_req_t request) {
    call.filesystem.passthrough.CloseUnused(request);
    return fuse_reply_err(request, 0);
  });
}

void OnInit(void* filesystem, fuse_conn_info* connection) {
  static_cast<Filesystem*>(filesystem)->passthrough.Negotiate(*connection);
  // A node's bytes never change, and a listing must not make the kernel think it knows a size.
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS | FUSE_CAP_SPLICE_READ |
                        FUSE_CAP_READDIRPLUS_AUTO);
  connection->want |= connection->capable & FUSE_CAP_SPLICE_WRITE;
  // RELEASE is a background request, and the kernel lets only 12 of those into the queue at once.
  // With more readers than that, files would be opened faster than they are released.
  connection->max_background = UINT16_MAX;
}

void OnLookup(const Call& lookup, tree::NodeId parent, const char* name) {
  const auto answer = lookup.Then([](const Call& call, const tree::Entry& entry) {
    const fuse_entry_param reply{.ino = static_cast<fuse_ino_t>(entry.node),
                                 .attr = entry.attributes.status,
                                 .attr_timeout = SecondsToKeep(entry.attributes),
                                 .entry_timeout = kEntrySeconds};
    if (!call.Answer([&](fuse_req_t request) { return fuse_reply_entry(request, &reply); })) {
      call.filesystem.tree.Forget(entry.node, 1);
    }
  });
  lookup.filesystem.tree.Lookup(lookup.caller, parent, name, answer);
}

void OnForget(fuse_req_t request, fuse_ino_t inode, uint64_t references) {
  static_cast<Filesystem*>(fuse_req_userdata(request))
      ->tree.Forget(static_cast<tree::NodeId>(inode), references);
  fuse_reply_none(request);
}

void OnGetAttributes(const Call& stat_call, tree::NodeId node, fuse_file_info* /*info*/) {
  const auto answer = stat_call.Then([](const Call& call, const tree::Attributes& attributes) {
    call.Answer([&](fuse_req_t request) {
      return fuse_reply_attr(request, &attributes.status, SecondsToKeep(attributes));
    });
  });
  stat_call.filesystem.tree.GetAttributes(stat_call.caller, node, answer);
}

void OnReadLink(const Call& call, tree::NodeId id) {
  const tree::Answer<tree::Node> node = call.filesystem.tree.Admit(call.caller, id);
  if (!node) return call.Refuse(node.error());
  call.Answer(
      [&](fuse_req_t request) { return fuse_reply_readlink(request, node->link_target.c_str()); });
}

void OnAccess(const Call& call, tree::NodeId id, int mask) {
  if ((mask & W_OK) != 0) return call.Refuse(EROFS);
  const tree::Answer<tree::Node> node = call.filesystem.tree.Admit(call.caller, id);
  if (!node) return call.Refuse(node.error());
  if ((mask & X_OK) != 0 && !node->place.IsDirectory()) return call.Refuse(EACCES);
  call.Answer([](fuse_req_t request) { return fuse_reply_err(request, 0); });
}

void OnOpen(const Call& open_call, tree::NodeId node, fuse_file_info* info) {
  if ((info->flags & O_ACCMODE) != O_RDONLY) return open_call.Refuse(EROFS);
  const auto answer = open_call.Then([](const Call& call, const tree::OpenView& view) {
    auto handle = std::make_unique<FileHandle>(FileHandle{.view = view});
    BackingId& backing = handle->backing;
    AnswerOpen(call, std::move(handle), [&](fuse_req_t request, fuse_file_info& reply) {
      backing = call.filesystem.passthrough.Acquire(request, view, reply);
      return fuse_reply_open(request, &reply);
    });
  });
  open_call.filesystem.tree.Open(open_call.caller, node, answer);
}

void OnRead(const Call& call, tree::NodeId /*node*/, size_t size, off_t offset,
            fuse_file_info* info) {
  const tree::OpenView& view = reinterpret_cast<FileHandle*>(info->fh)->view;
  const uint64_t start = std::min<uint64_t>(offset, view.size);
  size = std::min<uint64_t>(size, view.size - start);
  if (view.content->in_place) {
    const Result<Blob> bytes = view.content->in_place->Read(start, size);
    if (!bytes) return call.Refuse(EIO);
    call.Answer(
        [&](fuse_req_t request) { return fuse_reply_buf(request, AsText(*bytes).data(), size); });
    return;
  }
  fuse_bufvec data{.count = 1};
  data.buf[0] = {
      .size = size,
      .flags = static_cast<fuse_buf_flags>(FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY),
      .fd = view.content->file.fd.get(),
      .pos = static_cast<off_t>(view.offset + start)};
  call.Answer([&](fuse_req_t request) { return fuse_reply_data(request, &data, {}); });
}

void OnOpenDirectory(const Call& call, tree::NodeId id, fuse_file_info* /*info*/) {
  const tree::Answer<tree::Node> node = call.filesystem.tree.Admit(call.caller, id);
  if (!node) return call.Refuse(node.error());
  AnswerOpen(
      call, std::make_unique<DirectoryHandle>(),
      [](fuse_req_t request, fuse_file_info& reply) { return fuse_reply_open(request, &reply); });
}

int SendEntries(fuse_req_t request, const DirectoryHandle& entries, size_t first, size_t size) {
  std::vector<char> buffer(size);
  size_t used = 0;
  for (size_t i = first; i < entries.size(); ++i) {
    struct stat status {};
    status.st_ino = entries[i].inode_number;
    status.st_mode = entries[i].type;
    const size_t needed = fuse_add_direntry(request, buffer.data() + used, size - used,
                                            entries[i].name.c_str(), &status, i + 1);
    if (needed > size - used) break;
    used += needed;
  }
  return fuse_reply_buf(request, buffer.data(), used);
}

// A directory is listed whole at its first read and when it is rewound, so that offsets hold still.
void OnReadDirectory(const Call& read_call, tree::NodeId node, size_t size, off_t offset,
                     fuse_file_info* info) {
  auto* handle = reinterpret_cast<DirectoryHandle*>(info->fh);
  if (offset != 0 && !handle->empty()) {
    read_call.Answer(
        [&](fuse_req_t request) { return SendEntries(request, *handle, offset, size); });
    return;
  }
  const auto answer = read_call.Then([=](const Call& call, DirectoryHandle entries) {
    call.Answer([&](fuse_req_t request) {
      *handle = std::move(entries);  // Only now: a caller that gave up has released the handle.
      return SendEntries(request, *handle, offset, size);
    });
  });
  read_call.filesystem.tree.List(read_call.caller, node, answer);
}

void AnswerWithAttribute(const Call& call, const std::string& value, size_t room) {
  if (room != 0 && room < value.size()) return call.Refuse(ERANGE);
  call.Answer([&](fuse_req_t request) {
    return room == 0 ? fuse_reply_xattr(request, value.size())
                     : fuse_reply_buf(request, value.data(), value.size());
  });
}

void OnGetExtendedAttribute(const Call& call, tree::NodeId id, const char* name, size_t room) {
  // After this answer ls stops asking each file for its ACL and its security label.
  if (!std::string_view(name).starts_with("user.")) return call.Refuse(EOPNOTSUPP);
  const tree::Answer<tree::Node> node = call.filesystem.tree.Admit(call.caller, id);
  if (!node) return call.Refuse(node.error());
  const tree::StatusBoard& status = call.filesystem.status;
  if (id == tree::NodeId::kRoot && name == tree::kStatusAttribute) {
    return AnswerWithAttribute(call, status.Json(call.caller), room);
  }
  if (name == tree::kVersionAttribute) {
    const std::optional<uint64_t> version = status.VersionOf(*node);
    return version ? AnswerWithAttribute(call, std::to_string(*version), room)
                   : call.Refuse(ENODATA);
  }
  const std::map<std::string, std::string> attributes = status.ExtendedAttributes(*node);
  const auto found = attributes.find(name);
  if (found == attributes.end()) return call.Refuse(ENODATA);
  AnswerWithAttribute(call, found->second, room);
}

void OnListExtendedAttributes(const Call& call, tree::NodeId id, size_t room) {
  const tree::Answer<tree::Node> node = call.filesystem.tree.Admit(call.caller, id);
  if (!node) return call.Refuse(node.error());
  std::string names;
  for (const auto& attribute : call.filesystem.status.ExtendedAttributes(*node)) {
    names += attribute.first + '\0';
  }
  AnswerWithAttribute(call, names, room);
}

}  // namespace

const fuse_lowlevel_ops& FuseOperations() {
  static constexpr fuse_lowlevel_ops kOperations{
      .init = OnInit,
      .lookup = Callback<OnLookup>,
      .forget = OnForget,
      .getattr = Callback<OnGetAttributes>,
      .readlink = Callback<OnReadLink>,
      .open = Callback<OnOpen>,
      .read = Callback<OnRead>,
      .release = Callback<OnRelease<FileHandle>>,
      .opendir = Callback<OnOpenDirectory>,
      .readdir = Callback<OnReadDirectory>,
      .releasedir = Callback<OnRelease<DirectoryHandle>>,
      .getxattr = Callback<OnGetExtendedAttribute>,
      .listxattr = Callback<OnListExtendedAttributes>,
      .access = Callback<OnAccess>,
  };
  return kOperations;
}

}  // namespace unwindfs::daemon
