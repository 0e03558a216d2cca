#include "convert/sanitize/callchain.h"

namespace unwindfs::sanitize {
namespace {

// Frames before any marker are in the sample's own mode.
uint64_t FirstContext(perf::CpuMode mode) {
  switch (mode) {
    case perf::CpuMode::kKernel:
      return perf::kContextKernel;
    case perf::CpuMode::kHypervisor:
      return perf::kContextHypervisor;
    case perf::CpuMode::kGuestKernel:
      return perf::kContextGuestKernel;
    case perf::CpuMode::kGuestUser:
      return perf::kContextGuestUser;
    default:
      return perf::kContextUser;
  }
}

bool IsKernelContext(uint64_t context) {
  return context == perf::kContextKernel || context == perf::kContextHypervisor ||
         context == perf::kContextGuestKernel || context == perf::kContextGuest;
}

// Adds frames that the kernel found by following frame pointers. Only the first is from a register.
size_t AppendUserFrames(Words entries, size_t first, const process::AddressSpace& code,
                        std::vector<RuntimeAddr>& chain) {
  const auto is_code = [&](size_t i) {
    return i < entries.size() && code.Find(RuntimeAddr{entries[i]}) != nullptr;
  };
  bool has_inferred = false;
  for (size_t i = first; i < entries.size(); ++i) {
    // A view that is converted again keeps its inferred frames, and their marker.
    if (entries[i] == perf::kContextUser && i > first && !has_inferred && is_code(i + 1)) {
      has_inferred = true;
    } else if (perf::IsContextMarker(entries[i]) || (i > first && !is_code(i))) {
      return entries.size() - i;
    }
    chain.push_back(RuntimeAddr{entries[i]});
  }
  return 0;
}

}  // namespace

std::optional<uint64_t> DeferredCookie(Words callchain) {
  for (size_t i = 0; i + 1 < callchain.size() && callchain[i] != perf::kContextUser; ++i) {
    if (callchain[i] == perf::kContextUserDeferred) return callchain[i + 1];
  }
  return std::nullopt;
}

size_t JoinCallchain(const ChainSources& sources, const process::AddressSpace& code,
                     std::vector<RuntimeAddr>& chain) {
  // The user part comes last. Once it has begun, a word that looks like a marker is not one.
  Words entries = sources.recorded;
  uint64_t context = FirstContext(sources.mode);
  bool is_marked = false;
  size_t next = 0;
  for (; next < entries.size(); ++next) {
    is_marked = perf::IsContextMarker(entries[next]);
    if (is_marked) context = entries[next];
    if (!IsKernelContext(context)) break;
    chain.push_back(RuntimeAddr{entries[next]});
  }

  if (!sources.unwound.empty()) {
    chain.push_back(RuntimeAddr{perf::kContextUser});
    chain.insert(chain.end(), sources.unwound.begin(), sources.unwound.end());
    return 0;
  }
  if (next == entries.size()) return 0;
  if (is_marked) ++next;
  if (context == perf::kContextUserDeferred) {
    entries = sources.deferred;
    if (entries.empty()) return 0;
    context = perf::kContextUser;
    next = entries[0] == perf::kContextUser ? 1 : 0;
  }
  if (context != perf::kContextUser && context != perf::kContextGuestUser)
    return entries.size() - next;
  if (is_marked) chain.push_back(RuntimeAddr{context});
  // A guest's mappings are not followed, so none of its callers can be vouched for.
  const process::AddressSpace nothing;
  return AppendUserFrames(entries, next, context == perf::kContextUser ? code : nothing, chain);
}

void FilterCallchain(std::span<const RuntimeAddr> chain, perf::CpuMode mode, CallchainFilter filter,
                     std::vector<RuntimeAddr>& out) {
  uint64_t context = FirstContext(mode);
  for (const RuntimeAddr entry : chain) {
    if (perf::IsContextMarker(Raw(entry))) context = Raw(entry);
    if (filter == CallchainFilter::kAll ||
        IsKernelContext(context) == (filter == CallchainFilter::kKernel)) {
      out.push_back(entry);
    }
  }
}

}  // namespace unwindfs::sanitize
