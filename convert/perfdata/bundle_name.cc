#include "convert/perfdata/bundle_name.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <climits>

namespace unwindfs::perf {

std::string NameWithSuffix(std::string_view name, std::string_view suffix) {
  if (name.size() + suffix.size() <= NAME_MAX) return fmt::format("{}{}", name, suffix);
  const std::string end = fmt::format("-{:016x}{}", XXH3_64bits(name.data(), name.size()), suffix);
  size_t kept = NAME_MAX - end.size();
  // Some filesystems refuse a name that stops inside a UTF-8 character.
  while (kept > 0 && (name[kept] & 0xc0) == 0x80) --kept;
  return fmt::format("{}{}", name.substr(0, kept), end);
}

}  // namespace unwindfs::perf
