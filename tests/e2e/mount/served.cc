#include "tests/e2e/mount/served.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "tests/support/profile_files.h"

namespace unwindfs {

void Served::SetUp() {
  REQUIRE_FUSE();
  ASSERT_EQ(chmod(box_.path().c_str(), 0755), 0);
  ASSERT_EQ(mkdir(source_.c_str(), 0755), 0);
}

std::string Served::Add(std::string_view name, uint64_t number, size_t samples) const {
  const std::string raw = NumberedRecording(number, samples).Build();
  WriteFile(Raw(name), raw);
  return ProfileOf(raw);
}

std::string Served::Converted(std::string_view name, const std::string& options) const {
  const TempDir out;
  ShellOrDie(Unwindfs(fmt::format("convert {} -o {} {}", Quote(Raw(name)), out / "view", options)));
  return ReadFile(out / "view");
}

Gate::Gate() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 16) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    throw std::runtime_error("cannot listen on the loopback interface");
  }
  setenv("DEBUGINFOD_URLS", fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port)).c_str(), 1);
  setenv("DEBUGINFOD_CACHE_PATH", downloads_.path().c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
}

std::string Gate::Recording() {
  return RecordingBuilder()
      .Clock(1'780'000'000'000'000'000, 0)
      .Mmap("/nonexistent/held", 0x1000, 0x1000, {.build_id = std::string(40, 'a')})
      .Sample({.ip = 0x1100, .stack = {1, 2, 3}})
      .Build();
}

void Gate::AwaitArrival() {
  pollfd arrival{listener_.get(), POLLIN};
  if (poll(&arrival, 1, 60'000) != 1) throw std::runtime_error("no conversion reached the gate");
}

void Gate::Open() { listener_.Reset(); }

Background::Background(const std::string& command) {
  const std::string line = "exec " + command;
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  signal(SIGINT, SIG_DFL);
  execlp("bash", "bash", "-c", line.c_str(), nullptr);
  _exit(127);
}

Background::~Background() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  Wait();
}

int Background::Wait() {
  int status = 0;
  if (!Eventually([&] { return waitpid(pid_, &status, WNOHANG) != 0; })) return -1;
  pid_ = -1;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

nlohmann::json StatusOf(const Mount& mount) { return nlohmann::json::parse(mount.StatusJson()); }

size_t WaitingReaders(const Mount& mount) {
  const nlohmann::json status = StatusOf(mount);
  size_t readers = 0;
  for (const nlohmann::json& job : status["jobs"]) readers += job["readers"].get<size_t>();
  return readers;
}

std::vector<pid_t> WorkersOf(const Mount& mount) {
  std::istringstream children(Shell(fmt::format("pgrep -P {}", mount.pid())).out);
  return {std::istream_iterator<pid_t>(children), {}};
}

int OpenErrno(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)) ? 0 : errno;
}

std::vector<std::string> NamesIn(const std::string& directory) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string AttributeOf(const std::string& path, const std::string& name) {
  std::string value(4096, '\0');
  const ssize_t size =
      getxattr(path.c_str(), ("user.unwindfs." + name).c_str(), value.data(), value.size());
  value.resize(std::max<ssize_t>(size, 0));
  return value;
}

std::string Unwindfs(const std::string& arguments) {
  return Quote(UnwindfsPath()) + " " + arguments;
}

}  // namespace unwindfs
