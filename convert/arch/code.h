// Machine code by address, whatever kind of file it is in.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "convert/base/bytes.h"

namespace unwindfs::arch {

class Code {
 public:
  // `bytes_at` gives the bytes from an address to the end of their segment, or none.
  explicit Code(std::function<Bytes(uint64_t address)> bytes_at) : bytes_at_(std::move(bytes_at)) {}

  Bytes At(uint64_t address) const { return bytes_at_(address); }
  bool Has(uint64_t address, std::string_view instructions) const {
    return AsText(At(address)).starts_with(instructions);
  }
  // The `size` bytes that end at the address, or none.
  Bytes Before(uint64_t address, size_t size) const {
    const Bytes bytes = At(address - size);
    return bytes.size() >= size ? bytes.first(size) : Bytes();
  }
  // Whether `address` is that of either of two instructions, or the byte before a return to them.
  bool IsInPair(uint64_t address, std::string_view instructions, size_t first_size) const {
    return Has(address + 1, instructions) || Has(address, instructions) ||
           Has(address - first_size, instructions);
  }

 private:
  std::function<Bytes(uint64_t)> bytes_at_;
};

}  // namespace unwindfs::arch
