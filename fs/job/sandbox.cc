#include "fs/job/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "convert/base/unique_fd.h"
#include "fs/job/syscall_filter.h"
#include "fs/job/user_database.h"

namespace unwindfs::job {
namespace {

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
