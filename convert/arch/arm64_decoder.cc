// Decodes aarch64 with Capstone.
#include <capstone.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "convert/arch/arm64.h"
#include "convert/base/log.h"

namespace unwindfs::arch::arm64 {
namespace {

// Its tables take over a millisecond to relocate, so it is loaded when an aarch64 instruction is
// first decoded, and never unloaded.
class Capstone {
  const std::string name_ = fmt::format("libcapstone.so.{}", CS_API_MAJOR);
  void* handle_ = dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL);

  template <typename Function>
  Function* Find(const char* name) const {
    return handle_ != nullptr ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
  }

  Capstone() {
    if (handle_ != nullptr) return;
    Log(LogLevel::kWarning, "cannot read aarch64 code without {}: install libcapstone{}", name_,
        CS_API_MAJOR);
  }

 public:
  static const Capstone& Get() {
    static const Capstone library;
    return library;
  }

  decltype(&cs_open) open = Find<decltype(cs_open)>("cs_open");
  decltype(&cs_option) option = Find<decltype(cs_option)>("cs_option");
  decltype(&cs_malloc) allocate = Find<decltype(cs_malloc)>("cs_malloc");
  decltype(&cs_disasm_iter) decode = Find<decltype(cs_disasm_iter)>("cs_disasm_iter");
  decltype(&cs_free) release = Find<decltype(cs_free)>("cs_free");
  decltype(&cs_close) close = Find<decltype(cs_close)>("cs_close");
};

uint8_t WholeRegister(unsigned reg) {
  if (reg >= ARM64_REG_X0 && reg <= ARM64_REG_X28) return reg - ARM64_REG_X0;
  if (reg == ARM64_REG_X29) return kFp;
  if (reg == ARM64_REG_X30) return kLr;
  return reg == ARM64_REG_SP ? kSp : kNoRegister;
}

uint8_t WholeRegister(const cs_arm64_op& operand) {
  return operand.type == ARM64_OP_REG ? WholeRegister(operand.reg) : kNoRegister;
}

uint8_t RegisterPart(const cs_arm64_op& operand) {
  const bool is_half =
      operand.type == ARM64_OP_REG && operand.reg >= ARM64_REG_W0 && operand.reg <= ARM64_REG_W30;
  return is_half ? operand.reg - ARM64_REG_W0 : WholeRegister(operand);
}

void Clobber(const cs_arm64_op& operand, Instruction& out) {
  if (const uint8_t reg = RegisterPart(operand); reg != kNoRegister) out.clobbered |= 1U << reg;
}

std::optional<int32_t> ConstantOf(const cs_arm64_op& operand) {
  if (operand.type != ARM64_OP_IMM || operand.shift.value > 16) return std::nullopt;
  const uint64_t value = static_cast<uint64_t>(operand.imm) << operand.shift.value;
  return value <= INT32_MAX ? std::optional<int32_t>(value) : std::nullopt;
}

bool DescribeFlow(const cs_insn& raw, std::span<const cs_arm64_op> operands, Instruction& out) {
  const arm64_cc condition = raw.detail->arm64.cc;
  switch (raw.id) {
    case ARM64_INS_B:
      out.flow =
          condition == ARM64_CC_INVALID || condition == ARM64_CC_AL ? Flow::kJump : Flow::kBranch;
      break;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
      out.flow = Flow::kBranch;
      break;
    case ARM64_INS_BL:
      out.flow = Flow::kCall;
      break;
    case ARM64_INS_RET:  // Through a register other than the link register.
      out.flow = Flow::kReturn;
      if (!operands.empty()) out.Add({.reg = kLr, .base = WholeRegister(operands[0])});
      return true;
    case ARM64_INS_SVC:
      out.flow = Flow::kSystemCall;
      return true;
    case ARM64_INS_NOP:
      out.flow = Flow::kPadding;
      return true;
    case ARM64_INS_BRK:
    case ARM64_INS_HLT:
      out.flow = Flow::kStop;
      return true;
    default:
      return false;
  }
  if (!operands.empty()) out.target = operands.back().imm;
  return true;
}

// The operands are the registers, the address, and what is added to its base afterwards, if any.
void DescribeAccess(const cs_insn& raw, std::span<const cs_arm64_op> operands, size_t count,
                    Instruction& out) {
  const arm64_op_mem& address = operands[count].mem;
  const uint8_t base = WholeRegister(address.base);
  const bool is_store = std::string_view(raw.mnemonic).starts_with("st");
  const bool moves_words = raw.id == ARM64_INS_LDR || raw.id == ARM64_INS_LDUR ||
                           raw.id == ARM64_INS_LDP || raw.id == ARM64_INS_STR ||
                           raw.id == ARM64_INS_STUR || raw.id == ARM64_INS_STP;
  for (size_t index = 0; index < count; ++index) {
    const uint8_t reg = WholeRegister(operands[index]);
    if (moves_words && reg != kNoRegister && base != kNoRegister && (is_store || reg != base) &&
        address.index == ARM64_REG_INVALID) {
      out.Add({.kind = is_store ? Effect::Kind::kStore : Effect::Kind::kLoad,
               .reg = reg,
               .base = base,
               .offset = static_cast<int32_t>(address.disp + 8 * index)});
    } else if (!is_store) {
      Clobber(operands[index], out);
    }
  }
  if (base == kNoRegister) return;
  out.addressing = 1U << base;
  if (count + 1 == operands.size()) {
    if (raw.detail->arm64.writeback) out.Add({.reg = base, .base = base, .offset = address.disp});
  } else if (operands.back().type == ARM64_OP_IMM) {
    out.Add({.reg = base, .base = base, .offset = static_cast<int32_t>(operands.back().imm)});
  } else {
    out.clobbered |= 1U << base;
  }
}

bool DescribeArithmetic(const cs_insn& raw, std::span<const cs_arm64_op> operands,
                        Instruction& out) {
  if (operands.size() < 2) return false;
  const uint8_t reg = WholeRegister(operands[0]);
  const uint8_t base = WholeRegister(operands[1]);
  const std::optional<int32_t> constant = ConstantOf(operands.back());
  if (raw.id == ARM64_INS_MOV || raw.id == ARM64_INS_MOVZ) {
    if (constant && RegisterPart(operands[0]) != kNoRegister) {
      out.Add({.reg = RegisterPart(operands[0]), .offset = *constant});
    } else if (reg != kNoRegister && base != kNoRegister) {
      out.Add({.reg = reg, .base = base});
    }
  } else if ((raw.id == ARM64_INS_ADD || raw.id == ARM64_INS_SUB) && operands.size() == 3 &&
             reg != kNoRegister && base != kNoRegister) {
    const bool is_sum = raw.id == ARM64_INS_ADD;
    const uint8_t other = WholeRegister(operands[2]);
    if (constant) {
      out.Add({.reg = reg, .base = base, .offset = is_sum ? *constant : -*constant});
    } else if (other != kNoRegister && other != reg && operands[2].shift.value == 0) {
      out.Add({.reg = reg, .base = base});
      out.Add({.kind = is_sum ? Effect::Kind::kAdd : Effect::Kind::kSubtract,
               .reg = reg,
               .base = other});
    }
  }
  return out.effect_count > 0;
}

void Describe(const cs_insn& raw, Instruction& out) {
  const std::span operands(raw.detail->arm64.operands, raw.detail->arm64.op_count);
  if (DescribeFlow(raw, operands, out) || operands.empty()) return;
  for (size_t index = 0; index < operands.size(); ++index) {
    if (operands[index].type == ARM64_OP_MEM) return DescribeAccess(raw, operands, index, out);
  }
  const bool only_compares = raw.id == ARM64_INS_CMP || raw.id == ARM64_INS_CMN ||
                             raw.id == ARM64_INS_TST || raw.id == ARM64_INS_CCMP ||
                             raw.id == ARM64_INS_CCMN;
  if (!only_compares && !DescribeArithmetic(raw, operands, out)) Clobber(operands[0], out);
}

class CapstoneBackedDecoder final : public Decoder {
 public:
  CapstoneBackedDecoder() {
    if (library_.open == nullptr ||
        library_.open(CS_ARCH_ARM64, CS_MODE_ARM, &handle_) != CS_ERR_OK) {
      return;
    }
    library_.option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    raw_ = library_.allocate(handle_);
  }
  CapstoneBackedDecoder(const CapstoneBackedDecoder&) = delete;
  CapstoneBackedDecoder& operator=(const CapstoneBackedDecoder&) = delete;
  ~CapstoneBackedDecoder() override {
    if (raw_ != nullptr) library_.release(raw_, 1);
    if (handle_ != 0) library_.close(&handle_);
  }

