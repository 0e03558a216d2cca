#include "convert/sanitize/synthetic_layout.h"

#include <charconv>

#include "convert/base/bytes.h"

namespace unwindfs {
namespace {

constexpr uint64_t kRangeAlignment = 64 << 10;
// Old versions of perf run the kernel's mapping to the end of the address space.
constexpr uint64_t kLongestKernelRange = uint64_t{1} << 32;

bool IsKernels(FileKind kind) {
  return kind == FileKind::kKernel || kind == FileKind::kKernelModule ||
         kind == FileKind::kKernelSymbol;
}

// Records describe one file in several ways, and it must get one name.
FileIdentity NamingKey(const MappedFile& file) {
  const FileIdentity& identity = file.identity;
  if (file.kind != FileKind::kFile) return {.path = identity.path};
  if (!identity.build_id.empty() && !file.build_id_from_table) {
    return {.path = identity.path, .build_id = identity.build_id};
  }
  if (!file.path_is_reused) return {.path = identity.path};
  return identity;
}

}  // namespace

Result<SyntheticLayout::Placed> SyntheticLayout::Place(const Mapping& mapping, uint32_t pid) {
  const FileKind kind = mapping.file->kind;
  uint64_t length = Raw(mapping.end) - Raw(mapping.start);
  if (IsKernels(kind)) length = std::min(length, kLongestKernelRange);
  const std::string& name = NameOf(*mapping.file);
  const auto key = kind == FileKind::kFile || kind == FileKind::kVdso
                       ? std::tuple(name, Raw(mapping.offset), length, 0U)
                       : std::tuple(name, Raw(mapping.start), length, pid);
  auto found = ranges_.find(key);
  if (found == ranges_.end()) found = ranges_.emplace(key, TRY(Allocate(mapping, length))).first;
  if (moves_.size() <= mapping.serial) moves_.resize(size_t{mapping.serial} + 1);
  moves_[mapping.serial] = {Raw(mapping.start), found->second};
  return found->second;
}

Result<SyntheticLayout::Placed> SyntheticLayout::Allocate(const Mapping& mapping, uint64_t length) {
  const bool is_kernel = IsKernels(mapping.file->kind);
  uint64_t& next = is_kernel ? next_kernel_ : next_user_;
  const uint64_t room = (is_kernel ? kSyntheticKernelEnd : kSyntheticUserEnd) - next;
  if (length >= room) {
    return Fail("over the limit of {} TiB of executable mappings under the anonymous policy",
                (kSyntheticUserEnd - kSyntheticUserStart) >> 40);
  }
  const Placed placed{next, length};
  origins_.ranges[RuntimeAddr{next}] = {length, mapping.start};
  next += AlignUp(length + 1, kRangeAlignment);
  return placed;
}

uint64_t SyntheticLayout::Translate(RuntimeAddr address, const Mapping& mapping) const {
  if (mapping.serial < moves_.size()) {
    const Move& move = moves_[mapping.serial];
    const uint64_t offset = Raw(address) - move.original_start;
    if (offset < move.placed.length) return move.placed.start + offset;
  }
  return IsKernels(mapping.file->kind) ? kUnmappedKernelAddress : kUnmappedUserAddress;
}

const std::string& SyntheticLayout::NameOf(const MappedFile& file) {
  const auto [entry, is_new] = names_.try_emplace(NamingKey(file));
  if (!is_new) return entry->second;
  const std::string plain = PlainName(file);
  std::string& name = entry->second = plain;
  if (file.kind != FileKind::kFile && file.kind != FileKind::kKernelModule) return name;
  // perf takes files with one name for one file.
  while (!origins_.files.try_emplace(name, file.identity).second) {
    name = fmt::format("{}~{}", plain, 2 + name_uses_[plain]++);
  }
  return name;
}

std::string SyntheticLayout::PlainName(const MappedFile& file) {
  const std::string_view path = file.identity.path;
  if (file.kind == FileKind::kAnonymous) return "//anon";
  const std::string_view base = path.substr(path.rfind('/') + 1);
  // perf knows a module's mapping by its first character.
  if (file.kind == FileKind::kKernelModule && path.starts_with('/')) return "/" + std::string(base);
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

}  // namespace unwindfs
