#include "fs/job/channel.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>

#include "convert/base/file_io.h"

namespace unwindfs::job {
namespace {

// One byte and a label, with room for one descriptor.
struct DescriptorMessage {
  std::array<char, 1024> text{};
  iovec data{.iov_base = text.data(), .iov_len = text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

bool SendMessage(int socket, std::string_view text, int fd) {
  DescriptorMessage message;
  message.data.iov_len = text.copy(message.text.data(), message.text.size());
  cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_len = CMSG_LEN(sizeof fd);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(control), &fd, sizeof fd);
  if (fd < 0) message.header.msg_controllen = 0;
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message.header, MSG_NOSIGNAL)) > 0;
}

Result<> SendDescriptor(int socket, int fd, std::string_view label) {
  if (SendMessage(socket, '\0' + std::string(label), fd)) return {};
  return FailErrno("cannot pass a file to the worker");
}

Result<UniqueFd> ReceiveDescriptor(int socket, std::string* label) {
  DescriptorMessage message;
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, 0));
  if (size < 1 || (message.header.msg_flags & MSG_CTRUNC) != 0) {
    if (size >= 0) errno = size == 0 ? EPIPE : EMFILE;
    return FailErrno("cannot receive a file");
  }
  if (label != nullptr) label->assign(&message.text[1], size - 1);
  const cmsghdr* control = CMSG_FIRSTHDR(&message.header);
  return UniqueFd(control != nullptr ? Load<int>(CMSG_DATA(control)) : -1);
}

Result<SealedBytes> SealedBytes::Map(int fd, uint64_t max_bytes) {
  if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0) {
    return FailErrno("cannot seal a file in memory");
  }
  const size_t size = TRY(SizeOfFile(fd));
  if (size > max_bytes) return Fail("larger than the limit of {} bytes", max_bytes);
  SealedBytes sealed;
  if (size == 0) return sealed;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
  if (address == MAP_FAILED) return FailErrno("cannot map a file in memory");
  sealed.mapping_.reset(address, [size](void* start) { munmap(start, size); });
  sealed.bytes_ = {static_cast<const uint8_t*>(address), size};
  return sealed;
}

}  // namespace unwindfs::job
