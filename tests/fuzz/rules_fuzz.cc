// Fuzzes the making and the evaluation of rules: any CFI, expressions, code, registers and stack.
// The CFI is well-formed around its expressions, since libdw's parser is not what is under test.
#include <dwarf.h>

#include <algorithm>

#include "convert/base/check.h"
#include "convert/base/cursor.h"
#include "tests/support/built_process.h"
#include "tests/support/elf_builder.h"

namespace unwindfs {
namespace {

// Mostly values that lead somewhere.
uint64_t FuzzedWord(Cursor& in) {
  const uint8_t kind = in.U8();
  switch (kind % 8) {
    case 0:
      return 0;
    case 1:
    case 2:
      return BuiltSample::kSp + in.U8() * 4;
    case 3:
      return (kind < 128 ? BuiltProcess::kJit : BuiltProcess::kVdso) + 1;
    case 4:
      return in.U64();
    default:
      return ElfBuilder::kTextStart + in.U8();
  }
}

void AddFuzzedInstruction(Cursor& in, Cfi& cfi) {
  const uint8_t kind = in.U8();
  const unsigned reg = in.U8() % 40;
  const auto expression = [&in] { return AsText(in.Take(in.U8() % 48)); };
  const auto offset = [&]() -> int64_t {
    return kind < 224 ? in.U8() - 128 : static_cast<int64_t>(in.U64());
  };
  switch (kind % 11) {
    case 0:
      cfi.Advance(reg);
      break;
    case 1:
      cfi.Cfa(reg, offset());
      break;
    case 2:
      cfi.CfaOffset(offset());
      break;
    case 3:
      cfi.CfaExpression(expression());
      break;
    case 4:
      cfi.SavedAt(reg, offset());
      break;
    case 5:
      cfi.ValueIs(reg, offset());
      break;
    case 6:
      cfi.InRegister(reg, in.U8());
      break;
    case 7:
      cfi.SavedAtExpression(reg, expression());
      break;
    case 8:
      cfi.ValueIsExpression(reg, expression());
      break;
    case 9:
      cfi.Undefined(reg);
      break;
    default:
      cfi.Opcode(DW_CFA_AARCH64_negate_ra_state);
  }
}

ElfBuilder FuzzedBinary(Cursor& in, const arch::Machine& machine) {
  constexpr uint64_t kFunctionSize =
      48;  // Four of them leave some of FuzzedWord's range without CFI.
  ElfBuilder elf(machine);
  for (uint64_t index = 0; index < 4; ++index) {
    const uint8_t shape = in.U8();
    Cfi cfi;
    for (int left = shape % 8; left > 0; --left) AddFuzzedInstruction(in, cfi);
    elf.Function(ElfBuilder::kTextStart + index * kFunctionSize, kFunctionSize, cfi,
                 {.is_signal_frame = (shape & 8) != 0, .in_debug_frame = (shape & 16) != 0});
  }
  const uint64_t code_address = ElfBuilder::kTextStart + in.U8();
  return elf.Code(code_address, AsText(in.Take(in.U8() % 32)));
}

void FuzzRules(Cursor in) {
  const arch::Machine& machine =
      *std::array{&arch::kAmd64, &arch::kI386, &arch::kArm64}[in.U8() % 3];
  BuiltProcess process(machine, FuzzedBinary(in, machine).Build());
  BuiltSample sample{.pc = FuzzedWord(in), .max_frames = 64};
  for (int left = in.U8() % 8; left > 0; --left) {
    const unsigned number = in.U8() % machine.register_count;
    sample.registers[number] = FuzzedWord(in);
  }
  while (in.left() > 0 && sample.stack.size() < 256) sample.stack.push_back(FuzzedWord(in));

  const BuiltChain chain = process.Unwind(sample);
  CHECK(!chain.frames.empty() && chain.frames.size() <= sample.max_frames);
  CHECK(chain.frames[0] == (sample.pc & machine.word_mask()));
  CHECK(chain.jit_frames < chain.frames.size());
  for (size_t index = 1; index < chain.frames.size(); ++index) {
    CHECK(process.code().Find(RuntimeAddr{chain.frames[index]}) != nullptr);
  }

  // The words that it does not admit to reading make no difference.
  BuiltSample other = sample;
  for (uint64_t& word : other.stack) word = ~word;
  for (const size_t offset : chain.reads) {
    CHECK(offset + machine.word_size <= sample.stack.size() * machine.word_size);
    for (const size_t byte : {offset, offset + machine.word_size - 1}) {
      other.stack[byte / machine.word_size] = sample.stack[byte / machine.word_size];
    }
  }
  CHECK(process.Unwind(other) == chain);
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  unwindfs::FuzzRules(unwindfs::Cursor({data, size}));
  return 0;
}
