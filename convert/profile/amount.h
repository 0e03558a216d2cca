// The units of weights, and how amounts are written for people.
#pragma once

#include <cstdint>
#include <string>

namespace unwindfs::profile {

enum class Unit : uint8_t { kCount, kNanoseconds };

// "850 ns", "12.3 ms" or "1234 s"; "99999" or "4.56 G".
std::string FormatAmount(uint64_t weight, Unit unit);

}  // namespace unwindfs::profile
