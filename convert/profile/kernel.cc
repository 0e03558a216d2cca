#include "convert/profile/kernel.h"

#include <algorithm>

namespace unwindfs::profile {

std::string KernelModuleName(std::string_view path) {
  if (path.starts_with('[') && path.ends_with(']')) path = path.substr(1, path.size() - 2);
  path.remove_prefix(path.rfind('/') + 1);
  std::string name(path.substr(0, path.find(".ko")));
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

}  // namespace unwindfs::profile
