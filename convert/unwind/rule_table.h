// One thread's flat table of the rules of one mapped file, in front of the binary's shared ones.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "convert/arch/rule.h"
#include "convert/cfi/binary_rules.h"

namespace unwindfs::unwind {

class RuleTable {
 public:
  RuleTable(cfi::BinaryRules& binary, const process::MappedFile& file,
            const arch::Machine& machine);

  // Whether a return address may be just after `offset`. True without a binary to check in.
  bool MayBeReturnedTo(FileOffset offset) {
    return reader_ == nullptr || reader_->MayBeReturnedTo(offset);
  }

  // Whether the call that ends at `offset` can have led to the frame at `callee`, or without one to
  // a frame in another file. False without a binary to check in.
  bool MayHaveCalled(FileOffset offset, std::optional<FileOffset> callee) {
    return reader_ != nullptr && reader_->MayHaveCalled(offset, callee);
  }
  bool has_binary() const { return reader_ != nullptr; }

  // For an offset of which At knows nothing.
  const arch::Rule& AnalysedAt(FileOffset offset, bool is_exact);
  // By how many bytes the frame pointer is above the stack pointer there, by the instructions.
  std::optional<int64_t> FramePointerHeight(FileOffset offset, bool is_exact);

  const arch::Rule& At(FileOffset offset) {
    for (size_t index = Home(offset);; index = (index + 1) & mask_) {
      const Slot& slot = slots_[index];
      if (slot.rule == nullptr) [[unlikely]] {
        return Add(offset);
      }
      if (slot.offset == offset) [[likely]] {
        return *slot.rule;
      }
    }
  }

 private:
  struct Slot {
    FileOffset offset{};
    const arch::Rule* rule = nullptr;
  };

  size_t Home(FileOffset offset) const { return (Raw(offset) * 0x9e3779b97f4a7c15 >> 32) & mask_; }
  const arch::Rule& Add(FileOffset offset);
  void Insert(const Slot& slot);

  std::vector<Slot> slots_;  // A power of two of them, at most half in use.
  size_t mask_;
  size_t used_ = 0;
  absl::flat_hash_map<std::pair<FileOffset, bool>, const arch::Rule*> analysed_;
  absl::flat_hash_map<std::pair<FileOffset, bool>, std::optional<int64_t>> heights_;
  cfi::BinaryRules::Reader* reader_ = nullptr;
  const arch::Rule* only_rule_ = nullptr;  // For every address, when there is no reader.
};

}  // namespace unwindfs::unwind
