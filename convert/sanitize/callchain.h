// Builds the callchain of a view's sample:
//
//   KERNEL marker | kernel frames | USER marker | user frames | USER marker | inferred frames
//
// Frames are told apart by the markers before them, never by their addresses. The last two parts
// are there only if the chain was stitched.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/base/address.h"
#include "convert/perfdata/sample.h"
#include "convert/process/address_space.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::sanitize {

// The cookie of the CALLCHAIN_DEFERRED record that holds the chain's user frames, if it has one.
std::optional<uint64_t> DeferredCookie(Words callchain);

struct ChainSources {
  Words recorded;
  Words deferred;
  // Takes the place of any user frames in the above.
  std::span<const RuntimeAddr> unwound;
  perf::CpuMode mode = perf::CpuMode::kUnknown;  // Of the sample.
};

// Appends the whole chain. A recorded user caller outside `code` may be a word of the stack, so the
// chain is cut before it. Returns how many frames were cut.
size_t JoinCallchain(const ChainSources& sources, const process::AddressSpace& code,
                     std::vector<RuntimeAddr>& chain);

// Appends the part that the filter allows.
void FilterCallchain(std::span<const RuntimeAddr> chain, perf::CpuMode mode, CallchainFilter filter,
                     std::vector<RuntimeAddr>& out);

}  // namespace unwindfs::sanitize
