#include "convert/sanitize/callchain.h"

namespace unwindfs {
namespace {

// Frames before any marker are in the sample's own mode.
uint64_t FirstContext(CpuMode mode) {
  switch (mode) {
    case CpuMode::kKernel:
      return kContextKernel;
    case CpuMode::kHypervisor:
      return kContextHypervisor;
    case CpuMode::kGuestKernel:
      return kContextGuestKernel;
    case CpuMode::kGuestUser:
      return kContextGuestUser;
    default:
      return kContextUser;
  }
}

bool IsKernelContext(uint64_t context) {
  return context == kContextKernel || context == kContextHypervisor ||
         context == kContextGuestKernel || context == kContextGuest;
}

// Adds frames that the kernel found by following frame pointers. Only the first is from a register.
size_t AppendUserFrames(Words entries, size_t first, const AddressSpace& code,
                        std::vector<RuntimeAddr>& chain) {
  for (size_t i = first; i < entries.size(); ++i) {
    if (IsContextMarker(entries[i]) ||
        (i > first && code.Find(RuntimeAddr{entries[i]}) == nullptr)) {
      return entries.size() - i;
    }
    chain.push_back(RuntimeAddr{entries[i]});
  }
  return 0;
}

}  // namespace

std::optional<uint64_t> DeferredCookie(Words callchain) {
  for (size_t i = 0; i + 1 < callchain.size() && callchain[i] != kContextUser; ++i) {
    if (callchain[i] == kContextUserDeferred) return callchain[i + 1];
  }
  return std::nullopt;
}

size_t JoinCallchain(const ChainSources& sources, const AddressSpace& code,
                     std::vector<RuntimeAddr>& chain) {
  // The user part comes last. Once it has begun, a word that looks like a marker is not one.
  Words entries = sources.recorded;
  uint64_t context = FirstContext(sources.mode);
  bool is_marked = false;
  size_t next = 0;
  for (; next < entries.size(); ++next) {
    is_marked = IsContextMarker(entries[next]);
    if (is_marked) context = entries[next];
    if (!IsKernelContext(context)) break;
    chain.push_back(RuntimeAddr{entries[next]});
  }

  if (!sources.unwound.empty()) {
    chain.push_back(RuntimeAddr{kContextUser});
    chain.insert(chain.end(), sources.unwound.begin(), sources.unwound.end());
    return 0;
  }
  if (next == entries.size()) return 0;
  if (is_marked) ++next;
  if (context == kContextUserDeferred) {
    entries = sources.deferred;
    if (entries.empty()) return 0;
    context = kContextUser;
    next = entries[0] == kContextUser ? 1 : 0;
  }
  if (context != kContextUser && context != kContextGuestUser) return entries.size() - next;
  if (is_marked) chain.push_back(RuntimeAddr{context});
  // A guest's mappings are not followed, so none of its callers can be vouched for.
  const AddressSpace nothing;
  return AppendUserFrames(entries, next, context == kContextUser ? code : nothing, chain);
}

void FilterCallchain(std::span<const RuntimeAddr> chain, CpuMode mode, CallchainFilter filter,
                     std::vector<RuntimeAddr>& out) {
  uint64_t context = FirstContext(mode);
  for (const RuntimeAddr entry : chain) {
    if (IsContextMarker(Raw(entry))) context = Raw(entry);
    if (filter == CallchainFilter::kAll ||
        IsKernelContext(context) == (filter == CallchainFilter::kKernel)) {
      out.push_back(entry);
    }
  }
}

}  // namespace unwindfs
