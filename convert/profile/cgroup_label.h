// What a person calls a cgroup.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs::profile {

// The innermost container or systemd unit in a printable path: "docker 3f2a1b9c0d1e", "cri-o
// 3f2a1b9c0d1e in pod 5d1c22ab", "shopd.service". Failing that, the path itself.
std::string CgroupLabel(std::string_view path);

}  // namespace unwindfs::profile
