// Finds where a helper has mounted a descriptor of /dev/fuse, for messages.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace unwindfs::daemon {

// Takes the texts of /proc/self/mountinfo and of the descriptor's /proc/self/fdinfo. Only recent
// kernels name the connection in the latter. On others it is the mount of `source`, if there is
// just one.
std::optional<std::string> FindMountpoint(std::string_view mountinfo, std::string_view fdinfo,
                                          std::string_view source);

// The directory behind a mountpoint of the form /dev/fd/N. Otherwise, or if that cannot be told,
// the mountpoint as it is.
std::string MountpointForPeople(const std::string& mountpoint, std::string_view source);

}  // namespace unwindfs::daemon
