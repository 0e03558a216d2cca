// The instructions of one binary, decoded as they are asked for. For one thread at a time.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "convert/arch/instruction.h"
#include "convert/arch/machine.h"

namespace unwindfs::analysis {

class Instructions {
 public:
  // Borrows both.
  Instructions(const arch::Machine& machine, const arch::Code& code)
      : machine_(machine), code_(code) {}

  const arch::Machine& machine() const { return machine_; }
  const arch::Code& code() const { return code_; }

  arch::Instruction At(uint64_t address) {
    constexpr size_t kMostKept = 1 << 17;
    if (!decoder_) decoder_ = machine_.new_decoder(machine_);
    if (decoded_.size() == kMostKept) decoded_.erase(decoded_.begin(), decoded_.end());
    const auto [entry, is_new] = decoded_.try_emplace(address);
    if (is_new) entry->second = decoder_->Decode(code_, address);
    return entry->second;
  }

  // Where the jump of a switch can lead. Empty for any other indirect jump.
  std::vector<uint64_t> SomeCasesOf(uint64_t jump) const {
    return machine_.some_cases_of(machine_, code_, jump);
  }

  // Whether `test` is true of an instruction that ends at `address`. Where instructions differ in
  // size, the bytes before an address can be read in several ways.
  template <typename Test>
  bool AnyEndsAt(uint64_t address, size_t longest, Test test) {
    const size_t step = machine_.instruction_alignment;
    for (size_t size = step; size <= longest; size += step) {
      const arch::Instruction instruction = At(address - size);
      if (instruction.size == size && test(instruction)) return true;
    }
    return false;
  }

  // The first instruction from `address` on that is not known, nor of those that fill gaps.
  template <typename Test>
  uint64_t FirstUnknown(uint64_t address, Test is_known) {
    constexpr int kLongestGap = 64;
    for (int gap = 0; gap < kLongestGap; ++gap) {
      const arch::Instruction next = At(address);
      if (is_known(address)) {
        gap = 0;
      } else if (next.flow != arch::Flow::kStop && next.flow != arch::Flow::kPadding) {
        break;
      }
      address += std::max(next.size, machine_.instruction_alignment);
    }
    return address;
  }

 private:
  const arch::Machine& machine_;
  const arch::Code& code_;
  std::unique_ptr<arch::Decoder> decoder_;
  absl::flat_hash_map<uint64_t, arch::Instruction> decoded_;
};

}  // namespace unwindfs::analysis
