// Finds where on the stack each frame's address was saved. It needs only the sample and what the
// index stores of its chain, so stored chains can be stitched with no binary at hand.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/perfdata/sample.h"
#include "convert/unwind/register_layout.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs::unwind {

class SlotFinder {
 public:
  // `arch` is the recording's ARCH feature. Empty means the host's.
  explicit SlotFinder(std::string_view arch);

  // Appends an offset into the stack copy for each of the outermost frames, innermost first, and
  // returns the address that they count from. Every read of `chain` must lie within the copy.
  uint64_t Append(const perf::Sample& sample, const Unwound& chain, std::vector<uint16_t>& slots);

 private:
  std::optional<uint64_t> StackPointer(const perf::Registers& registers);

  std::string arch_;
  // Of the last sample.
  uint64_t abi_ = perf::kAbiNone;
  uint64_t mask_ = 0;
  RegisterLayout layout_;
};

}  // namespace unwindfs::unwind
