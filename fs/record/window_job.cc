#include "fs/record/window_job.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/base/log.h"

namespace unwindfs::record {
namespace {

constexpr size_t kMostUnsentBytes = 16 << 20;
constexpr std::chrono::seconds kLongestStall(20);
// systemd gives a service 90 s to stop.
constexpr std::chrono::seconds kLongestNaming(60);

}  // namespace

WindowJob::WindowJob(const WindowContext& context, int64_t from_ns)
    : context_(context), from_ns_(from_ns) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) == 0) {
    pipe_.Reset(ends[1]);
    fcntl(pipe_.get(), F_SETPIPE_SZ, 1 << 20);
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  }
  converting_ = std::async(std::launch::async, [this, recording = ends[0]] {
    const Result<std::string> written = Convert(UniqueFd(recording));
    was_written_ = written.has_value();
    if (!written) {
      Log(LogLevel::kError, "a window is lost, and recording goes on: {}", written.error().message);
    } else if (!context_.is_quiet) {
      Log(LogLevel::kInfo, "wrote {}", *written);
    }
    context_.directory.Prune();
  });
}

// Gives what it wrote, in words.
Result<std::string> WindowJob::Convert(UniqueFd recording) {
  const perf::RecordingFiles files{.name = WindowName(from_ns_), .main = std::move(recording)};
  const UniqueFd profile = TRY(CreateMemoryFile());
  const Result<job::Product> made = context_.producer.Produce({.files = &files,
                                                               .spec = {.view = context_.view},
                                                               .window_boot = context_.boot,
                                                               .stop = stop_.get_token(),
                                                               .copy_fd = profile.get()});
  if (!made && stop_.stop_requested()) {
    return Fail("{}: its conversion hung, as it does on a filesystem that does not answer",
                files.name);
  }
  if (!made) return Failure(made.error());
  const Result<std::string> path = context_.directory.Add(profile.get(), from_ns_, last_sample_ns_);
  if (!path) return InContext(files.name, path.error());
  return fmt::format("{}: {} sample{}, {} bytes", *path, made->samples,
                     made->samples == 1 ? "" : "s", made->file.size);
}

void WindowJob::Write(Bytes bytes) {
  if (!pipe_) return;
  if (unsent_.empty()) moved_at_ = Clock::now();
  unsent_.emplace_back(bytes.begin(), bytes.end());
  unsent_bytes_ += bytes.size();
  Feed({});
  while (unsent_bytes_ > kMostUnsentBytes) Feed(std::chrono::seconds(1));
}

void WindowJob::End(int64_t last_sample_ns) {
  last_sample_ns_ = last_sample_ns;
  has_ended_ = true;
  if (unsent_.empty()) moved_at_ = Clock::now();
  Feed({});
}

void WindowJob::Feed(std::chrono::milliseconds patience) {
  bool is_broken = false;
  pollfd room{.fd = pipe_.get(), .events = POLLOUT};
  if (!unsent_.empty() && patience.count() > 0) poll(&room, 1, static_cast<int>(patience.count()));
  while (!unsent_.empty()) {
    const Bytes rest = Bytes(unsent_.front()).subspan(sent_of_first_);
    const ssize_t size = write(pipe_.get(), rest.data(), rest.size());
    is_broken = size < 0 && errno != EAGAIN && errno != EINTR;
    if (size < 0) break;
    moved_at_ = Clock::now();
    unsent_bytes_ -= size;
    sent_of_first_ = size == std::ssize(rest) ? 0 : sent_of_first_ + size;
    if (sent_of_first_ == 0) unsent_.pop_front();
  }
  const Clock::duration still = Clock::now() - moved_at_;
  const bool hangs = unsent_.empty() ? has_ended_ && still > kLongestNaming : still > kLongestStall;
  if (hangs) stop_.request_stop();
  if (hangs || is_broken || (has_ended_ && unsent_.empty())) {
    pipe_.Reset();
    unsent_.clear();
    unsent_bytes_ = 0;
  }
}

bool WindowJob::Poll(std::chrono::milliseconds patience) {
  Feed(patience);
  if (!has_ended_ || pipe_) return false;
  return converting_.wait_for(patience) == std::future_status::ready;
}

}  // namespace unwindfs::record
