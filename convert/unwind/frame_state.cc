#include "convert/unwind/frame_state.h"

#include <algorithm>
#include <bit>

namespace unwindfs::unwind {

void FrameState::Reset(const RegisterLayout& layout, Words values, Bytes stack) {
  layout_ = &layout;
  values_ = values;
  const arch::Machine& cpu = machine();
  pc = values[layout.pc] & cpu.word_mask();
  sp = values[layout.registers[cpu.sp]] & cpu.word_mask();
  pc_is_exact = sp_is_exact = true;

  stack_ = stack.data();
  stack_start_ = sp;
  const size_t size = std::min<size_t>(stack.size(), UINT16_MAX);  // As much as a record can hold.
  readable_size_ = size >= cpu.word_size ? size - cpu.word_size + 1 : 0;
  is_64_bit_ = cpu.word_size == 8;

  known_mask_ = layout.present_mask;
  places_.fill(Place::kSample);
  notes_.clear();
  reads_.clear();
}

void FrameState::ApplyNotes() {
  uint32_t done = 0;
  for (auto note = notes_.rbegin(); note != notes_.rend(); ++note) {
    for (uint32_t left = note->rule->saved_mask & ~done; left != 0; left &= left - 1) {
      const int number = std::countr_zero(left);
      const uint64_t address = note->cfa + note->rule->saved_offsets[number];
      // Compilers do not note that an epilogue has popped a register, since its slot stays intact
      // in the red zone. That is not in the copy, but the register has its old value back.
      if (address < stack_start_) continue;
      places_[number] = Place::kStack;
      words_[number] = address;
      done |= 1U << number;
    }
  }
  known_mask_ |= done;
  notes_.clear();
}

bool FrameState::Get(uint64_t number, uint64_t& value) {
  const arch::Machine& cpu = machine();
  if (number == cpu.sp) {
    value = sp;
    return sp_is_exact || StopWith(Stop::kBadUnwindInfo);
  }
  if (number >= cpu.register_count) {
    if (layout_->constant != RegisterLayout::kAbsent && number == cpu.constant_register->number) {
      value = values_[layout_->constant];
      return true;
    }
    value = pc;
    return number == cpu.return_column || StopWith(Stop::kBadUnwindInfo);
  }
  ApplyNotes();
  if ((known_mask_ >> number & 1) == 0) return StopWith(Stop::kBadUnwindInfo);
  if (places_[number] == Place::kStack) return Read(words_[number], value);
  value = places_[number] == Place::kValue ? words_[number]
                                           : values_[layout_->registers[number]] & cpu.word_mask();
  return true;
}

void FrameState::SetValue(unsigned number, uint64_t value) {
  ApplyNotes();
  places_[number] = Place::kValue;
  words_[number] = value;
  known_mask_ |= 1U << number;
}

void FrameState::SetAddress(unsigned number, uint64_t address) {
  SetValue(number, address);
  places_[number] = Place::kStack;
}

void FrameState::Forget(uint32_t mask) {
  ApplyNotes();
  known_mask_ &= ~mask;
}

}  // namespace unwindfs::unwind
