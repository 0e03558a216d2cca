#include "fs/job/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <memory>

#include "convert/base/result.h"
#include "convert/base/unique_fd.h"
#include "fs/job/user_database.h"

namespace unwindfs::job {
namespace {

// The worker's seccomp filter: an allow-list. Any other system call fails with EPERM.

// libseccomp skips those that the architecture lacks.
constexpr std::initializer_list<int> kHarmlessCalls = {
    // Descriptors that are already open.
    SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(preadv), SCMP_SYS(write),
    SCMP_SYS(writev), SCMP_SYS(pwrite64), SCMP_SYS(pwritev), SCMP_SYS(lseek), SCMP_SYS(close),
    SCMP_SYS(dup), SCMP_SYS(ftruncate), SCMP_SYS(fallocate), SCMP_SYS(fadvise64),
    SCMP_SYS(readahead), SCMP_SYS(copy_file_range), SCMP_SYS(sendfile), SCMP_SYS(poll),
    SCMP_SYS(ppoll), SCMP_SYS(recvmsg),
    // Looking at files.
    SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
    SCMP_SYS(fstatfs), SCMP_SYS(statfs), SCMP_SYS(access), SCMP_SYS(faccessat),
    SCMP_SYS(faccessat2), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getdents64),
    SCMP_SYS(getcwd),
    // Memory.
    SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect), SCMP_SYS(madvise),
    SCMP_SYS(mincore), SCMP_SYS(brk), SCMP_SYS(memfd_create),
    // Threads and their signals.
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
    SCMP_SYS(sched_getaffinity), SCMP_SYS(getcpu), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(rt_sigreturn), SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall), SCMP_SYS(exit),
    SCMP_SYS(exit_group), SCMP_SYS(timer_create), SCMP_SYS(timer_settime), SCMP_SYS(timer_delete),
    // Facts about itself and the machine.
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getuid), SCMP_SYS(geteuid), SCMP_SYS(getgid),
    SCMP_SYS(getegid), SCMP_SYS(getrlimit), SCMP_SYS(getrusage), SCMP_SYS(uname), SCMP_SYS(sysinfo),
    SCMP_SYS(getrandom), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(clock_nanosleep),
    SCMP_SYS(nanosleep),
    // UBSan finds out whether memory is readable by writing it to a pipe.
    SCMP_SYS(pipe), SCMP_SYS(pipe2)};

class FilterBuilder {
 public:
  void Add(uint32_t action, int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    if (status_ != 0) return;
    status_ =
        seccomp_rule_add_array(context_.get(), action, call, conditions.size(), conditions.begin());
  }
  void AllowIf(int call, unsigned argument, uint64_t value, uint64_t mask = UINT64_MAX) {
    Add(SCMP_ACT_ALLOW, call, {{argument, SCMP_CMP_MASKED_EQ, mask, value}});
  }
  Result<> Load() {
    if (status_ == 0) status_ = seccomp_load(context_.get());
    if (status_ == 0) return {};
    return FailWith(-status_, "cannot apply the seccomp filter");
  }

 private:
  std::unique_ptr<void, void (*)(void*)> context_{seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                  seccomp_release};
  int status_ = 0;
};

// For a process that Landlock of this ABI already restricts, or none if it is 0.
Result<> LoadSyscallFilter(int landlock_abi) {
  FilterBuilder filter;
  for (const int call : kHarmlessCalls) filter.Add(SCMP_ACT_ALLOW, call);

  constexpr uint64_t kWritingFlags = O_ACCMODE | O_CREAT | O_TRUNC;
  filter.AllowIf(SCMP_SYS(open), 1, O_RDONLY, kWritingFlags);
  filter.AllowIf(SCMP_SYS(openat), 2, O_RDONLY, kWritingFlags);
  // A filter cannot see the flags of these two, and ENOSYS makes callers use the older calls. From
  // ABI 3 Landlock refuses all that openat2 could change.
  filter.Add(landlock_abi >= 3 ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2));
  filter.Add(SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3));
  filter.AllowIf(SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD);

  // Not F_SETOWN, which sends signals, nor locks and leases, which stall other processes.
  for (const int command :
       {F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_GETPIPE_SZ, F_SETPIPE_SZ}) {
    filter.AllowIf(SCMP_SYS(fcntl), 1, command);
  }
  filter.AllowIf(SCMP_SYS(ioctl), 1, FS_IOC_GETVERSION, UINT32_MAX);
  filter.AllowIf(SCMP_SYS(prctl), 0, PR_SET_NAME);
  filter.AllowIf(SCMP_SYS(prlimit64), 2, 0);      // To read a limit.
  filter.AllowIf(SCMP_SYS(tgkill), 0, getpid());  // For abort.
  return filter.Load();
}

