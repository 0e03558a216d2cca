// 32-bit x86.
#include <elf.h>

#include "convert/arch/machine.h"
#include "convert/arch/x86.h"

namespace unwindfs::arch {

extern const Machine kI386;

namespace ia32 {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint8_t kEax = 0;
constexpr uint8_t kEcx = 1;
constexpr uint8_t kEdx = 2;
constexpr uint8_t kEsp = 4;
constexpr uint8_t kEbp = 5;

std::optional<uint64_t> PltSlot(Bytes stub, uint64_t /*stub_address*/, uint64_t got_address) {
  const std::optional<x86::PltJump> jump = x86::DecodePltJump(stub);
  if (jump && jump->mod_rm == 0x25) return static_cast<uint32_t>(jump->operand);
  if (jump && jump->mod_rm == 0xa3) return got_address + jump->operand;  // Relative to %ebx.
  return std::nullopt;
}

std::optional<Rule> RuleWithoutCfi(const Code& code, ElfAddr address) {
  // Where makecontext has a coroutine return to: lea (%esp,%ebx,4), %esp; cmpl $0, (%esp); je
  if (code.Has(Raw(address) + 1, "\x8d\x24\x9c\x83\x3c\x24\0\x74"sv))
    return Rule{.kind = RuleKind::kRoot};
  return std::nullopt;
}

// __kernel_vsyscall pushes ecx, edx and ebp, and the kernel preserves the first two.
const Rule* SystemCallRule(FrameReader& frame) {
  static const Rule kRule = [] {
    Rule rule = kI386.EntryRule();
    rule.cfa_offset = 16;
    rule.saved_mask = 1U << kEbp;
    rule.saved_offsets[kEbp] = -16;
    return rule;
  }();
  const bool has_pushed = frame.pc_is_exact() && frame.StackWord(8) &&
                          frame.StackWord(8) == frame.Register(kEcx) &&
                          frame.StackWord(4) == frame.Register(kEdx);
  return has_pushed ? &kRule : nullptr;
}

// An rt_sigframe points at its own siginfo_t and ucontext_t. Both kinds of frame have a sigcontext,
// with the selectors of 32-bit user code.
const Rule* SignalReturnRule(FrameReader& frame) {
  constexpr uint8_t kSkip = Machine::kUnusedSlot;
  constexpr uint8_t kSlots[] = {kSkip, kSkip, kSkip, kSkip,           7, 6, 5, 4, 3, 2, 1,
                                0,     kSkip, kSkip, Machine::kPcSlot};
  static const Rule kPlainSignal = kI386.SignalContextRule(4, kSlots);
  static const Rule kRtSignal = kI386.SignalContextRule(160, kSlots);
  const bool is_rt =
      frame.StackWord(4) == frame.sp() + 12 && frame.StackWord(8) == frame.sp() + 140;
  const uint64_t context = is_rt ? 160 : 4;
  const uint64_t cs = frame.StackWord(context + 60).value_or(0) & 0xffff;
  const uint64_t ss = frame.StackWord(context + 72).value_or(0) & 0xffff;
  const bool has_context = ((cs == 0x23 && ss == 0x2b) || (cs == 0x73 && ss == 0x7b)) &&
                           frame.StackWord(context + 28) == frame.StackWord(context + 68);
  if (!has_context) return nullptr;
  return is_rt ? &kRtSignal : &kPlainSignal;
}

constexpr JitPrologue kJitPrologues[] = {{1, 1, true}};  // After `push %ebp`.

const Rule* CompatVdsoRule(FrameReader& frame) {
  const Rule* rule = SystemCallRule(frame);
  return rule != nullptr ? rule : SignalReturnRule(frame);
}

}  // namespace
}  // namespace ia32

constinit const Machine kI386{
    .name = "i386",
    .elf_machine = EM_386,
    .unames = {"i*86"},
    .family = "x86",
    .word_size = 4,
    .register_count = 8,
    .sp = ia32::kEsp,
    .fp = ia32::kEbp,
    .return_column = 8,
    .perf_pc = 8,
    .perf_registers = {0, 2, 3, 1, 7, 6, 4, 5},
    .frame_record_ends_frame = true,
    .follows_call = x86::FollowsCall,
    .new_decoder = x86::NewDecoder,
    .some_cases_of = x86::SomeCasesOf,
    .far_jumps_into = x86::FarJumpsInto,
    .instruction_alignment = 1,
    .direct_call_size = 5,
    .popped_for_struct = 4,
    .preserved_registers = 0xf8,  // ebx, esp, ebp, esi and edi.
    .system_calls = {.opcode = "\xcd\x80",
                     .number = ia32::kEax,
                     .result = ia32::kEax,
                     .clones = {120, 435}},
    .plt = {.slot_of = ia32::PltSlot, .irelative_relocation = R_386_IRELATIVE},
    .known_code = {.rule_without_cfi = ia32::RuleWithoutCfi,
                   .compat_vdso_rule = ia32::CompatVdsoRule,
                   .jit_prologues = ia32::kJitPrologues},
};

}  // namespace unwindfs::arch
