// Users and groups as the host knows them, be it from /etc, LDAP or systemd. The static program
// asks the host's own getent and id, and reads /etc/passwd and /etc/group where there is no getent.
// What cannot be learned is left out, so it grants nothing. Any thread may call these, but no
// confined process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace unwindfs::job {

struct User {
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;
};

std::optional<User> FindUser(uid_t uid);
std::optional<gid_t> FindGroup(const std::string& name);

// The same objects are linked twice: with shared libraries for the Debian package, and statically.
// Such a program can load no library, and so none of the host's modules for looking up users.
bool IsStaticProgram();

}  // namespace unwindfs::job
