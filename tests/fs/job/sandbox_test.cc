#include "fs/job/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/openat2.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

#include "convert/base/file_io.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

using Checks = std::vector<std::pair<std::string, std::function<bool()>>>;

// The names of the checks that fail in a confined child.
std::string FailedInSandbox(const job::Owner& owner, const Checks& checks,
                            void (*prepare)() = nullptr) {
  const UniqueFd report = OrDie(CreateMemoryFile());
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    if (prepare != nullptr) prepare();
    const Result<> entered = job::EnterSandbox({.owner = owner, .parent = parent});
    std::string failed = entered ? "" : entered.error().message;
    for (const auto& [name, holds] : checks) failed += !entered || holds() ? "" : name + "; ";
    _exit(WriteAll(report.get(), AsBytes(failed)) ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0 ? ReadFd(report.get()) : "wait status " + std::to_string(status);
}

bool Opens(const std::string& path, int flags = O_RDONLY) {
  return static_cast<bool>(UniqueFd(open(path.c_str(), flags, 0600)));
}

void ExpectConfined(void (*prepare)()) {
  const TempDir dir;
  const std::string file = dir / "file";
  WriteFile(file, "contents");
  const open_how truncating{.flags = O_RDONLY | O_TRUNC};
  const pid_t parent = getpid();
  const auto joins_a_thread = [] {
    bool ran = false;
    std::thread([&ran] { ran = true; }).join();
    return ran;
  };
  const Checks checks = {
      {"reads", [&] { return Opens(file); }},
      {"starts threads", joins_a_thread},
      {"no write", [&] { return !Opens(file, O_WRONLY) && !Opens(file, O_RDWR); }},
      {"no create", [&] { return !Opens(dir / "new", O_CREAT); }},
      {"no truncate", [&] { return !Opens(file, O_TRUNC) && truncate(file.c_str(), 0) != 0; }},
      {"no openat2",
       [&] {
         return syscall(SYS_openat2, AT_FDCWD, file.c_str(), &truncating, sizeof truncating) < 0;
       }},
      {"no unlink", [&] { return unlink(file.c_str()) != 0; }},
      {"no chmod", [&] { return chmod(file.c_str(), 0777) != 0; }},
      {"no socket",
       [] { return socket(AF_INET, SOCK_STREAM, 0) < 0 && socket(AF_UNIX, SOCK_DGRAM, 0) < 0; }},
      {"no exec", [] { return execl("/bin/false", "false", nullptr) != 0; }},
      {"no signal", [&] { return kill(parent, 0) != 0; }},
      {"no undoing",
       [] { return prctl(PR_SET_DUMPABLE, 1L) != 0 && prctl(PR_SET_PDEATHSIG, 0L) != 0; }},
  };
  EXPECT_EQ(FailedInSandbox({.uid = geteuid()}, checks, prepare), "");
  EXPECT_EQ(ReadFile(file), "contents");
}

TEST(Sandbox, AllowsOnlyReadingAndComputing) { ExpectConfined(nullptr); }

TEST(Sandbox, HoldsOnAKernelWithoutLandlock) {
  ExpectConfined([] {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_landlock_create_ruleset, 0);
    if (seccomp_load(filter) != 0 || job::LandlockAbi() != 0) _exit(2);
  });
}

TEST(Sandbox, ReadsWithTheOwnersRightsAndNoMore) {
  REQUIRE(geteuid() == 0, "root");
  const TempDir dir;
  chmod(dir.path().c_str(), 0755);
  const auto file = [&](const char* name, uid_t uid, gid_t gid, mode_t mode) {
    WriteFile(dir / name, "");
    EXPECT_EQ(chown((dir / name).c_str(), uid, gid) | chmod((dir / name).c_str(), mode), 0);
    return dir / name;
  };
  const std::string own = file("own", 54321, 0, 0600);
  const std::string shared = file("shared", 0, 54000, 0640);
  const std::string roots = file("roots", 0, 0, 0640);
  EXPECT_EQ(FailedInSandbox({.uid = 54321, .gid = 54321, .groups = {54000}},
                            {{"own", [&] { return Opens(own); }},
                             {"group's", [&] { return Opens(shared); }},
                             {"not root's", [&] { return !Opens(roots); }},
                             {"no way back", [] { return syscall(SYS_setuid, 0) != 0; }}}),
            "");
  EXPECT_EQ(FailedInSandbox({.uid = 0}, {{"root reads all", [&] { return Opens(own); }}}), "");
}

}  // namespace
}  // namespace unwindfs
