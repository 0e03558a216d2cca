// The address layout of an anonymous view. Each mapping gets the next free
// range, in order of appearance, so nothing of the real layout is left. Offsets within files stay,
// which is all that resolving symbols needs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "convert/base/result.h"
#include "convert/process/address_space.h"
#include "convert/sanitize/origins.h"

namespace unwindfs::sanitize {

// Far from where Linux puts anything, so that no synthetic address is also a real one.
inline constexpr uint64_t kSyntheticUserStart = 0x0000'1000'0000'0000;
inline constexpr uint64_t kSyntheticUserEnd = 0x0000'5000'0000'0000;
inline constexpr uint64_t kSyntheticKernelStart = 0xffff'f000'0000'0000;
inline constexpr uint64_t kSyntheticKernelEnd = 0xffff'f800'0000'0000;
// What an address outside every mapping becomes. No mapping holds them.
inline constexpr uint64_t kUnmappedUserAddress = kSyntheticUserEnd;
inline constexpr uint64_t kUnmappedKernelAddress = kSyntheticKernelEnd;

class SyntheticLayout {
 public:
  struct Placed {
    uint64_t start = 0;
    uint64_t length = 0;
  };

  explicit SyntheticLayout(Origins& origins) : origins_(origins) {}

  // `name` is that of the mapped file in the view.
  Result<Placed> Place(const process::Mapping& mapping, const std::string& name, uint32_t pid);
  // `mapping` has been placed, or is a piece of one that has.
  uint64_t Translate(RuntimeAddr address, const process::Mapping& mapping) const;

 private:
  struct Move {
    uint64_t original_start = 0;
    Placed placed;
  };

  Result<Placed> Allocate(const process::Mapping& mapping, uint64_t length);

  Origins& origins_;
  uint64_t next_user_ = kSyntheticUserStart;
  uint64_t next_kernel_ = kSyntheticKernelStart;
  std::vector<Move> moves_;  // By Mapping::serial.
  // By name, then offset and length for a file, or start, length and pid for other memory.
  std::map<std::tuple<std::string, uint64_t, uint64_t, uint32_t>, Placed> ranges_;
};

}  // namespace unwindfs::sanitize
