#include "convert/unwind/unwinder.h"

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "convert/binary/host.h"
#include "convert/unwind/frame_state.h"
#include "convert/unwind/jit_rules.h"
#include "convert/unwind/register_layout.h"
#include "convert/unwind/rule_table.h"
#include "convert/unwind/step.h"

namespace unwindfs::unwind {

class Unwinder::State {
 public:
  State(std::string_view arch, cfi::BinaryStore& binaries)
      : arch_(arch.empty() ? binary::Host::Current().arch : arch),
        binaries_(binaries),
        jit_rules_(binaries) {}

  Unwound Unwind(const perf::Registers& registers, Bytes stack, const process::AddressSpace& code,
                 size_t max_frames, JitMoment jit) {
    if (registers.abi == perf::kAbiNone) return {.stop = Stop::kNoUserStack};
    if (registers.abi != abi_ || registers.mask != mask_) UseLayoutOf(registers);
    const arch::Machine* machine = layout_.machine;
    if (layout_.pc == RegisterLayout::kAbsent || registers.values.size() < register_count_) {
      return {.stop = machine != nullptr ? Stop::kNoUserStack : Stop::kUnsupportedArch};
    }
    if (max_frames == 0) return {.stop = Stop::kRecordFull};

    frames_.clear();
    if (machine == nullptr || layout_.registers[machine->sp] == RegisterLayout::kAbsent) {
      frames_.push_back(RuntimeAddr{registers.values[layout_.pc]});
      return {.frames = frames_,
              .stop = machine != nullptr ? Stop::kNoUserStack : Stop::kUnsupportedArch};
    }
    frame_.Reset(layout_, registers.values, stack);
    jit_ = jit;
    jit_frames_ = 0;
    Stop stop = Walk(code, max_frames);
    // The kernel copies nothing in the middle of an exec or an exit, or before the page at the
    // stack pointer is there. A larger copy would not help.
    if (stack.empty() && (stop == Stop::kStackCopyExhausted || stop == Stop::kLeftCode)) {
      stop = Stop::kNoUserStack;
    }
    return {.frames = frames_, .reads = frame_.reads(), .stop = stop, .jit_frames = jit_frames_};
  }

 private:
  // The mapping that holds the current frame.
  struct CurrentMapping {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t to_offset = 0;  // Added to an address.
    RuleTable* rules = nullptr;
    bool is_anonymous = false;
    bool is_moved = false;
  };

  void UseLayoutOf(const perf::Registers& registers) {
    abi_ = registers.abi;
    mask_ = registers.mask;
    register_count_ = std::popcount(mask_);
    layout_ = RegisterLayout::For(arch_, abi_, mask_);
  }

  RuleTable& RulesOf(const process::MappedFile& file) {
    // Tasks of both word sizes can be in one recording, and their vdsos look alike in it.
    auto& tables = layout_.machine->word_size == 8 ? tables_64_ : tables_32_;
    if (file.index >= tables.size()) tables.resize(size_t{file.index} + 1);
    std::unique_ptr<RuleTable>& table = tables[file.index];
    if (!table) table = std::make_unique<RuleTable>(BinaryOf(file), file, *layout_.machine);
    return *table;
  }

  cfi::BinaryRules& BinaryOf(const process::MappedFile& file) {
    const arch::Machine& machine = *layout_.machine;
    cfi::BinaryRules& binary = binaries_.Get(file);
    const bool is_compat_vdso =
        file.kind == process::FileKind::kVdso && machine.known_code.compat_vdso_rule != nullptr &&
        (binary.elf() == nullptr || binary.elf()->machine() != machine.elf_machine);
    return is_compat_vdso ? binaries_.CompatVdso() : binary;
  }

  // The result has no rules when the address is outside every mapping.
  CurrentMapping MappingAt(uint64_t address, const process::AddressSpace& code) {
    const process::Mapping* found = code.Find(RuntimeAddr{address});
    if (found == nullptr) return {};
    // Old kernels record the vdso's address as its offset.
    const uint64_t offset = found->file->kind == process::FileKind::kVdso ? 0 : Raw(found->offset);
    return {.start = Raw(found->start),
            .size = Raw(found->end) - Raw(found->start),
            .to_offset = offset - Raw(found->start),
            .rules = &RulesOf(*found->file),
            .is_anonymous = found->file->kind == process::FileKind::kAnonymous,
            .is_moved = found->is_moved};
  }

  uint64_t AddressMask(const process::AddressSpace& code) const {
    const auto mask = layout_.machine->return_address_mask;
    if (mask == nullptr || code.empty()) return UINT64_MAX;
    return mask(Raw(code.Last()->end) - 1, frame_.sp);
  }

  // Threads and coroutines without CFI for their root mark it with a null return address, and
  // minicoro with one of its own.
  bool IsAtRootMarker(uint64_t address_mask) const {
    constexpr uint64_t kMinicoroMarker = 0xdead'dead'dead'dead;
    return !frame_.pc_is_exact && (frame_.pc == 0 || frame_.pc == (kMinicoroMarker & address_mask));
  }

