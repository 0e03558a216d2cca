#include "convert/profile/cgroup_label.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "convert/base/text.h"

namespace unwindfs::profile {
namespace {

// By how their cgroups, or the parents of those, begin.
constexpr auto kContainerEngines =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"docker", "docker"},
                                                                  {"cri-containerd", "containerd"},
                                                                  {"nerdctl", "containerd"},
                                                                  {"crio", "cri-o"},
                                                                  {"libpod", "podman"}});

// Kubernetes has "pod5d1c22ab-..." or "kubepods-burstable-pod5d1c22ab_....slice" above a container.
std::string PodIn(std::string_view path) {
  constexpr size_t kShown = 8;
  if (path.find("kubepods") == std::string_view::npos) return "";
  for (size_t at = 0; (at = path.find("pod", at)) != std::string_view::npos; ++at) {
    const std::string_view id = path.substr(at + 3, kShown);
    if (id.size() == kShown && id.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
      return fmt::format(" in pod {}", id);
    }
  }
  return "";
}

// Empty unless the path ends in one.
std::string ContainerAt(std::string_view path) {
  constexpr size_t kIdDigits = 64;
  constexpr size_t kShown = 12;  // As in `docker ps`.
  std::string_view name = BaseName(path);
  const std::string_view parent = BaseName(path.substr(0, path.rfind('/')));
  if (constexpr std::string_view kLxc = "lxc.payload."; name.starts_with(kLxc)) {
    return fmt::format("lxc {}", name.substr(kLxc.size()));
  }
  if (name.ends_with(".scope")) name = name.substr(0, name.rfind('.'));
  const std::string_view id = name.substr(name.find_last_not_of("0123456789abcdef") + 1);
  if (id.size() != kIdDigits) return "";
  std::string_view engine = "container";
  for (const auto& [prefix, known] : kContainerEngines) {
    if ((name == id ? parent : name).starts_with(prefix)) engine = known;
  }
  return fmt::format("{} {}{}", engine, id.substr(0, kShown), PodIn(path));
}

}  // namespace

std::string CgroupLabel(std::string_view path) {
  std::string_view unit;
  for (std::string_view rest = path; rest.find('/') != std::string_view::npos;
       rest = rest.substr(0, rest.rfind('/'))) {
    // A container may have units of its own.
    if (const std::string container = ContainerAt(rest); !container.empty()) {
      return unit.empty() ? container : fmt::format("{} in {}", unit, container);
    }
    if (unit.empty() && (rest.ends_with(".service") || rest.ends_with(".scope"))) {
      unit = BaseName(rest);
    }
  }
  return std::string(unit.empty() ? path : unit);
}

}  // namespace unwindfs::profile
