#include "convert/sanitize/file_names.h"

#include <fmt/core.h>

#include <charconv>

namespace unwindfs::sanitize {
namespace {

std::string_view LastComponent(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Records describe one file in several ways: with and without its generation or its build id.
bool IsSameFile(const process::FileIdentity& a, const process::FileIdentity& b) {
  return a.path == b.path && process::IsSameInode(a, b) &&
         (a.build_id == b.build_id || a.build_id.empty() || b.build_id.empty());
}

// Another spelling of the path, which opens the same file. `number` counts from 1.
std::string Respelled(std::string_view path, uint32_t number) {
  const std::string_view base = LastComponent(path);
  std::string spelled(path.substr(0, path.size() - base.size()));
  for (; number > 0; number = (number - 1) / 2) spelled += number % 2 == 1 ? "./" : ".//";
  return spelled += base;
}

}  // namespace

FileNames::FileNames(Policy policy, Origins& origins, VerdictLookup verdict_of,
                     std::function<uint32_t(uint32_t)> renumber)
    : is_anonymous_(policy == Policy::kAnonymous),
      origins_(origins),
      verdict_of_(std::move(verdict_of)),
      renumber_(std::move(renumber)) {}

const std::string& FileNames::Of(const process::MappedFile& file) {
  if (file.index >= names_.size()) names_.resize(size_t{file.index} + 1);
  if (names_[file.index].empty()) names_[file.index] = Choose(file);
  return names_[file.index];
}

std::string FileNames::Choose(const process::MappedFile& file) {
  const bool is_module = file.kind == process::FileKind::kKernelModule;
  if (file.kind != process::FileKind::kFile && !(is_module && is_anonymous_))
    return PlainName(file);
  SameBaseName& same_base = by_base_name_[std::string(LastComponent(file.identity.path))];
  if (same_base.first == nullptr) {
    same_base.first = &file;
    return UnusedName(file);
  }
  const std::string& first_name = names_[same_base.first->index];
  if (IsSameFile(same_base.first->identity, file.identity)) return first_name;
  if (same_base.names.empty()) same_base.names[KeyOf(*same_base.first)] = first_name;
  const auto [entry, is_new] = same_base.names.try_emplace(KeyOf(file));
  if (is_new) entry->second = UnusedName(file);
  return entry->second;
}

FileNames::Key FileNames::KeyOf(const process::MappedFile& file) const {
  const process::FileIdentity& identity = file.identity;
  if (file.kind != process::FileKind::kFile)
    return {{.path = identity.path}, BinaryStatus::kNotNeeded};
  const binary::BinaryVerdict verdict = verdict_of_(file);
  if (verdict.build_id.empty()) {
    return {{identity.path, {}, identity.major, identity.minor, identity.inode}, verdict.status};
  }
  return {{is_anonymous_ ? "" : identity.path, verdict.build_id}, BinaryStatus::kVerified};
}

std::string FileNames::UnusedName(const process::MappedFile& file) {
  const std::string plain = PlainName(file);
  std::string name = plain;
  while (!clashes_.try_emplace(name).second) {
    const uint32_t number = ++clashes_[plain];
    name = is_anonymous_ ? fmt::format("{}~{}", plain, number + 1) : Respelled(plain, number);
  }
  if (is_anonymous_ || name != plain) origins_.files[name] = file.identity;
  return name;
}

std::string FileNames::PlainName(const process::MappedFile& file) const {
  const std::string_view path = file.identity.path;
  if (!is_anonymous_) return std::string(path);
  if (file.kind == process::FileKind::kAnonymous) return "//anon";
  const std::string_view base = LastComponent(path);
  // perf knows a module's mapping by its first character.
  if (file.kind == process::FileKind::kKernelModule && path.starts_with('/'))
    return std::string("/").append(base);
  // `perf inject --jit` and the runtimes that feed it name their files after the process.
  for (const std::string_view prefix : {"jitted-", "jit-", "perf-"}) {
    if (!base.starts_with(prefix)) continue;
    uint32_t pid = 0;
    const char* const end = base.data() + base.size();
    const auto parsed = std::from_chars(base.data() + prefix.size(), end, pid);
    if (parsed.ec != std::errc()) continue;
    return fmt::format("{}{}{}", prefix, renumber_(pid), std::string_view(parsed.ptr, end));
  }
  return base.empty() ? "unnamed" : std::string(base);
}

}  // namespace unwindfs::sanitize
