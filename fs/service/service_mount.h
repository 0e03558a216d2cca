// Mounts and unmounts for the system service, which is too confined to do either.
//
// The service has a mount namespace of its own, where a new mount would be hidden from the host.
// So systemd runs the program unconfined before the daemon, through a link with this name. It
// mounts in the namespace of PID 1 and leaves the /dev/fuse descriptor in the service's store, from
// which the daemon gets it as descriptor 3. After the daemon, systemd runs it again to unmount.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace unwindfs::service {

inline constexpr std::string_view kMountHelperName = "service-mount";

// Gives the exit status.
int MountHelperMain(const std::vector<std::string>& arguments);

}  // namespace unwindfs::service
