#include "fs/service/notify.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdlib>

#include "convert/base/unique_fd.h"
#include "fs/job/channel.h"

namespace unwindfs::service {
namespace {

constexpr int kBarrierTimeoutMs = 30'000;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// False, with errno set, if it was not sent.
bool SendDatagram(std::string_view message, int fd) {
  const std::string_view path = Variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  errno = ENOTCONN;
  if (path.empty() || path.size() >= sizeof address.sun_path) return false;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';  // An abstract socket.

  const socklen_t size = offsetof(sockaddr_un, sun_path) + path.size();
  const UniqueFd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return sender && connect(sender.get(), reinterpret_cast<sockaddr*>(&address), size) == 0 &&
         job::SendMessage(sender.get(), message, fd);
}

}  // namespace

void Notify(std::string_view message) { SendDatagram(message, -1); }

// systemd reads messages in order, and closes the descriptor that comes with a barrier.
Result<> NotifyAndWait(std::string_view message, int fd) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FailErrno("cannot make a pipe");
  const UniqueFd ours(ends[0]);
  if (const UniqueFd theirs(ends[1]);
      !SendDatagram(message, fd) || !SendDatagram("BARRIER=1", theirs.get())) {
    return FailErrno("cannot reach systemd");
  }
  pollfd closed{.fd = ours.get()};
  errno = ETIMEDOUT;
  if (TEMP_FAILURE_RETRY(poll(&closed, 1, kBarrierTimeoutMs)) == 1) return {};
  return FailErrno("systemd does not answer");
}

std::optional<std::chrono::microseconds> WatchdogTimeout() {
  const std::string_view watched = Variable("WATCHDOG_PID");
  int64_t timeout_us = 0;
  if ((!watched.empty() && watched != std::to_string(getpid())) ||
      !absl::SimpleAtoi(std::string(Variable("WATCHDOG_USEC")), &timeout_us) || timeout_us <= 0) {
    return std::nullopt;
  }
  return std::chrono::microseconds(timeout_us);
}

}  // namespace unwindfs::service
