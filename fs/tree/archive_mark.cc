//   user.unwindfs.recording = "SPAN:STAMP:START UID standard|anonymous SOURCE_TAG"
#include "fs/tree/archive_mark.h"

#include <fmt/core.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <memory>
#include <sstream>
#include <type_traits>

namespace unwindfs::tree {
namespace {

constexpr const char* kMarkAttribute = "user.unwindfs.recording";

std::string TagOfPair(std::string_view first, std::string_view second) {
  const uint64_t seed = XXH3_64bits(first.data(), first.size());
  return fmt::format("{:016x}", XXH3_64bits_withSeed(second.data(), second.size(), seed));
}

// Another user who owns the file could claim any owner, and have a worker run with those rights.
std::optional<uid_t> OtherOwnerOf(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return static_cast<uid_t>(-1);
  return status.st_uid != geteuid() ? std::optional(status.st_uid) : std::nullopt;
}

std::optional<uid_t> UserInAcl(int fd) {
  const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> acl(acl_get_fd(fd), acl_free);
  acl_entry_t entry = nullptr;
  for (int which = ACL_FIRST_ENTRY; acl && acl_get_entry(acl.get(), which, &entry) == 1;
       which = ACL_NEXT_ENTRY) {
    acl_tag_t tag = ACL_UNDEFINED_TAG;
    if (acl_get_tag_type(entry, &tag) != 0 || tag != ACL_USER) continue;
    const std::unique_ptr<void, int (*)(void*)> user(acl_get_qualifier(entry), acl_free);
    if (user) return *static_cast<const uid_t*>(user.get());
  }
  return std::nullopt;
}

}  // namespace

std::optional<ArchiveMark> ReadArchiveMark(int view_fd) {
  std::array<char, 160> text{};
  if (fgetxattr(view_fd, kMarkAttribute, text.data(), text.size() - 1) < 0) return std::nullopt;
  ArchiveMark mark;
  std::string fields;
  std::string policy;
  std::istringstream(text.data()) >> fields >> mark.owner >> policy >> mark.source;
  if (policy != "standard" && policy != "anonymous") return std::nullopt;
  profile::Outline outline{.policy = policy == "anonymous" ? sanitize::Policy::kAnonymous
                                                           : sanitize::Policy::kStandard};
  if (char colon = 0; std::ranges::count(fields, ':') == 2 &&
                      std::istringstream(fields) >> outline.span_ns >> colon >> outline.stamp >>
                          colon >> outline.start_ns) {
    mark.outline = outline;
  }
  mark.owner = OtherOwnerOf(view_fd).value_or(mark.owner);
  return mark;
}

void WriteArchiveMark(int view_fd, const ArchiveMark& mark) {
  const profile::Outline outline = mark.outline.value_or(profile::Outline());
  const std::string text = fmt::format(
      "{}:{}:{} {} {} {}", outline.span_ns, outline.stamp, outline.start_ns, mark.owner,
      outline.policy == sanitize::Policy::kAnonymous ? "anonymous" : "standard", mark.source);
  // Setting an attribute takes the right to write the file.
  struct stat status {};
  if (fstat(view_fd, &status) != 0 || fchmod(view_fd, status.st_mode | S_IWUSR) != 0) return;
  fsetxattr(view_fd, kMarkAttribute, text.data(), text.size(), 0);
  fchmod(view_fd, status.st_mode);
}

uid_t OwnerOfArchivedView(int view_fd) {
  if (const std::optional<uid_t> other = OtherOwnerOf(view_fd)) return *other;
  if (const std::optional<ArchiveMark> mark = ReadArchiveMark(view_fd)) return mark->owner;
  return UserInAcl(view_fd).value_or(geteuid());
}

std::string SourceTag(std::string_view source_root) {
  utsname host{};
  uname(&host);
  return TagOfPair(host.nodename, source_root);
}

std::string OwnLinkName(std::string_view source_tag, std::string_view view_name) {
  return ".unwindfs-own-" + TagOfPair(source_tag, view_name);
}

}  // namespace unwindfs::tree
