// A GNU build id, as perf stores it: at most 20 bytes.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "convert/base/bytes.h"

namespace unwindfs {

class BuildId {
 public:
  static constexpr size_t kMaxSize = 20;

  BuildId() = default;
  // Keeps the first kMaxSize bytes, as perf does. All zeros is perf's way to say "none".
  explicit BuildId(Bytes bytes);
  static std::optional<BuildId> FromHex(std::string_view hex);

  bool empty() const { return size_ == 0; }
  Bytes bytes() const { return {bytes_.data(), size_}; }
  std::string Hex() const;

  // Equal but for trailing zeros: before 5.11 perf padded every id to 20 bytes.
  bool Matches(const BuildId& other) const { return !empty() && bytes_ == other.bytes_; }
  auto operator<=>(const BuildId&) const = default;

 private:
  std::array<uint8_t, kMaxSize> bytes_{};
  uint8_t size_ = 0;
};

}  // namespace unwindfs
