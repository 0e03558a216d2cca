// Borrowed and owned bytes. Every format here is little-endian, as the host must be.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace unwindfs {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const uint8_t>;
using Blob = std::vector<uint8_t>;

inline Bytes AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

template <typename T>
Bytes BytesOf(std::span<const T> values) {
  return {reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()};
}

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reads from any alignment. The caller has checked the bounds.
template <typename T>
T Load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// A borrowed array of 64-bit words at any alignment.
class Words {
 public:
  Words() = default;
  explicit Words(Bytes bytes) : bytes_(bytes) {}

  size_t size() const { return bytes_.size() / 8; }
  bool empty() const { return bytes_.empty(); }
  uint64_t operator[](size_t index) const { return Load<uint64_t>(bytes_.data() + index * 8); }
  Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

constexpr uint64_t AlignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace unwindfs
