#include "fs/daemon/passthrough.h"

#include <unistd.h>

#include <utility>

namespace unwindfs::daemon {

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)

void Passthrough::Negotiate(fuse_conn_info& connection) {
  const std::lock_guard lock(mutex_);
  enabled_ = geteuid() == 0 && (connection.capable & FUSE_CAP_PASSTHROUGH) != 0;
  if (enabled_) connection.want |= FUSE_CAP_PASSTHROUGH;
}

BackingId Passthrough::Acquire(fuse_req_t request, const tree::OpenView& view,
                               fuse_file_info& reply) {
  const auto release = [this, content = view.content](const int* id) mutable {
    const std::unique_ptr<const int> owned(id);
    const std::shared_ptr<const tree::Content> last = std::move(content);
    const std::lock_guard lock(mutex_);
    if (*id > 0) unused_.push_back(*id);
    const auto slot = backings_.find(last.get());
    if (slot != backings_.end() && slot->second.expired()) backings_.erase(slot);
  };
  const std::lock_guard lock(mutex_);
  std::weak_ptr<const int>& slot = backings_[view.content.get()];
  BackingId backing = slot.lock();
  if (!backing) {
    int id = 0;
    // A file in a tree is only a part of its cached file, and a profile in place must be checked.
    if (enabled_ && view.content->entries.empty() && !view.content->in_place) {
      id = fuse_passthrough_open(request, view.content->file.fd.get());
      enabled_ = id > 0;  // libfuse logs each refusal, as for a cache on an overlay.
    }
    backing = BackingId(new int(id), release);
    slot = backing;
  }
  reply.backing_id = *backing;
  reply.keep_cache = view.keep_cache && *backing == 0;  // The kernel refuses the two together.
  return backing;
}

void Passthrough::CloseUnused(fuse_req_t request) {
  const std::lock_guard lock(mutex_);
  for (const int id : std::exchange(unused_, {})) fuse_passthrough_close(request, id);
}

#else

void Passthrough::Negotiate(fuse_conn_info& /*connection*/) {}

BackingId Passthrough::Acquire(fuse_req_t /*request*/, const tree::OpenView& view,
                               fuse_file_info& reply) {
  reply.keep_cache = view.keep_cache;
  return nullptr;
}

void Passthrough::CloseUnused(fuse_req_t /*request*/) {}

#endif

}  // namespace unwindfs::daemon