constexpr gid_t kNoGroup = 65534;

// The sanitizers reserve terabytes of private memory.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanLimitMemory = false;
#elif !defined(__has_feature)
constexpr bool kCanLimitMemory = true;
#elif __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
constexpr bool kCanLimitMemory = false;
#else
constexpr bool kCanLimitMemory = true;
#endif

using CapabilityWords = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

uint64_t EffectiveCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  CapabilityWords words{};
  syscall(SYS_capget, &header, words.data());
  return uint64_t{words[1].effective} << 32 | words[0].effective;
}

Result<> KeepOnlyCapabilities(uint64_t mask) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  CapabilityWords words{};
  words[0].effective = words[0].permitted = static_cast<uint32_t>(mask);
  words[1].effective = words[1].permitted = static_cast<uint32_t>(mask >> 32);
  if (syscall(SYS_capset, &header, words.data()) != 0) return FailErrno("cannot drop capabilities");
  return {};
}

Result<> TakeOwnersRights(const Owner& owner) {
  const uint64_t held = EffectiveCapabilities();
  const auto holds = [held](int capability) { return (held >> capability & 1) != 0; };
  if (owner.uid == 0) {
    return KeepOnlyCapabilities(held & (1ULL << CAP_DAC_READ_SEARCH | 1ULL << CAP_SYSLOG));
  }
  if (owner.uid != geteuid() && (holds(CAP_SETUID) || geteuid() == 0)) {
    // A parent without CAP_KILL may signal a process whose saved uid is its own, and the signal at
    // its death is checked likewise. The filter keeps the worker from taking that uid back.
    const uid_t saved = holds(CAP_KILL) ? owner.uid : geteuid();
    if (setgroups(owner.groups.size(), owner.groups.data()) != 0 ||
        setresgid(owner.gid, owner.gid, owner.gid) != 0 ||
        setresuid(owner.uid, owner.uid, saved) != 0) {
      return FailErrno(
          "cannot take the rights of its owner, which needs CAP_SETUID and CAP_SETGID");
    }
  }
  return KeepOnlyCapabilities(0);
}

// A ruleset with no rules denies all that it handles: here, everything but reading.
Result<> DenyWrites(int abi) {
  constexpr uint64_t kReading = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
  // ABI 1 has 13 rights; 2 adds REFER, 3 TRUNCATE and 5 IOCTL_DEV.
  const int rights = abi >= 5 ? 16 : 12 + std::min(abi, 3);
  const landlock_ruleset_attr attributes{.handled_access_fs = ((1ULL << rights) - 1) & ~kReading};
  const UniqueFd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
  if (!ruleset || syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0) {
    return FailErrno("cannot apply Landlock");
  }
  return {};
}

bool LowerLimit(decltype(RLIMIT_CORE) resource, rlim_t value) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) return false;
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, value);
  return setrlimit(resource, &limit) == 0;
}

}  // namespace

Owner LookUpOwner(uid_t uid) {
  Owner owner{.uid = uid, .gid = kNoGroup};
  const bool is_self = uid == geteuid();
  // perf puts its build-id cache under $HOME, whatever the user database says.
  if (const char* home = std::getenv("HOME"); is_self && home != nullptr && home[0] == '/') {
    owner.home = home;
    return owner;
  }
  std::optional<User> user = FindUser(uid);
  if (!user) return owner;
  return {uid, user->gid, std::move(user->groups), std::move(user->home)};
}

int LandlockAbi() {
  const long abi =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  return static_cast<int>(std::max(abi, 0L));
}

Result<> EnterSandbox(const Confinement& confinement) {
  if (confinement.background) setpriority(PRIO_PROCESS, 0, 19);
  const bool limit_memory = kCanLimitMemory && confinement.memory_bytes > 0;
  if (!LowerLimit(RLIMIT_CORE, 0) ||
      (limit_memory && !LowerLimit(RLIMIT_DATA, confinement.memory_bytes))) {
    return FailErrno("cannot set the worker's limits");
  }
  TRY(TakeOwnersRights(confinement.owner));
  // A change of uid resets the first two. A core_pattern that pipes ignores RLIMIT_CORE.
  if (prctl(PR_SET_DUMPABLE, 0L) != 0 || prctl(PR_SET_PDEATHSIG, long{SIGKILL}) != 0 ||
      prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0) {
    return FailErrno("cannot confine the worker");
  }
  if (getppid() != confinement.parent) _exit(EXIT_FAILURE);
  const int abi = LandlockAbi();
  if (abi > 0) TRY(DenyWrites(abi));
  return LoadSyscallFilter(abi);
}

}  // namespace unwindfs::job
