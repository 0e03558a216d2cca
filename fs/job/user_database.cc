#include "fs/job/user_database.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <grp.h>
#include <link.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <span>

#include "convert/base/file_io.h"

namespace unwindfs::job {
namespace {

std::optional<User> UserFromLibc(uid_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{64} << 10);
  getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return std::nullopt;
  User user{.gid = entry.pw_gid, .home = entry.pw_dir};
  int count = 64;
  do {
    user.groups.resize(count);
  } while (getgrouplist(entry.pw_name, entry.pw_gid, user.groups.data(), &count) < 0 &&
           count > std::ssize(user.groups));
  user.groups.resize(std::clamp<int>(count, 0, std::ssize(user.groups)));
  return user;
}

// The fields of the first line that a command prints: none if it fails, and nothing at all if the
// host has no such program.
std::optional<std::vector<std::string>> AskHost(const std::array<const char*, 4>& words,
                                                char separator) {
  constexpr size_t kMaxBytes = 64 << 20;  // A group's line lists its members.
  const Result<UniqueFd> output = CreateMemoryFile();
  if (!output) return std::vector<std::string>();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output->get(), STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, words[0], &actions, nullptr,
                                 const_cast<char* const*>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) return std::nullopt;
  int status = 0;
  if (error != 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || status != 0) {
    return std::vector<std::string>();
  }
  lseek(output->get(), 0, SEEK_SET);
  const std::string text = ReadToEnd(output->get(), kMaxBytes).value_or("");
  std::vector<std::string> fields = absl::StrSplit(text.substr(0, text.find('\n')), separator);
  return fields;
}

std::optional<User> UserFromHost(uid_t uid) {
  // name:password:uid:gid:comment:home:shell
  const auto entry = AskHost({"getent", "passwd", std::to_string(uid).c_str()}, ':');
  if (!entry) return UserFromLibc(uid);
  User user;
  if (entry->size() != 7 || !absl::SimpleAtoi((*entry)[3], &user.gid)) return std::nullopt;
  user.home = (*entry)[5];
  // The getent of musl has no `initgroups`.
  const auto groups = AskHost({"id", "-G", (*entry)[0].c_str()}, ' ');
  for (const std::string& text : groups.value_or(std::vector<std::string>())) {
    if (gid_t group = 0; absl::SimpleAtoi(text, &group)) user.groups.push_back(group);
  }
  return user;
}

}  // namespace

bool IsStaticProgram() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)),
                           getauxval(AT_PHNUM));
  return std::ranges::none_of(
      segments, [](const ElfW(Phdr) & segment) { return segment.p_type == PT_INTERP; });
}

std::optional<User> FindUser(uid_t uid) {
  if (!IsStaticProgram()) return UserFromLibc(uid);
  // One `ls -l` may ask for each file, so answers are kept for a second.
  static std::mutex mutex;
  static std::map<uid_t, std::pair<std::chrono::steady_clock::time_point, std::optional<User>>>
      kept;
  const auto now = std::chrono::steady_clock::now();
  {
    const std::lock_guard lock(mutex);
    std::erase_if(kept, [now](const auto& answer) { return answer.second.first < now; });
    if (const auto answer = kept.find(uid); answer != kept.end()) return answer->second.second;
  }
  std::optional<User> user = UserFromHost(uid);
  const std::lock_guard lock(mutex);
  kept[uid] = {std::chrono::steady_clock::now() + std::chrono::seconds(1), user};
  return user;
}

std::optional<gid_t> FindGroup(const std::string& name) {
  if (name.empty() || name.starts_with('-')) return std::nullopt;
  // name:password:gid:members
  const auto entry =
      IsStaticProgram() ? AskHost({"getent", "group", name.c_str()}, ':') : std::nullopt;
  if (!entry) {
    const group* found = getgrnam(name.c_str());
    return found != nullptr ? std::optional(found->gr_gid) : std::nullopt;
  }
  gid_t gid = 0;
  if (entry->size() != 4 || !absl::SimpleAtoi((*entry)[2], &gid)) return std::nullopt;
  // getent takes a number for an id, of which it keeps 32 bits.
  const bool is_number = name.find_first_not_of("+- \t0123456789") == std::string::npos;
  return !is_number || (*entry)[0] == name ? std::optional(gid) : std::nullopt;
}

}  // namespace unwindfs::job
