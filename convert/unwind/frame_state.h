// The registers and stack of the frame that is being unwound. Most saved registers are never
// needed, so a step only notes its rule; the notes are gone through when a register is asked for,
// and only then is its word read from the stack.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/arch/rule.h"
#include "convert/base/bytes.h"
#include "convert/base/stop.h"
#include "convert/unwind/register_layout.h"

namespace unwindfs::unwind {

class FrameState {
 public:
  // Starts on a sample, and borrows the arguments. `values` has all that `layout` names, among them
  // the program counter and the stack pointer.
  void Reset(const RegisterLayout& layout, Words values, Bytes stack);

  const arch::Machine& machine() const { return *layout_->machine; }
  std::span<const uint16_t> reads() const { return reads_; }

  // Why the last function that gave nothing, or false, did so.
  Stop failure() const { return failure_; }

  bool StopWith(Stop stop) {
    failure_ = stop;
    return false;
  }

  // These two are called for every frame, and do without std::optional: GCC moves one through
  // memory in a way that stalls the processor.
  bool Read(uint64_t address, uint64_t& word) {
    const uint64_t offset = address - stack_start_;
    if (offset >= readable_size_) [[unlikely]] {
      // No larger copy would reach below the stack pointer.
      return StopWith(address < stack_start_ ? Stop::kBadUnwindInfo : Stop::kStackCopyExhausted);
    }
    reads_.push_back(static_cast<uint16_t>(offset));
    const uint8_t* at = stack_ + offset;
    word = is_64_bit_ ? Load<uint64_t>(at) : Load<uint32_t>(at);
    return true;
  }
  bool Get(uint64_t number, uint64_t& value);

  std::optional<uint64_t> ReadWord(uint64_t address) {
    uint64_t word = 0;
    return Read(address, word) ? std::optional(word) : std::nullopt;
  }
  std::optional<uint64_t> Register(uint64_t number) {
    uint64_t value = 0;
    return Get(number, value) ? std::optional(value) : std::nullopt;
  }

  // The caller's registers are where this rule, of kind kOffsets, saved them.
  void NoteSaved(const arch::Rule& rule, uint64_t cfa) { notes_.push_back({&rule, cfa}); }
  void SetValue(unsigned number, uint64_t value);
  void SetAddress(unsigned number, uint64_t address);
  void Forget(uint32_t mask);

  uint64_t pc = 0;
  uint64_t sp = 0;
  bool pc_is_exact = true;  // Otherwise it is a return address.
  bool sp_is_exact = true;  // Otherwise the stack pointer is somewhere at or above `sp`.

 private:
  enum class Place : uint8_t { kSample, kValue, kStack };
  struct Note {
    const arch::Rule* rule;
    uint64_t cfa;
  };

  void ApplyNotes();

  const RegisterLayout* layout_ = nullptr;
  Words values_;
  const uint8_t* stack_ = nullptr;
  uint64_t stack_start_ = 0;
  uint64_t readable_size_ = 0;  // A whole word can be read at each offset below this.
  bool is_64_bit_ = true;
  Stop failure_ = Stop::kBadUnwindInfo;

  uint32_t known_mask_ = 0;
  std::array<Place, arch::kRegisterCount> places_{};
  std::array<uint64_t, arch::kRegisterCount> words_{};  // A value or an address, as its place says.
  std::vector<Note> notes_;
  std::vector<uint16_t> reads_;
};

}  // namespace unwindfs::unwind
