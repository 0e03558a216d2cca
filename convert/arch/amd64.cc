// x86-64.
#include <dwarf.h>
#include <elf.h>

#include <algorithm>

#include "convert/arch/machine.h"
#include "convert/arch/x86.h"

namespace unwindfs::arch {

extern const Machine kAmd64;

namespace amd64 {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint8_t kRax = 0;
constexpr uint8_t kRbp = 6;
constexpr uint8_t kRsp = 7;

std::optional<uint64_t> PltSlot(Bytes stub, uint64_t stub_address, uint64_t /*got_address*/) {
  const std::optional<x86::PltJump> jump = x86::DecodePltJump(stub);
  if (!jump || jump->mod_rm != 0x25) return std::nullopt;
  return stub_address + jump->end + jump->operand;
}

// Where makecontext has a coroutine return to: glibc's __start_context, whose CFI starts only
// there.
bool IsStartContext(const Code& code, uint64_t return_address) {
  // mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
  return code.Has(x86::AfterEndBranch(code, return_address),
                  "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff");
}

// Where make_fcontext has a coroutine return to, in Boost.Context and the many copies of it. The
// code just before takes its address, to plant it on the new stack.
bool IsFcontextFinish(const Code& code, uint64_t return_address) {
  constexpr uint64_t kLeaSize = 7;
  constexpr uint64_t kLongestDistance = 128;
  // xor %rdi, %rdi; call _exit; hlt
  const uint64_t at = x86::AfterEndBranch(code, return_address);
  if (!code.Has(at, "\x48\x31\xff\xe8") || !code.Has(at + 8, "\xf4")) return false;
  for (uint32_t distance = 1; distance <= kLongestDistance; ++distance) {
    const Bytes lea = code.Before(return_address - distance, kLeaSize);  // lea finish(%rip), %rcx
    if (AsText(lea).starts_with("\x48\x8d\x0d") && Load<uint32_t>(&lea[3]) == distance) return true;
  }
  return false;
}

// The trampoline that a signal handler returns to. The stack holds a ucontext_t.
std::optional<Rule> SignalReturnRule(const Code& code, uint64_t address) {
  constexpr uint8_t kSlots[] = {
      8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, Machine::kPcSlot};
  // mov $SYS_rt_sigreturn, %rax; syscall
  if (!code.IsInPair(address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, 7)) return std::nullopt;
  return kAmd64.SignalContextRule(40, kSlots);
}

std::optional<Rule> RuleWithoutCfi(const Code& code, ElfAddr address) {
  if (IsStartContext(code, Raw(address) + 1) || IsFcontextFinish(code, Raw(address) + 1)) {
    return Rule{.kind = RuleKind::kRoot};
  }
  return SignalReturnRule(code, Raw(address));
}

// Either form may start with endbr64. Offset 5 is the end of the call.
//   0 sub $8, %rsp | 4 call *%rcx | 6 add $8, %rsp | 10 ret
//   0 push %rbp | 1 mov %rsp, %rbp | 4 call *%rcx | 6 pop %rbp | 7 ret
std::optional<Rule> PythonTrampolineRule(uint64_t size, uint64_t offset) {
  constexpr uint64_t kEndBranchSize = 4;
  if (size == 11 + kEndBranchSize || size == 8 + kEndBranchSize) {
    size -= kEndBranchSize;
    if (offset > 0) offset -= kEndBranchSize;
  }
  if (size != 11 && size != 8) return std::nullopt;
  if (offset == 0 || offset == size - 1) return kAmd64.EntryRule();
  const bool is_in_call = offset >= 4 && offset <= 6;
  if (size == 8 && (is_in_call || offset == 1)) return kAmd64.RuleAfterPushes({{kRbp}});
  if (!is_in_call) return Rule{.kind = RuleKind::kNoUnwindInfo};
  Rule rule = kAmd64.EntryRule();
  rule.cfa_offset += 8;
  return rule;
}

constexpr JitPrologue kJitPrologues[] = {
    // After `push %rbp`, which may follow endbr64 or HotSpot's probe of the stack.
    {1, 1, true},
    {5, 1, true},
    {8, 1, true},
    // A small method of HotSpot's:
    //   0 sub $24, %rsp | 7 mov %rbp, 16(%rsp) | 12 mov %rsp, %rbp | 15 add $16, %rbp
    {7, 3, false},
    {12, 3, true},
    {15, 3, true, true}};

// OpenSSL's AVX2 code for SHA-2 moves the stack pointer in its loop, and its CFI reads the old one
// from the red zone, which a sample lacks. This makes `rule` read the copy that is in the frame.
// The prologue is `and $-ALIGNMENT, %rsp; add $BASE, %rsp; mov %rax, SLOT(%rsp)`, with other
// instructions between. The loop lowers the stack pointer by no more than BASE.
void AvoidRedZone(const Code& code, ElfAddr address, bool /*is_vdso*/, Rule& rule) {
  constexpr uint64_t kLongestFunction = 16 << 10;
  constexpr size_t kLongestPrologue = 64;
  const Operation red_zone{DW_OP_bregx, kRsp, static_cast<uint64_t>(-8)};
  if (rule.cfa.size() != 3 || rule.cfa[0] != red_zone) return;

  std::string_view text = AsText(code.Before(Raw(address), kLongestFunction));
  text = text.substr(std::min(text.rfind("\x48\x81\xe4"), text.size()), kLongestPrologue);
  const auto operand_of = [text](std::string_view opcode, size_t size) -> uint64_t {
    const size_t at = text.find(opcode);
    if (at == std::string_view::npos || at + opcode.size() + size > text.size()) return 0;
    const uint8_t* operand = AsBytes(text).data() + at + opcode.size();
    return size == 1 ? *operand : int64_t{Load<int32_t>(operand)};
  };
  const uint64_t mask = operand_of("\x48\x81\xe4", 4);
  const uint64_t base = operand_of("\x48\x81\xc4", 4);
  const uint64_t slot =
      std::max(operand_of("\x48\x89\x84\x24", 4), operand_of("\x48\x89\x44\x24", 1));
  const bool is_sha512 = -mask == 2048 && base == 1152;
  const bool is_sha256 = -mask == 1024 && base == 448;
  if (slot == 0 || (!is_sha512 && !is_sha256)) return;
  rule.cfa = {{DW_OP_bregx, kRsp}, {DW_OP_constu, mask},
              {DW_OP_and},         {DW_OP_plus_uconst, base + slot},
              rule.cfa[1],         rule.cfa[2]};
}

}  // namespace
}  // namespace amd64

