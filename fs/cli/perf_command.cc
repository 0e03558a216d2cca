// `unwindfs perf`: runs the installed perf on a profile, with its names.
#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <span>

#include "convert/base/file_io.h"
#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/export/formats.h"
#include "convert/export/packed_tree.h"
#include "fs/cli/ask.h"
#include "fs/cli/commands.h"
#include "fs/job/worker_runner.h"
#include "fs/record/child.h"

namespace unwindfs::cli {
namespace {

// Only its owner can enter it.
Result<std::string> MakeScratchDirectory() {
  const char* parent = std::getenv("TMPDIR");
  std::error_code error;
  std::string path =
      std::filesystem::absolute(parent != nullptr && parent[0] != '\0' ? parent : "/tmp", error) /
      "unwindfs-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return FailErrno("cannot create {}", path);
  return path;
}

// The worker chooses the links, so each must be one that leads nowhere else on its way.
Result<> AddLinks(const handover::OutsideLinks& links, const std::string& directory) {
  for (const auto& [name, target] : links) {
    const std::filesystem::path link = std::filesystem::path(directory) / name;
    std::error_code error;
    if (!link.native().starts_with(directory + "/") ||
        std::filesystem::weakly_canonical(link, error) !=
            std::filesystem::canonical(directory, error) / name) {
      return Fail("bad reply from the worker");
    }
    std::filesystem::create_directories(link.parent_path(), error);
    if (symlink(target.c_str(), link.c_str()) != 0)
      return FailErrno("cannot create {}", link.native());
  }
  return {};
}

// perf itself passes over them without a word.
void WarnOfAbsentCode(const std::vector<std::string>& paths) {
  constexpr size_t kListed = 5;
  const std::span listed = std::span(paths).first(std::min(paths.size(), kListed));
  Log(LogLevel::kWarning,
      "perf cannot annotate what is not on this machine: {}{}. Put --symfs, --buildid-dir or "
      "--debuginfod before `annotate`",
      PrintableLine(fmt::format("{}", fmt::join(listed, ", "))),
      paths.size() > kListed ? fmt::format(" and {} more", paths.size() - kListed) : "");
}

// `held` are blocked. A terminal sends its own signals to perf too, and the others are passed on.
Result<ExitStatus> RunToItsEnd(const std::vector<std::string>& command, const sigset_t& held,
                               const sigset_t& before) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t ignored_by_main;
  sigemptyset(&ignored_by_main);
  for (const int number : {SIGPIPE, SIGXFSZ}) sigaddset(&ignored_by_main, number);
  posix_spawnattr_setsigdefault(&attributes, &ignored_by_main);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  record::Child perf;
  errno = posix_spawnp(&perf.pid, "perf", nullptr, &attributes,
                       record::ArgumentVector(command).data(), environ);
  if (errno != 0) return FailErrno("cannot run perf, which the package linux-perf has");
  posix_spawnattr_destroy(&attributes);

  while (!perf.HasExited()) {
    siginfo_t received{};
    // Another thread may take the SIGCHLD.
    const timespec pause{.tv_nsec = 50'000'000};
    if (sigtimedwait(&held, &received, &pause) > 0 && received.si_signo != SIGCHLD &&
        (received.si_code != SI_KERNEL || received.si_signo == SIGHUP)) {
      kill(perf.pid, received.si_signo);
    }
  }
  const int status = perf.Wait();
  return static_cast<ExitStatus>(WIFSIGNALED(status) ? 128 + WTERMSIG(status)
                                                     : WEXITSTATUS(status));
}

}  // namespace

Result<ExitStatus> RunPerf(const Invocation& invocation) {
  Asked asked = TRY(ListQuery(invocation, exports::kView));
  const perf::RecordingFiles profile{.main = TRY(CreateMemoryFile())};
  TRY(Ask(invocation, asked, profile.main.get()));
  if (!asked.outcome) return asked.status;

  UniqueFd tree = TRY(CreateMemoryFile());
  const std::string& name = invocation.operands[0];
  const Result<handover::HandedOver> made =
      job::WorkerRunner(invocation.config.job)
          .Run(job::HandOver{}, {.assignment = {.name = name,
                                                .output_fd = tree.get(),
                                                .open_input = job::InputsOf({&profile})}})
          .map([](job::Finished<job::HandOver> done) { return std::move(done.reply); });
  if (!made) return InContext(name, made.error());

  // From here on, no signal that asks this process to end may leave the directory behind.
  sigset_t held;
  sigset_t before;
  sigemptyset(&held);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD}) sigaddset(&held, number);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  const std::string scratch = TRY(MakeScratchDirectory());
  const absl::Cleanup removal = [&scratch] {
    std::error_code ignored;
    std::filesystem::remove_all(scratch, ignored);
  };
  const UniqueFd directory(open(scratch.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (Result<> unpacked = exports::UnpackTree(tree.get(), directory.get()); !unpacked) {
    return InContext(scratch, unpacked.error());
  }
  tree.Reset();
  TRY(AddLinks(made->links, scratch));

  std::vector<std::string> command = {"perf", "--buildid-dir",
                                      fmt::format("{}/{}", scratch, profile::kBundleDirectory)};
  const PerfCommandLine& line = invocation.perf;
  command.insert(command.end(), line.before.begin(), line.before.end());
  command.insert(command.end(), {"-i", fmt::format("{}/{}", scratch, handover::kViewForPerf)});
  command.insert(command.end(), line.after.begin(), line.after.end());
  Result<ExitStatus> status = RunToItsEnd(command, held, before);
  // Afterwards, since perf may take the whole terminal.
  if (status && !made->absent.empty() && std::ranges::count(line.before, "annotate") > 0) {
    WarnOfAbsentCode(made->absent);
  }
  return status;
}

}  // namespace unwindfs::cli
