#include "fs/job/syscall_filter.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <initializer_list>
#include <memory>

namespace unwindfs::job {
namespace {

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

}  // namespace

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

}  // namespace unwindfs::job
