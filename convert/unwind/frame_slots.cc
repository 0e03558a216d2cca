#include "convert/unwind/frame_slots.h"

#include <algorithm>

#include "convert/binary/host.h"

namespace unwindfs::unwind {
namespace {

constexpr uint16_t kLargeFrameBytes = 2048;

}  // namespace

SlotFinder::SlotFinder(std::string_view arch)
    : arch_(arch.empty() ? binary::Host::Current().arch : arch) {}

std::optional<uint64_t> SlotFinder::StackPointer(const perf::Registers& registers) {
  if (registers.abi != abi_ || registers.mask != mask_) {
    abi_ = registers.abi;
    mask_ = registers.mask;
    layout_ = RegisterLayout::For(arch_, abi_, mask_);
  }
  if (layout_.machine == nullptr) return std::nullopt;
  const uint8_t index = layout_.registers[layout_.machine->sp];
  if (index >= registers.values.size()) return std::nullopt;
  return registers.values[index];
}

uint64_t SlotFinder::Append(const perf::Sample& sample, const Unwound& chain,
                            std::vector<uint16_t>& slots) {
  // The last word that was read for a full record is no frame, but in a recursion looks like one.
  if (chain.frames.empty() || sample.stack.empty() || chain.stop == Stop::kRecordFull) return 0;
  const std::optional<uint64_t> stack_pointer = StackPointer(sample.user_regs);
  if (!stack_pointer) return 0;

  const size_t begin = slots.size();
  size_t frame = chain.frames.size() - 1;
  for (auto read = chain.reads.rbegin(); read != chain.reads.rend() && frame > 0; ++read) {
    // The word's upper half may hold a signature. A frame is the word, or the word minus 1.
    const auto address = static_cast<uint32_t>(Raw(chain.frames[frame]));
    if (Load<uint32_t>(&sample.stack[*read]) - address > 1) continue;
    slots.push_back(*read);
    --frame;
  }
  // The leaf, and a caller in a link register, were saved nowhere. If a frame of that kind is
  // large, the copy may end inside it, so it is given the stack pointer for its slot.
  if (slots.size() == begin || slots.back() >= kLargeFrameBytes) slots.push_back(0);
  std::reverse(slots.begin() + begin, slots.end());
  return *stack_pointer;
}

}  // namespace unwindfs::unwind
