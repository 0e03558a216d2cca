#include "fs/record/relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <utility>

#include "convert/base/clock.h"
#include "convert/base/file_io.h"

namespace unwindfs::record {

Relay::Relay(Blob head, UniqueFd from, UniqueFd to)
    : to_(std::move(to)),
      copying_(
          std::async(std::launch::async, &Relay::Copy, this, std::move(head), std::move(from))) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it lets go of both as soon as it can.
Result<> Relay::Copy(Blob head, UniqueFd from) {
  TRY(WriteAll(to_.get(), std::exchange(head, {})));
  while (true) {
    last_write_ns_ = MonotonicClockNs();
    const ssize_t size = splice(from.get(), nullptr, to_.get(), nullptr, 1 << 20, 0);
    if (size == 0) return {};
    if (size < 0 && errno != EINTR) return FailErrno("cannot write the recording");
  }
}

bool Relay::ReaderIsBehind() const {
  int unread = 0;
  return ioctl(to_.get(), FIONREAD, &unread) == 0 && unread > 0;
}

Result<> Relay::Finish(Bytes tail) {
  Result<> written = copying_.get();
  if (written) written = WriteAll(to_.get(), tail);
  to_.Reset();
  return !written && written.error().errno_value == EPIPE ? Result<>() : written;
}

}  // namespace unwindfs::record
