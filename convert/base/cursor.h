// The bounds-checked reader of untrusted bytes. It remembers its first failure and gives zeros from
// then on, so a parser reads every field and checks ok() once.
#pragma once

#include <cstdint>
#include <string_view>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs {

class Cursor {
 public:
  // `offset` is where the bytes are in their file, for messages.
  explicit Cursor(Bytes bytes, uint64_t offset = 0) : bytes_(bytes), offset_(offset) {}

  uint8_t U8() { return Read<uint8_t>(); }
  uint16_t U16() { return Read<uint16_t>(); }
  uint32_t U32() { return Read<uint32_t>(); }
  uint64_t U64() { return Read<uint64_t>(); }
  // Unsigned LEB128.
  uint64_t Varint() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = U8();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    NoteFailure(left() + 1);
    return 0;
  }

  Bytes Take(uint64_t size) {
    if (!Has(size)) return {};
    position_ += size;
    return {bytes_.data() + position_ - size, size};
  }
  void Skip(uint64_t size) { Take(size); }
  Bytes Rest() { return Take(left()); }
  Words TakeWords(uint64_t count) { return Words(Take(Count(count, 8) * 8)); }

  // `count` if that many items of at least `item_size` bytes can follow; else 0, and a failure.
  uint64_t Count(uint64_t count, uint64_t item_size) {
    uint64_t size = 0;
    if (__builtin_mul_overflow(count, item_size, &size)) size = UINT64_MAX;
    return Has(size) ? count : 0;
  }

  // Text up to a NUL, which must be there and is consumed.
  std::string_view CString();
  // A field of `size` bytes, up to its first NUL if it has one.
  std::string_view FixedString(uint64_t size);

  bool ok() const { return !failed_; }
  size_t left() const { return bytes_.size() - position_; }
  size_t position() const { return position_; }
  uint64_t offset() const { return offset_ + position_; }

  // "COMM record at 0x1f40: need 4 bytes, have 2"
  [[nodiscard]] Failure Fail(std::string_view what) const;

 private:
  bool Has(uint64_t size) {
    if (size <= left()) [[likely]] {
      return true;
    }
    NoteFailure(size);
    return false;
  }
  void NoteFailure(uint64_t need);

  template <typename T>
  [[gnu::always_inline]] T Read() {
    if (!Has(sizeof(T))) return 0;
    position_ += sizeof(T);
    return Load<T>(bytes_.data() + position_ - sizeof(T));
  }

  Bytes bytes_;
  uint64_t offset_;
  size_t position_ = 0;
  bool failed_ = false;
  uint64_t need_ = 0;
  uint64_t had_ = 0;
};

}  // namespace unwindfs