  // Capstone 4 predates pointer authentication and SVE, so their forms are told by their bits. What
  // else it lacks, such as the atomic instructions, moves neither control nor the stack pointer.
  Instruction Decode(const Code& code, uint64_t address) override {
    const Bytes bytes = code.At(address);
    const Word word(code, address);
    if (raw_ == nullptr || bytes.size() < 4 || address % 4 != 0 || word.is(0, 0xffff0000))
      return {};
    Instruction out{.flow = Flow::kNext, .size = 4};
    const uint8_t* next = bytes.data();
    size_t size = 4;
    if (word.is_return()) {
      out.flow = Flow::kReturn;
    } else if (word.is_indirect_call()) {
      out.flow = Flow::kIndirectCall;
    } else if (word.is_indirect_jump()) {
      // Only the linker's stubs use x17, and GCC moves the target of a tail call to x16.
      const bool is_moved = Word(code, address - 4).is(0xaa0003f0, 0xffe0ffff);
      const bool leaves = word.Field(5, 5) == 17 || (word.Field(5, 5) == 16 && is_moved);
      out.flow = leaves ? Flow::kTailJump : Flow::kIndirectJump;
    } else if (word.is_addvl()) {
      out.Add({.reg = static_cast<uint8_t>(word.Field(0, 5)),
               .base = static_cast<uint8_t>(word.Field(16, 5)),
               .vectors = static_cast<int8_t>(word.SignedField(5, 6))});
    } else if (library_.decode(handle_, &next, &size, &address, raw_)) {
      Describe(*raw_, out);
    }
    return out;
  }

 private:
  const Capstone& library_ = Capstone::Get();
  csh handle_ = 0;
  cs_insn* raw_ = nullptr;
};

}  // namespace

std::unique_ptr<Decoder> NewDecoder(const Machine& /*machine*/) {
  return std::make_unique<CapstoneBackedDecoder>();
}

}  // namespace unwindfs::arch::arm64
