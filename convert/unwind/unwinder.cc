#include "convert/unwind/unwinder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/binary/host.h"
#include "convert/unwind/frame_state.h"
#include "convert/unwind/frameless_jit.h"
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
    jit_frames_ = analysed_frames_ = 0;
    first_frameless_caller_ = SIZE_MAX;
    is_inferred_ = false;
    max_frames_ = max_frames;
    code_ = &code;
    address_mask_ = AddressMask();
    Stop stop = Walk();
    // The kernel copies nothing in the middle of an exec or an exit, or before the page at the
    // stack pointer is there. A larger copy would not help.
    if (stack.empty() && (stop == Stop::kStackCopyExhausted || stop == Stop::kLeftCode)) {
      stop = Stop::kNoUserStack;
    }
    return {.frames = frames_,
            .reads = frame_.reads(),
            .stop = stop,
            .jit_frames = jit_frames_,
            .analysed_frames = analysed_frames_,
            .inferred_frames = InferredFrames()};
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

    bool Contains(uint64_t address) const { return address - start < size; }
    FileOffset OffsetOf(uint64_t address) const { return FileOffset{address + to_offset}; }
  };

  struct EarlierFrame {
    FileOffset offset{};
    const RuleTable* rules = nullptr;
    const arch::Rule* rule = nullptr;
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
  CurrentMapping MappingAt(uint64_t address) {
    const process::Mapping* found = code_->Find(RuntimeAddr{address});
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

  uint64_t AddressMask() const {
    const auto mask = layout_.machine->return_address_mask;
    if (mask == nullptr || code_->empty()) return UINT64_MAX;
    return mask(Raw(code_->Last()->end) - 1, frame_.sp);
  }

  // Whether a word is in JIT code, or follows a call. A stack that is executable holds no code.
  bool MayBeReturnAddress(uint64_t word) {
    const uint64_t address = (word & address_mask_) - 1;
    const CurrentMapping mapping = MappingAt(address);
    return mapping.rules != nullptr && !mapping.Contains(frame_.sp) &&
           mapping.rules->MayBeReturnedTo(mapping.OffsetOf(address));
  }

  // Threads and coroutines without CFI for their root mark it with a null return address. But a
  // wrong rule often finds a 0 too, and then the stack goes on above it.
  bool IsAtTopOfStack(int words_looked_at = 64) {
    for (int index = 0; index < words_looked_at; ++index) {
      const std::optional<uint64_t> word =
          frame_.ReadWord(frame_.sp + index * layout_.machine->word_size);
      if (!word) break;
      if (MayBeReturnAddress(*word)) return false;
    }
    return true;
  }

  // Why the chain ends, when a step has led outside all code.
  Stop StopOutsideCode() {
    if (frame_.pc_is_exact) return Stop::kLeftCode;
    if (frame_.pc == 0) return IsAtTopOfStack() ? Stop::kReachedRoot : Stop::kBadUnwindInfo;
    const uint64_t marker = arch::kRootMarker & address_mask_ & layout_.machine->word_mask();
    return frame_.pc == marker ? Stop::kReachedRoot : Stop::kLeftCode;
  }

  bool StepBy(const arch::Rule& rule) {
    switch (rule.kind) {
      case arch::RuleKind::kOffsets:
        return StepByOffsets(rule, frame_);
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
  bool MayBeCaller() const {
    return mapping_.rules != nullptr &&
           (frame_.pc_is_exact || mapping_.rules->MayBeReturnedTo(mapping_.OffsetOf(address_)));
  }

  // No call comes before the entry of a coroutine.
  bool IsRoot() {
    if (mapping_.rules == nullptr) return StopOutsideCode() == Stop::kReachedRoot;
    return mapping_.rules->At(mapping_.OffsetOf(address_)).kind == arch::RuleKind::kRoot;
  }

  // Whether the frame that a step has led to is just after a call that can have led to the callee,
  // or is one of those that no call comes before.
  bool MayHaveCalled(const CurrentMapping& callees, uint64_t callee) {
    if (mapping_.rules == nullptr) {
      // A 0 is too common a word, unless the frame pointer marks the outermost frame as well, and
      // the rest of the copy has no caller.
      if (frame_.pc != 0) return IsRoot();
      return frame_.Register(layout_.machine->fp) == 0U && IsRoot() && IsAtTopOfStack(16 << 10);
    }
    RuleTable& rules = *mapping_.rules;
    const FileOffset offset = mapping_.OffsetOf(address_);
    const bool is_same_file = callees.rules == &rules;
    return rules.MayHaveCalled(
               offset, is_same_file ? std::optional(callees.OffsetOf(callee)) : std::nullopt) ||
           rules.At(offset).is_signal_frame || (IsRoot() && !rules.MayBeReturnedTo(offset));
  }

  bool HasRoom() const { return frames_.size() < max_frames_; }

  // Takes up the frame that a step has led to.
  [[gnu::always_inline]] void Land() {
    frame_.pc &= address_mask_;
    address_ = frame_.pc - (frame_.pc_is_exact ? 0 : 1);
    if (mapping_.Contains(address_)) return;
    // A chain often goes back to the mapping that it has just left.
    std::swap(mapping_, last_mapping_);
    if (!mapping_.Contains(address_)) mapping_ = MappingAt(address_);
  }

  bool StepByInstructions() {
    const CurrentMapping callees = mapping_;
    const uint64_t callee = address_;
    if (!StepBy(callees.rules->AnalysedAt(callees.OffsetOf(callee), frame_.pc_is_exact))) {
      return frame_.failure() == Stop::kBadUnwindInfo && frame_.StopWith(Stop::kNoUnwindInfo);
    }
    Land();
    if (!MayHaveCalled(callees, callee)) return frame_.StopWith(Stop::kNoUnwindInfo);
    if (HasRoom() && mapping_.rules != nullptr) ++analysed_frames_;
    return true;
  }

  // For a rule that has failed. Of a thread that was found blocked only the stack pointer and the
  // program counter are known, and the other registers are 0.
  [[gnu::noinline]] bool StepWithoutFramePointer(const arch::Rule& rule) {
    const uint8_t fp = layout_.machine->fp;
    if (frame_.failure() != Stop::kBadUnwindInfo || rule.cfa_register != fp ||
        !frame_.sp_is_exact || frame_.Register(fp) != 0) {
      return false;
    }
    const CurrentMapping callees = mapping_;
    const uint64_t callee = address_;
    const auto height =
        callees.rules->FramePointerHeight(callees.OffsetOf(callee), frame_.pc_is_exact);
    if (!height) return false;
    frame_.SetValue(fp, frame_.sp + *height);
    if (!StepByOffsets(rule, frame_)) return false;
    Land();
    if (!MayHaveCalled(callees, callee)) return frame_.StopWith(Stop::kBadUnwindInfo);
    if (HasRoom() && mapping_.rules != nullptr) ++analysed_frames_;
    return true;
  }

  // Whether the frame pointers lead out of JIT code into a binary's code that is unwound by them.
  bool IsCalledByV8() {
    constexpr int kFramesLookedAt = 32;
    uint64_t fp = frame_.Register(layout_.machine->fp).value_or(0);
    for (int count = 0; count < kFramesLookedAt; ++count) {
      const uint64_t caller = frame_.ReadWord(fp + layout_.machine->word_size).value_or(0);
      const uint64_t address = (caller & address_mask_) - 1;
      const CurrentMapping mapping = MappingAt(address);
      if (mapping.rules == nullptr) break;
      if (mapping.rules->has_binary()) {
        return mapping.rules->At(mapping.OffsetOf(address)).kind == arch::RuleKind::kFramePointer;
      }
      fp = frame_.ReadWord(fp).value_or(0);
    }
    return false;
  }

  JitHints HintsOfJitCode() {
    if (mapping_.rules->has_binary()) return {.links_elsewhere = true};
    const arch::Machine& machine = *layout_.machine;
    if (!machine.has_link_register()) return {.leaves_old_words = IsCalledByV8()};
    const std::optional<uint64_t> link = frame_.Register(machine.return_column);
    if (!link) return {};
    const uint64_t call = (*link & address_mask_) - 1;
    if (const RuleTable* rules = MappingAt(call).rules; rules != nullptr && rules->has_binary()) {
      return {.links_elsewhere = true};
    }
    if (jit_.process == nullptr) return {};
    return {.links_elsewhere = jit_rules_.AreApart(*jit_.process, jit_.time_ns, address_, call)};
  }

  // V8's builtins are in a binary, whose instructions say whether the code has a frame.
  JitStep StepIfJitCodeIsFrameless() {
    const auto may_be_return_address = [this](uint64_t word) {
      if (!MayBeReturnAddress(word)) return false;
      if (!mapping_.rules->has_binary()) return true;
      const arch::Rule& rule = mapping_.rules->AnalysedAt(mapping_.OffsetOf(address_), true);
      return rule == layout_.machine->EntryRule() ||
             rule == layout_.machine->RuleAfterPushes({{layout_.machine->fp}});
    };
    const JitStep step = StepIfFrameless(frame_, HintsOfJitCode(), may_be_return_address);
    if (mapping_.rules->has_binary() || (!step.is_taken && !step.is_inferred)) return step;
    if (first_frameless_caller_ == SIZE_MAX) {
      first_frameless_caller_ = frames_.size();
      --max_frames_;  // The marker before inferred frames takes the room of one.
    }
    // No call can be seen before an address in JIT code, so it may as well be a pointer to data.
    is_inferred_ |=
        step.is_inferred || !MappingAt((frame_.pc & address_mask_) - 1).rules->has_binary();
    return step;
  }

  // A frame pointer may hold anything, and a runtime's word is not checked against a build id.
  bool StepOutOfJitCode(const arch::Rule* rule) {
    if (mapping_.is_anonymous && jit_.process != nullptr) {
      const arch::Rule* own =
          jit_rules_.At(*jit_.process, jit_.time_ns, address_, *layout_.machine);
      if (own != nullptr) rule = own;
    }
    const bool by_pointer = rule->kind == arch::RuleKind::kFramePointer;
    // V8 does not align its stack, so the top of one of its frames may hold an old return address.
    if (by_pointer && mapping_.rules->has_binary()) is_inferred_ = true;
    const bool has_stepped =
        by_pointer && frame_.pc_is_exact && StepIfJitCodeIsFrameless().is_taken;
    if (!has_stepped && !StepBy(*rule)) return false;
    Land();
    if (!MayBeCaller()) return frame_.StopWith(Stop::kNoUnwindInfo);
    if (by_pointer && HasRoom()) ++jit_frames_;
    return true;
  }

  uint32_t InferredFrames() const {
    return is_inferred_ ? frames_.size() - std::min(frames_.size(), first_frameless_caller_) : 0;
  }

  // Any step but the usual one, and the check of where it leads.
  [[gnu::noinline]] bool StepWithCare(const arch::Rule& rule) {
    if (rule.kind == arch::RuleKind::kNoUnwindInfo) return StepByInstructions();
    if (rule.kind == arch::RuleKind::kFramePointer) return StepOutOfJitCode(&rule);
    if (!StepBy(rule)) return false;
    Land();
    return rule.kind != arch::RuleKind::kCompatVdso || MayBeCaller() ||
           frame_.StopWith(Stop::kNoBinary);
  }

  // A frame is mostly the one that an earlier sample had at its place on the stack. The processor
  // can then go on with that rule before it has fetched the return address that proves it.
  [[gnu::always_inline]] const arch::Rule& RuleOfFrame(RuleTable& rules, FileOffset offset) {
    EarlierFrame& earlier = earlier_frames_[frame_.sp / 16 % earlier_frames_.size()];
    if (earlier.offset != offset || earlier.rules != &rules)
      earlier = {offset, &rules, &rules.At(offset)};
    return *earlier.rule;
  }

  // Nearly all steps are by offsets and stay in their mapping. Takes those that come next, and
  // stops after a step that has yet to land, or else puts in `other` a rule that is of another kind
  // or has failed.
  [[gnu::always_inline]] bool TakeUsualSteps(const arch::Rule*& other) {
    const CurrentMapping mapping = mapping_;
    const uint64_t mask = address_mask_;
    const size_t max_frames = mapping.is_moved ? 0 : max_frames_;
    for (uint64_t address = address_;;) {
      const arch::Rule& rule = RuleOfFrame(*mapping.rules, mapping.OffsetOf(address));
      if (rule.kind != arch::RuleKind::kOffsets || !StepByOffsets(rule, frame_)) [[unlikely]] {
        address_ = address;
        other = &rule;
        return rule.kind != arch::RuleKind::kOffsets;
      }
      address = (frame_.pc & mask) - 1;
      if (!mapping.Contains(address) || frames_.size() >= max_frames) return true;
      frame_.pc = address + 1;
      frames_.push_back(RuntimeAddr{address});
    }
  }

  Stop Walk() {
    address_ = frame_.pc;
    frames_.push_back(RuntimeAddr{address_});
    mapping_ = MappingAt(address_);
    last_mapping_ = {};
    if (mapping_.rules == nullptr) return Stop::kLeftCode;

    while (true) {
      const bool was_moved = mapping_.is_moved;
      const arch::Rule* other = nullptr;
      if (!TakeUsualSteps(other)) {
        if (!StepWithoutFramePointer(*other)) return frame_.failure();
      } else if (other == nullptr) {
        Land();
      } else if (!StepWithCare(*other)) {
        return frame_.failure();
      }
      // Moved text may have been changed.
      if ((was_moved || mapping_.is_moved) && !MayBeCaller() && !IsRoot()) {
        return Stop::kBadUnwindInfo;
      }
      if (mapping_.rules == nullptr) return StopOutsideCode();
      if (!HasRoom()) return Stop::kRecordFull;
      frames_.push_back(RuntimeAddr{address_});
    }
  }

  const std::string arch_;
  cfi::BinaryStore& binaries_;
  JitRules jit_rules_;
  // By MappedFile::index.
  std::vector<std::unique_ptr<RuleTable>> tables_64_;
  std::vector<std::unique_ptr<RuleTable>> tables_32_;
  std::array<EarlierFrame, 512> earlier_frames_;

  // Of the last sample.
  uint64_t abi_ = perf::kAbiNone;
  uint64_t mask_ = 0;
  size_t register_count_ = 0;
  RegisterLayout layout_;
  JitMoment jit_;
  FrameState frame_;
  std::vector<RuntimeAddr> frames_;
  uint32_t jit_frames_ = 0;
  uint32_t analysed_frames_ = 0;
  size_t max_frames_ = 0;
  // The first frame that rests on whether JIT code had a frame, and whether that is in doubt.
  size_t first_frameless_caller_ = SIZE_MAX;
  bool is_inferred_ = false;
  const process::AddressSpace* code_ = nullptr;
  uint64_t address_mask_ = 0;
  // Of its current frame.
  uint64_t address_ = 0;
  CurrentMapping mapping_;
  CurrentMapping last_mapping_;
};

Unwinder::Unwinder(std::string_view arch, cfi::BinaryStore& binaries)
    : state_(std::make_unique<State>(arch, binaries)) {}

Unwinder::~Unwinder() = default;

Unwound Unwinder::Unwind(const perf::Registers& registers, Bytes stack,
                         const process::AddressSpace& code, size_t max_frames, JitMoment jit) {
  return state_->Unwind(registers, stack, code, max_frames, jit);
}

}  // namespace unwindfs::unwind
