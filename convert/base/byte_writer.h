// Builds little-endian bytes in memory: the counterpart of Cursor.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/check.h"

namespace unwindfs {

class ByteWriter {
 public:
  // As it lies in memory.
  template <typename T>
  [[gnu::always_inline]] void Put(T value) {
    std::memcpy(Extend(sizeof value), &value, sizeof value);
  }
  void U8(uint8_t value) { Put(value); }
  void U16(uint16_t value) { Put(value); }
  void U32(uint32_t value) { Put(value); }
  void U64(uint64_t value) { Put(value); }

  // Unsigned LEB128.
  void Varint(uint64_t value) {
    Varints(1, [value](size_t /*index*/) { return value; });
  }
  template <typename ValueAt>
  [[gnu::always_inline]] void Varints(size_t count, ValueAt value_at) {
    Reserve(10 * count);
    uint8_t* at = data_.get() + size_;
    for (size_t index = 0; index < count; ++index) {
      uint64_t value = value_at(index);
      for (; value >= 0x80; value >>= 7) *at++ = static_cast<uint8_t>(value | 0x80);
      *at++ = static_cast<uint8_t>(value);
    }
    size_ = at - data_.get();
  }

  void Append(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(Extend(bytes.size()), bytes.data(), bytes.size());
  }
  void Zeros(size_t count) {
    if (count > 0) std::memset(Extend(count), 0, count);
  }
  void CString(std::string_view text) {
    Append(AsBytes(text));
    U8(0);
  }
  // A field of exactly `size` bytes: the text, cut or padded with NULs.
  void FixedString(std::string_view text, size_t size) {
    text = text.substr(0, size);
    Append(AsBytes(text));
    Zeros(size - text.size());
  }

  // Makes room for so many more bytes.
  void Reserve(size_t count) {
    if (count > capacity_ - size_) [[unlikely]] {
      Grow(count);
    }
  }
  // Adds bytes that the caller must fill.
  uint8_t* Extend(size_t count) {
    Reserve(count);
    size_ += count;
    return data_.get() + size_ - count;
  }

  // Overwrites a field that was written earlier.
  template <typename T>
  void Patch(size_t position, T value) {
    CHECK(position + sizeof value <= size_);
    std::memcpy(data_.get() + position, &value, sizeof value);
  }

  void Truncate(size_t size) {
    CHECK(size <= size_);
    size_ = size;
  }
  void Clear() { size_ = 0; }
  size_t size() const { return size_; }
  Bytes bytes() const { return {data_.get(), size_}; }
  Blob ToBlob() const { return {data_.get(), data_.get() + size_}; }

 private:
  void Grow(size_t count);

  // Not a vector, which would clear each byte before it is written.
  std::unique_ptr<uint8_t[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace unwindfs
