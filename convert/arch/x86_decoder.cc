// Decodes x86-64 and i386 with Zydis.
#include <Zydis/Zydis.h>

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "convert/arch/x86.h"

namespace unwindfs::arch::x86 {
namespace {

using Operand = ZydisDecodedOperand;

class ZydisBackedDecoder final : public Decoder {
 public:
  explicit ZydisBackedDecoder(const Machine& machine)
      : machine_(machine),
        is_64_bit_(machine.word_size == 8),
        mode_(is_64_bit_ ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32) {
    ZydisDecoderInit(&zydis_, mode_, is_64_bit_ ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
  }

  Instruction Decode(const Code& code, uint64_t address) override {
    const Bytes bytes = code.At(address);
    // Two zeros would be an addition that no compiler makes. They fill the gaps between sections.
    if (bytes.size() >= 2 && Load<uint16_t>(bytes.data()) == 0) return {};
    ZydisDecoderContext context;
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&zydis_, &context, bytes.data(), bytes.size(), &raw_)) ||
        !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&zydis_, &context, &raw_, operands_.data(),
                                                 raw_.operand_count))) {
      return {};
    }
    out_ = {.flow = Flow::kNext, .size = raw_.length};
    if (!DescribeFlow(code, address) && !DescribeEffects()) DescribeClobbers();
    if (out_.flow != Flow::kPadding && out_.flow != Flow::kTailJump) DescribeAddressing();
    return out_;
  }

 private:
  // That of the general register of which this is all or a part.
  uint8_t NumberOf(ZydisRegister reg) const {
    constexpr uint8_t kAmd64Numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    const unsigned id = ZydisRegisterGetLargestEnclosing(mode_, reg) -
                        (is_64_bit_ ? ZYDIS_REGISTER_RAX : ZYDIS_REGISTER_EAX);
    if (id >= machine_.register_count) return kNoRegister;
    return is_64_bit_ ? kAmd64Numbers[id] : id;
  }
  bool IsWord(const Operand& operand) const { return operand.size == 8 * machine_.word_size; }
  uint8_t RegisterPart(const Operand& operand) const {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? NumberOf(operand.reg.value) : kNoRegister;
  }
  uint8_t WholeRegister(const Operand& operand) const {
    return IsWord(operand) ? RegisterPart(operand) : kNoRegister;
  }
  // The register of an address that is a register plus a constant.
  uint8_t BaseOf(const Operand& operand) const {
    const bool is_simple =
        operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE &&
        raw_.address_width == 8 * machine_.word_size && operand.mem.segment != ZYDIS_REGISTER_FS &&
        operand.mem.segment != ZYDIS_REGISTER_GS;
    return is_simple ? NumberOf(operand.mem.base) : kNoRegister;
  }
  static bool IsSmallConstant(const Operand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.value.s > INT32_MIN &&
           operand.imm.value.s <= INT32_MAX;
  }

  bool Add(Effect::Kind kind, uint8_t reg, uint8_t base, int64_t offset = 0) {
    out_.Add({.kind = kind, .reg = reg, .base = base, .offset = static_cast<int32_t>(offset)});
    return true;
  }
  bool Push(uint8_t reg) {
    Add(Effect::Kind::kStore, reg, machine_.sp, -machine_.word_size);
    return Add(Effect::Kind::kSet, machine_.sp, machine_.sp, -machine_.word_size);
  }
  bool Pop(uint8_t reg) {
    if (reg != kNoRegister) Add(Effect::Kind::kLoad, reg, machine_.sp);
    return reg == machine_.sp ||
           Add(Effect::Kind::kSet, machine_.sp, machine_.sp, machine_.word_size);
  }

  // A large frame is probed by a loop that ends in `cmp %reg, %rsp; jne`, with the two equal.
  void DescribeEndOfProbing(const Code& code, uint64_t address) {
    const std::string_view compare = AsText(code.Before(address, 3));
    if (is_64_bit_ && compare == "\x4c\x39\xdc") Add(Effect::Kind::kSet, machine_.sp, 11);
    if (!is_64_bit_ && compare.ends_with("\x39\xc4")) Add(Effect::Kind::kSet, machine_.sp, 0);
  }

  // A jump through the GOT is relative to the program counter, absolute, or on i386 from %ebx.
  bool IsGotSlot(const Operand& operand) const {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.index == ZYDIS_REGISTER_NONE &&
           (operand.mem.base == ZYDIS_REGISTER_RIP || operand.mem.base == ZYDIS_REGISTER_NONE ||
            (operand.mem.base == ZYDIS_REGISTER_EBX && raw_.raw.disp.size == 32));
  }

  bool DescribeFlow(const Code& code, uint64_t address) {
    const Operand& first = operands_[0];
    const bool has_constant =
        raw_.operand_count_visible > 0 && first.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    const uint64_t next = address + raw_.length;
    if (has_constant) out_.target = (next + first.imm.value.s) & machine_.word_mask();
    switch (raw_.mnemonic) {
      case ZYDIS_MNEMONIC_CALL:
        // `call 1f; 1: pop` takes the program counter.
        if (const Bytes pop = code.At(next);
            has_constant && out_.target == next && !pop.empty() && (pop[0] & 0xf8) == 0x58) {
          return Push(kNoRegister);
        }
        out_.flow = has_constant ? Flow::kCall : Flow::kIndirectCall;
        // On i386, each thread has the address of __kernel_vsyscall there.
        out_.is_into_kernel = !is_64_bit_ && first.type == ZYDIS_OPERAND_TYPE_MEMORY &&
                              first.mem.segment == ZYDIS_REGISTER_GS &&
                              first.mem.disp.value == 0x10;
        return true;
      case ZYDIS_MNEMONIC_JMP:
        out_.flow = has_constant       ? Flow::kJump
                    : IsGotSlot(first) ? Flow::kTailJump
                                       : Flow::kIndirectJump;
        return true;
      case ZYDIS_MNEMONIC_RET:
        out_.flow = raw_.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ? Flow::kStop : Flow::kReturn;
        if (has_constant) out_.popped_bytes = first.imm.value.u;
        return true;
      case ZYDIS_MNEMONIC_NOP:
        out_.flow = Flow::kPadding;
        return true;
      case ZYDIS_MNEMONIC_SYSCALL:
      case ZYDIS_MNEMONIC_INT:
        out_.flow = Flow::kSystemCall;
        return true;
      case ZYDIS_MNEMONIC_INT3:
      case ZYDIS_MNEMONIC_HLT:
      case ZYDIS_MNEMONIC_UD0:
      case ZYDIS_MNEMONIC_UD1:
      case ZYDIS_MNEMONIC_UD2:
        out_.flow = Flow::kStop;
        return true;
      case ZYDIS_MNEMONIC_JNZ:
        if (out_.target < address) DescribeEndOfProbing(code, address);
        [[fallthrough]];
      default:
        if (raw_.meta.category != ZYDIS_CATEGORY_COND_BR || !has_constant) return false;
        out_.flow = Flow::kBranch;
        return true;
    }
  }

  bool DescribeMove(const Operand& to, const Operand& from) {
    // Compilers do not use a constant in part of a register as an address or a size, and assembly
    // puts the number of a system call there.
    if (RegisterPart(to) != kNoRegister && IsSmallConstant(from)) {
      return Add(Effect::Kind::kSet, RegisterPart(to), kNoRegister, from.imm.value.s);
    }
    if (IsWord(to) && BaseOf(to) != kNoRegister) {
      return Add(Effect::Kind::kStore, WholeRegister(from), BaseOf(to), to.mem.disp.value);
    }
    const uint8_t reg = WholeRegister(to);
    if (reg == kNoRegister) return false;
    if (WholeRegister(from) != kNoRegister) {
      return Add(Effect::Kind::kSet, reg, WholeRegister(from));
    }
    return BaseOf(from) != kNoRegister &&
           Add(Effect::Kind::kLoad, reg, BaseOf(from), from.mem.disp.value);
  }

  bool DescribeEffects() {
    const Operand& first = operands_[0];
    const Operand& second = operands_[1];
    const bool is_sum = raw_.mnemonic == ZYDIS_MNEMONIC_ADD;
    switch (raw_.mnemonic) {
      case ZYDIS_MNEMONIC_PUSH:
        return raw_.operand_width == 8 * machine_.word_size && Push(WholeRegister(first));
      case ZYDIS_MNEMONIC_POP:
        return raw_.operand_width == 8 * machine_.word_size && Pop(WholeRegister(first));
      case ZYDIS_MNEMONIC_PUSHFD:
      case ZYDIS_MNEMONIC_PUSHFQ:
        return Push(kNoRegister);
      case ZYDIS_MNEMONIC_POPFD:
      case ZYDIS_MNEMONIC_POPFQ:
        return Pop(kNoRegister);
      case ZYDIS_MNEMONIC_LEAVE:
        return Add(Effect::Kind::kSet, machine_.sp, machine_.fp) && Pop(machine_.fp);
      case ZYDIS_MNEMONIC_MOV:
        return DescribeMove(first, second);
      case ZYDIS_MNEMONIC_LEA:
        if (WholeRegister(first) == kNoRegister || BaseOf(second) == kNoRegister) return false;
        // i386 code is padded with `lea 0(%esi), %esi`.
        if (WholeRegister(first) == BaseOf(second) && second.mem.disp.value == 0) {
          out_.flow = Flow::kPadding;
        }
        return Add(Effect::Kind::kSet, WholeRegister(first), BaseOf(second), second.mem.disp.value);
      case ZYDIS_MNEMONIC_ADD:
      case ZYDIS_MNEMONIC_SUB:
        if (const uint8_t reg = WholeRegister(first); reg != kNoRegister) {
          if (IsSmallConstant(second)) {
            return Add(Effect::Kind::kSet, reg, reg, (is_sum ? 1 : -1) * second.imm.value.s);
          }
          return WholeRegister(second) != kNoRegister &&
                 Add(is_sum ? Effect::Kind::kAdd : Effect::Kind::kSubtract, reg,
                     WholeRegister(second));
        }
        return false;
      default:
        return false;
    }
  }

  void DescribeClobbers() {
    for (const Operand& operand : std::span(operands_).first(raw_.operand_count)) {
      if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
      if (const uint8_t reg = RegisterPart(operand); reg != kNoRegister) {
        out_.clobbered |= 1U << reg;
      }
    }
  }

  void DescribeAddressing() {
    for (const Operand& operand : std::span(operands_).first(raw_.operand_count_visible)) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type != ZYDIS_MEMOP_TYPE_MEM) {
        continue;
      }
      for (const uint8_t reg : {NumberOf(operand.mem.base), NumberOf(operand.mem.index)}) {
        if (reg != kNoRegister) out_.addressing |= 1U << reg;
      }
    }
  }

  const Machine& machine_;
  const bool is_64_bit_;
  const ZydisMachineMode mode_;
  ZydisDecoder zydis_{};
  // Of the instruction that is being decoded.
  ZydisDecodedInstruction raw_{};
  std::array<Operand, ZYDIS_MAX_OPERAND_COUNT> operands_{};
  Instruction out_;
};

}  // namespace

std::unique_ptr<Decoder> NewDecoder(const Machine& machine) {
  return std::make_unique<ZydisBackedDecoder>(machine);
}

}  // namespace unwindfs::arch::x86
