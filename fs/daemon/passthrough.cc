#include "fs/daemon/passthrough.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "convert/base/bytes.h"

namespace unwindfs::daemon {
namespace {

// Of protocol 7.40, which is newer than Debian 12's <linux/fuse.h>.
constexpr uint32_t kPassthroughInFlags2 = 1 << 5;
constexpr uint32_t kOpenPassthrough = 1 << 7;
constexpr size_t kStackDepthAt = offsetof(fuse_init_out, flags2) + sizeof(uint32_t);
struct BackingMap {
  int32_t fd = -1;
  uint32_t flags = 0;
  uint64_t padding = 0;
};
constexpr unsigned kBackingOpen = _IOW(FUSE_DEV_IOC_MAGIC, 1, BackingMap);
constexpr unsigned kBackingClose = _IOW(FUSE_DEV_IOC_MAGIC, 2, uint32_t);
struct OpenReply {
  uint64_t handle;
  uint32_t flags;
  int32_t backing_id;
};

struct InitReply {
  fuse_out_header header;
  fuse_init_out init;
};

bool OffersPassthrough(const fuse_buf& request) {
  const auto* bytes = static_cast<const uint8_t*>(request.mem);
  if (request.size < sizeof(fuse_in_header) + sizeof(fuse_init_in)) return false;
  return Load<fuse_in_header>(bytes).opcode == FUSE_INIT &&
         (Load<fuse_init_in>(bytes + sizeof(fuse_in_header)).flags2 & kPassthroughInFlags2) != 0;
}

// libfuse writes its answer to a pipe that stands in for the device, and it is passed on amended.
Result<> AnswerWithPassthrough(fuse_session* session, const fuse_buf& request) {
  const int device_fd = fuse_session_fd(session);
  const UniqueFd device(fcntl(device_fd, F_DUPFD_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (!device || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return FailErrno("cannot start");
  const UniqueFd from_libfuse(ends[0]);
  const UniqueFd stand_in(ends[1]);
  if (dup3(stand_in.get(), device_fd, O_CLOEXEC) < 0) return FailErrno("cannot start");
  fuse_session_process_buf(session, &request);
  if (dup3(device.get(), device_fd, O_CLOEXEC) < 0) return FailErrno("cannot start");

  InitReply reply{};
  const ssize_t size = read(from_libfuse.get(), &reply, sizeof reply);
  if (size == sizeof reply) {
    reply.init.flags |= FUSE_INIT_EXT;
    reply.init.flags2 |= kPassthroughInFlags2;
    // The least, so that an overlay can still go on top. A cache on an overlay is not passed
    // through.
    const uint32_t stack_depth = 1;
    std::memcpy(reinterpret_cast<uint8_t*>(&reply.init) + kStackDepthAt, &stack_depth,
                sizeof stack_depth);
  }
  if (size < 0 || write(device_fd, &reply, size) != size) return FailErrno("cannot start FUSE");
  return {};
}

}  // namespace

Result<> Passthrough::Negotiate(fuse_session* session) {
  // The kernel queues INIT as it mounts.
  pollfd device{fuse_session_fd(session), POLLIN};
  if (poll(&device, 1, 0) != 1) return {};
  fuse_buf request{};
  const int size = fuse_session_receive_buf(session, &request);
  const std::unique_ptr<void, void (*)(void*)> memory(request.mem, std::free);
  if (size <= 0) return {};
  if (!OffersPassthrough(request)) {
    fuse_session_process_buf(session, &request);
    return {};
  }
  device_fd_ = device.fd;
  return AnswerWithPassthrough(session, request);
}

std::shared_ptr<const Backing> Passthrough::Acquire(const tree::OpenView& view) {
  // A file in a tree is only a part of its cached file.
  if (device_fd_ < 0 || !view.content->entries.empty()) return std::make_shared<Backing>();
  const auto release = [this, content = view.content](const Backing* backing) mutable {
    if (backing->id > 0) ioctl(device_fd_, kBackingClose, &backing->id);
    delete backing;
    const std::shared_ptr<const tree::Content> last = std::move(content);
    const std::lock_guard lock(mutex_);
    const auto slot = backings_.find(last.get());
    if (slot != backings_.end() && slot->second.expired()) backings_.erase(slot);
  };
  const std::lock_guard lock(mutex_);
  std::weak_ptr<const Backing>& slot = backings_[view.content.get()];
  if (std::shared_ptr<const Backing> shared = slot.lock()) return shared;
  const BackingMap map{.fd = view.content->file.fd.get()};
  std::shared_ptr<const Backing> backing(
      new Backing{std::max(ioctl(device_fd_, kBackingOpen, &map), 0)}, release);
  slot = backing;
  return backing;
}

int ReplyWithBacking(fuse_req_t request, uint64_t handle, const Backing& backing) {
  const OpenReply reply{handle, kOpenPassthrough, backing.id};
  return fuse_reply_buf(request, reinterpret_cast<const char*>(&reply), sizeof reply);
}

}  // namespace unwindfs::daemon