constinit const Machine kAmd64{
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .unames = {"x86*", "amd64"},
    .family = "x86",
    .word_size = 8,
    .register_count = 16,
    .sp = amd64::kRsp,
    .fp = amd64::kRbp,
    .return_column = 16,
    .perf_pc = 8,
    .perf_registers = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23},
    .frame_record_ends_frame = true,
    .follows_call = x86::FollowsCall,
    .new_decoder = x86::NewDecoder,
    .some_cases_of = x86::SomeCasesOf,
    .far_jumps_into = x86::FarJumpsInto,
    .instruction_alignment = 1,
    .direct_call_size = 5,
    .preserved_registers = 0xf0c8,  // rbx, rbp, rsp and r12 to r15.
    .system_calls = {.opcode = "\x0f\x05",
                     .number = amd64::kRax,
                     .result = amd64::kRax,
                     .clones = {56, 435}},
    .plt = {.slot_of = amd64::PltSlot, .irelative_relocation = R_X86_64_IRELATIVE},
    .known_code = {.rule_without_cfi = amd64::RuleWithoutCfi,
                   .correct_cfi = amd64::AvoidRedZone,
                   .python_trampoline_rule = amd64::PythonTrampolineRule,
                   .jit_prologues = amd64::kJitPrologues},
};

}  // namespace unwindfs::arch
