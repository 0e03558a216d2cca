#include "tests/support/mount.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>

namespace unwindfs {
namespace {

bool IsServed(const std::string& path) {
  struct statfs facts {};
  return statfs(path.c_str(), &facts) == 0 && facts.f_type == FUSE_SUPER_MAGIC;
}

}  // namespace

Mount::Mount(std::string source, std::string options)
    : source_(std::move(source)), options_(std::move(options)), mountpoint_(scratch_ / "mnt") {
  // Other users must be able to reach the mountpoint.
  if (chmod(scratch_.path().c_str(), 0755) != 0 || mkdir(mountpoint_.c_str(), 0755) != 0) {
    throw std::runtime_error("cannot create " + mountpoint_);
  }
  if (("," + options_).find(",cache=") == std::string::npos) {
    options_ += (options_.empty() ? "cache=" : ",cache=") + cache();
  }
  Start();
}

Mount::~Mount() {
  try {
    if (pid_ > 0) End(SIGTERM);
    struct statfs facts {};
    if (statfs(mountpoint_.c_str(), &facts) != 0) Shell("fusermount3 -uz " + Quote(mountpoint_));
  } catch (const std::exception& error) {
    ADD_FAILURE() << "cannot unmount: " << error.what();
  }
}

void Mount::Start() {
  const std::string program = UnwindfsPath();
  const std::string log = scratch_ / "log";
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    // A test that crashes or times out still unmounts.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int log_fd = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dup2(log_fd, STDOUT_FILENO);
    dup2(log_fd, STDERR_FILENO);
    execl(program.c_str(), program.c_str(), source_.c_str(), mountpoint_.c_str(), "-f", "-o",
          options_.c_str(), nullptr);
    _exit(127);
  }
  bool exited = false;
  const bool settled = Eventually([&] {
    exited = waitpid(pid_, nullptr, WNOHANG) == pid_;
    return exited || IsServed(mountpoint_);
  });
  if (settled && !exited) return;
  if (!exited) End(SIGKILL);
  pid_ = -1;
  throw std::runtime_error("the daemon did not mount: " + Log());
}

int Mount::End(int signal_number) {
  kill(pid_, signal_number);
  int status = 0;
  if (!Eventually([&] { return waitpid(pid_, &status, WNOHANG) != 0; })) {
    kill(pid_, SIGKILL);
    waitpid(pid_, &status, 0);
  }
  pid_ = -1;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int Mount::Stop() {
  if (pid_ <= 0) throw std::runtime_error("the daemon is not running");
  return End(SIGTERM);
}

int Mount::Kill() {
  if (pid_ <= 0) throw std::runtime_error("the daemon is not running");
  return End(SIGKILL);
}

std::string Mount::Log() const { return ReadFile(scratch_ / "log"); }

std::string Mount::StatusJson() const {
  return ShellOrDie(Quote(UnwindfsPath()) + " status " + Quote(mountpoint_) + " --json");
}

uint64_t Mount::Unwinds() const {
  const std::string status = StatusJson();
  constexpr std::string_view kKey = "\"unwinds\":";
  const size_t at = status.find(kKey);
  if (at == std::string::npos) throw std::runtime_error("no unwinds in " + status);
  return std::stoull(status.substr(at + kKey.size()));
}

bool CanMount() { return access("/dev/fuse", R_OK | W_OK) == 0 && HasTool("fusermount3"); }

bool Eventually(const std::function<bool()>& condition) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::minutes(1);
  auto pause = std::chrono::microseconds(500);
  while (!condition()) {
    if (steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
    pause = std::min<std::chrono::microseconds>(pause * 3 / 2, std::chrono::milliseconds(50));
  }
  return true;
}

}  // namespace unwindfs
