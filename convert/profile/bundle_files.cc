#include "convert/profile/bundle_files.h"

#include "convert/base/text.h"

namespace unwindfs::profile {

std::string SymfsPath(std::string_view path) {
  std::string rooted = std::string(path.starts_with('/') ? "" : "/").append(path);
  // A view tells a second binary at one path from the first by a spelling such as /bin/./app.
  for (const std::string_view detour : {"/./", "//"}) {
    for (size_t at = 0; (at = rooted.find(detour, at)) != std::string::npos;) {
      rooted.erase(at, detour.size() - 1);
    }
  }
  const std::string closed = rooted + "/";
  for (const std::string_view odd : {"//", "/./", "/../", "/.debug/"}) {
    if (closed.find(odd) != std::string::npos) return "";
  }
  for (size_t at = 0; at < rooted.size(); at = closed.find('/', at + 1)) {
    if (closed.find('/', at + 1) - at > 255) return "";
  }
  return rooted.size() < 2048 && EscapedText(rooted) == rooted ? "symfs" + rooted : "";
}

}  // namespace unwindfs::profile