  bool StepByOtherRule(const arch::Rule& rule) {
    switch (rule.kind) {
      case arch::RuleKind::kExpressions:
        return StepByExpressions(rule, frame_);
      case arch::RuleKind::kFramePointer:
        return StepByFramePointer(frame_);
      case arch::RuleKind::kCompatVdso:
        return StepOutOfCompatVdso(frame_);
      case arch::RuleKind::kRoot:
        return frame_.StopWith(Stop::kReachedRoot);
      case arch::RuleKind::kNoBinary:
        return frame_.StopWith(Stop::kNoBinary);
      case arch::RuleKind::kNoUnwindInfo:
        return frame_.StopWith(Stop::kNoUnwindInfo);
      default:
        return frame_.StopWith(Stop::kBadUnwindInfo);
    }
  }

  // Whether the frame that a step has led to can be a caller. In a binary there must be a call.
  bool MayBeCaller(uint64_t address, const CurrentMapping& mapping) const {
    return mapping.rules != nullptr &&
           (frame_.pc_is_exact ||
            mapping.rules->MayBeReturnedTo(FileOffset{address + mapping.to_offset}));
  }

  // No call comes before the entry of a coroutine.
  bool IsRoot(uint64_t address, const CurrentMapping& mapping, uint64_t address_mask) const {
    if (mapping.rules == nullptr) return IsAtRootMarker(address_mask);
    return mapping.rules->At(FileOffset{address + mapping.to_offset}).kind == arch::RuleKind::kRoot;
  }

  Stop Walk(const process::AddressSpace& code, size_t max_frames) {
    const uint64_t address_mask = AddressMask(code);
    uint64_t address = frame_.pc;
    frames_.push_back(RuntimeAddr{address});
    CurrentMapping mapping = MappingAt(address, code);
    if (mapping.rules == nullptr) return Stop::kLeftCode;

    while (true) {
      const arch::Rule* rule = &mapping.rules->At(FileOffset{address + mapping.to_offset});
      const bool is_in_jit = mapping.is_anonymous;
      const bool was_moved = mapping.is_moved;
      if (is_in_jit && jit_.process != nullptr) {
        const arch::Rule* own =
            jit_rules_.At(*jit_.process, jit_.time_ns, address, *layout_.machine);
        if (own != nullptr) rule = own;
      }
      const bool is_common = rule->kind == arch::RuleKind::kOffsets;
      if (!(is_common ? StepByOffsets(*rule, frame_) : StepByOtherRule(*rule)))
        return frame_.failure();
      frame_.pc &= address_mask;
      address = frame_.pc - (frame_.pc_is_exact ? 0 : 1);
      if (address - mapping.start >= mapping.size) mapping = MappingAt(address, code);

      // A frame pointer may hold anything, a runtime's word is not checked against a build id, and
      // moved text may have been changed.
      const bool by_pointer = rule->kind == arch::RuleKind::kFramePointer;
      if (is_in_jit || by_pointer || rule->kind == arch::RuleKind::kCompatVdso) {
        if (!MayBeCaller(address, mapping))
          return rule->kind == arch::RuleKind::kCompatVdso ? Stop::kNoBinary : Stop::kNoUnwindInfo;
        if (by_pointer && frames_.size() < max_frames) ++jit_frames_;
      } else if ((was_moved || mapping.is_moved) && !MayBeCaller(address, mapping) &&
                 !IsRoot(address, mapping, address_mask)) {
        return Stop::kBadUnwindInfo;
      }
      if (mapping.rules == nullptr)
        return IsAtRootMarker(address_mask) ? Stop::kReachedRoot : Stop::kLeftCode;
      if (frames_.size() == max_frames) return Stop::kRecordFull;
      frames_.push_back(RuntimeAddr{address});
    }
  }

  const std::string arch_;
  cfi::BinaryStore& binaries_;
  JitRules jit_rules_;
  // By MappedFile::index.
  std::vector<std::unique_ptr<RuleTable>> tables_64_;
  std::vector<std::unique_ptr<RuleTable>> tables_32_;

  // Of the last sample.
  uint64_t abi_ = perf::kAbiNone;
  uint64_t mask_ = 0;
  size_t register_count_ = 0;
  RegisterLayout layout_;
  JitMoment jit_;
  FrameState frame_;
  std::vector<RuntimeAddr> frames_;
  uint32_t jit_frames_ = 0;
};

Unwinder::Unwinder(std::string_view arch, cfi::BinaryStore& binaries)
    : state_(std::make_unique<State>(arch, binaries)) {}

Unwinder::~Unwinder() = default;

Unwound Unwinder::Unwind(const perf::Registers& registers, Bytes stack,
                         const process::AddressSpace& code, size_t max_frames, JitMoment jit) {
  return state_->Unwind(registers, stack, code, max_frames, jit);
}

}  // namespace unwindfs::unwind
