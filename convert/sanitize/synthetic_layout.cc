#include "convert/sanitize/synthetic_layout.h"

#include "convert/base/bytes.h"

namespace unwindfs::sanitize {
namespace {

constexpr uint64_t kRangeAlignment = 64 << 10;
// Old versions of perf run the kernel's mapping to the end of the address space.
constexpr uint64_t kLongestKernelRange = uint64_t{1} << 32;

bool IsKernelCode(process::FileKind kind) {
  return kind == process::FileKind::kKernel || kind == process::FileKind::kKernelModule ||
         kind == process::FileKind::kKernelSymbol;
}

}  // namespace

Result<SyntheticLayout::Placed> SyntheticLayout::Place(const process::Mapping& mapping,
                                                       const std::string& name, uint32_t pid) {
  const process::FileKind kind = mapping.file->kind;
  uint64_t length = Raw(mapping.end) - Raw(mapping.start);
  if (IsKernelCode(kind)) length = std::min(length, kLongestKernelRange);
  const auto key = kind == process::FileKind::kFile || kind == process::FileKind::kVdso
                       ? std::tuple(name, Raw(mapping.offset), length, 0U)
                       : std::tuple(name, Raw(mapping.start), length, pid);
  auto found = ranges_.find(key);
  if (found == ranges_.end()) found = ranges_.emplace(key, TRY(Allocate(mapping, length))).first;
  if (moves_.size() <= mapping.serial) moves_.resize(size_t{mapping.serial} + 1);
  moves_[mapping.serial] = {Raw(mapping.start), found->second};
  return found->second;
}

Result<SyntheticLayout::Placed> SyntheticLayout::Allocate(const process::Mapping& mapping,
                                                          uint64_t length) {
  const bool is_kernel = IsKernelCode(mapping.file->kind);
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

uint64_t SyntheticLayout::Translate(RuntimeAddr address, const process::Mapping& mapping) const {
  if (mapping.serial < moves_.size()) {
    const Move& move = moves_[mapping.serial];
    const uint64_t offset = Raw(address) - move.original_start;
    if (offset < move.placed.length) return move.placed.start + offset;
  }
  return IsKernelCode(mapping.file->kind) ? kUnmappedKernelAddress : kUnmappedUserAddress;
}

}  // namespace unwindfs::sanitize
