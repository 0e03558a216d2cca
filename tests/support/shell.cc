#include "tests/support/shell.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "convert/base/file_io.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {

CommandResult Shell(const std::string& command) {
  const UniqueFd out = OrDie(CreateMemoryFile());
  const UniqueFd err = OrDie(CreateMemoryFile());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
  std::array<const char*, 6> argv = {"bash", "-o", "pipefail", "-c", command.c_str(), nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv[0], &actions, nullptr, const_cast<char**>(argv.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start bash");

  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = ReadFd(out.get()),
          .err = ReadFd(err.get())};
}

std::string ShellOrDie(const std::string& command) {
  CommandResult result = Shell(command);
  if (result.status != 0) {
    throw std::runtime_error(fmt::format("{}\nexit {}: {}", command, result.status, result.err));
  }
  return std::move(result.out);
}

std::string Quote(std::string_view word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string UnwindfsPath() { return UNWINDFS_BINARY_DIR "/unwindfs"; }

std::string SourcePath(std::string_view relative) {
  return fmt::format("{}/{}", UNWINDFS_SOURCE_DIR, relative);
}

bool HasTool(std::string_view name) { return Shell("command -v " + Quote(name)).status == 0; }

std::string ExtraToolBin(std::string_view name) {
  const char* const tools = std::getenv("UNWINDFS_TOOLS");
  const std::filesystem::path prefix =
      std::filesystem::absolute(tools != nullptr && *tools != 0 ? tools : "/opt/unwindfs-tools") /
      name;
  return std::filesystem::exists(prefix / ".installed") ? prefix / "bin" : "";
}

bool InContinuousIntegration() {
  const char* value = std::getenv("CI");
  return value != nullptr && std::string_view(value) == "true";
}

}  // namespace unwindfs
