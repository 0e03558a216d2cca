#include "convert/unwind/unwinder.h"

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "convert/binary/host.h"
#include "convert/cfi/known_code.h"
#include "convert/unwind/frame_state.h"
#include "convert/unwind/register_layout.h"
#include "convert/unwind/rule_table.h"
#include "convert/unwind/step.h"

namespace unwindfs::unwind {

class Unwinder::State {
 public:
  State(std::string_view arch, cfi::BinaryStore& binaries)
      : arch_(arch.empty() ? binary::Host::Current().arch : arch), binaries_(binaries) {}

  Unwound Unwind(const perf::Registers& registers, Bytes stack, const process::AddressSpace& code,
                 size_t max_frames) {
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
  struct Place {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t to_offset = 0;  // Added to an address.
    RuleTable* rules = nullptr;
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

  cfi::Binary& BinaryOf(const process::MappedFile& file) {
    cfi::Binary& binary = binaries_.Get(file);
    const bool is_compat_vdso = file.kind == process::FileKind::kVdso &&
                                layout_.machine == &arch::kI386 &&
                                (binary.elf() == nullptr || binary.elf()->machine() != EM_386);
    return is_compat_vdso ? binaries_.CompatVdso() : binary;
  }

  // Has no rules when the address is outside every mapping.
  Place PlaceOf(uint64_t address, const process::AddressSpace& code) {
    const process::Mapping* mapping = code.Find(RuntimeAddr{address});
    if (mapping == nullptr) return {};
    // Old kernels record the vdso's address as its offset.
    const uint64_t offset =
        mapping->file->kind == process::FileKind::kVdso ? 0 : Raw(mapping->offset);
    return {.start = Raw(mapping->start),
            .size = Raw(mapping->end) - Raw(mapping->start),
            .to_offset = offset - Raw(mapping->start),
            .rules = &RulesOf(*mapping->file)};
  }

  // Pointer authentication signs a return address in the bits that no address uses. How many those
  // are depends on the kernel, which puts the stack and the vdso near the top of the rest.
  uint64_t AddressMask(const process::AddressSpace& code) const {
    if (!layout_.machine->has_link_register() || code.mappings().empty()) return UINT64_MAX;
    constexpr uint64_t kSmallestSpace = uint64_t{1} << 36;
    constexpr uint64_t kWithoutTag = (uint64_t{1} << 55) - 1;
    const uint64_t top = std::max(
        {Raw(code.mappings().back().end) - 1, frame_.sp & kWithoutTag, kSmallestSpace - 1});
    return UINT64_MAX >> std::countl_zero(top);
  }

  // A frame pointer may hold anything, so where it leads into a binary there must be a call.
  static bool IsPlausibleCaller(const Place& place, uint64_t address) {
    const binary::ElfFile* elf = place.rules->elf();
    if (elf == nullptr) return true;
    const FileOffset offset{address + place.to_offset};
    const std::optional<ElfAddr> last_byte = elf->AddressOf(offset);
    return last_byte && (cfi::FollowsCall(*elf, ElfAddr{Raw(*last_byte) + 1}) ||
                         place.rules->At(offset).is_signal_frame);
  }

  bool StepByOtherRule(const cfi::Rule& rule) {
    switch (rule.kind) {
      case cfi::RuleKind::kExpressions:
        return StepByExpressions(rule, frame_);
      case cfi::RuleKind::kFramePointer:
        return StepByFramePointer(frame_);
      case cfi::RuleKind::kCompatVdso:
        return StepOutOfCompatVdso(frame_);
      case cfi::RuleKind::kRoot:
        return frame_.Abandon(Stop::kReachedRoot);
      case cfi::RuleKind::kNoBinary:
        return frame_.Abandon(Stop::kNoBinary);
      case cfi::RuleKind::kNoUnwindInfo:
        return frame_.Abandon(Stop::kNoUnwindInfo);
      default:
        return frame_.Abandon(Stop::kBadUnwindInfo);
    }
  }

  Stop Walk(const process::AddressSpace& code, size_t max_frames) {
    const uint64_t address_mask = AddressMask(code);
    uint64_t address = frame_.pc;
    frames_.push_back(RuntimeAddr{address});
    Place place = PlaceOf(address, code);
    if (place.rules == nullptr) return Stop::kLeftCode;

    while (true) {
      const cfi::Rule& rule = place.rules->At(FileOffset{address + place.to_offset});
      const bool is_common = rule.kind == cfi::RuleKind::kOffsets;
      if (!(is_common ? StepByOffsets(rule, frame_) : StepByOtherRule(rule)))
        return frame_.failure();
      frame_.pc &= address_mask;
      address = frame_.pc - (frame_.pc_is_exact ? 0 : 1);
      if (address - place.start >= place.size) place = PlaceOf(address, code);

      if (rule.kind == cfi::RuleKind::kFramePointer || rule.kind == cfi::RuleKind::kCompatVdso) {
        const bool is_jit = rule.kind == cfi::RuleKind::kFramePointer;
        if (place.rules == nullptr || (!frame_.pc_is_exact && !IsPlausibleCaller(place, address))) {
          return is_jit ? Stop::kNoUnwindInfo : Stop::kNoBinary;
        }
        if (is_jit && frames_.size() < max_frames) ++jit_frames_;
      }
      // A null return address is how threads and coroutines without CFI for it mark their root.
      if (place.rules == nullptr) {
        return frame_.pc == 0 && !frame_.pc_is_exact ? Stop::kReachedRoot : Stop::kLeftCode;
      }
      if (frames_.size() == max_frames) return Stop::kRecordFull;
      frames_.push_back(RuntimeAddr{address});
    }
  }

  const std::string arch_;
  cfi::BinaryStore& binaries_;
  // By MappedFile::index.
  std::vector<std::unique_ptr<RuleTable>> tables_64_;
  std::vector<std::unique_ptr<RuleTable>> tables_32_;

  // Of the last sample.
  uint64_t abi_ = perf::kAbiNone;
  uint64_t mask_ = 0;
  size_t register_count_ = 0;
  RegisterLayout layout_;
  FrameState frame_;
  std::vector<RuntimeAddr> frames_;
  uint32_t jit_frames_ = 0;
};

Unwinder::Unwinder(std::string_view arch, cfi::BinaryStore& binaries)
    : state_(std::make_unique<State>(arch, binaries)) {}

Unwinder::~Unwinder() = default;

Unwound Unwinder::Unwind(const perf::Registers& registers, Bytes stack,
                         const process::AddressSpace& code, size_t max_frames) {
  return state_->Unwind(registers, stack, code, max_frames);
}

}  // namespace unwindfs::unwind
