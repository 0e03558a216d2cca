// aarch64.
#include "convert/arch/arm64.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "convert/arch/machine.h"

namespace unwindfs::arch {

extern const Machine kArm64;

namespace arm64 {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint8_t kVg = 46;             // The size of an SVE vector, in 8-byte granules.
constexpr int kLongestFrameSetup = 24;  // Instructions.

// Before version 15, clang's CFI is right only at calls: it describes a prologue after its last
// instruction, and an epilogue not at all. Other CFI has moved on from the entry's rule as soon as
// the stack pointer has, and is back at it by a function's last instruction.
bool CfiMayLag(const Code& code, ElfAddr address,
               const std::function<bool(ElfAddr)>& states_no_frame) {
  if (Raw(address) % 4 != 0) return false;  // Only an exact address is a multiple of 4.
  // The first instruction in that direction that may branch, and whether one before it moves sp.
  const auto scan = [&](uint64_t at, int64_t step) {
    bool moves_sp = false;
    for (int count = 0; count < kLongestFrameSetup && !Word(code, at).may_branch(); ++count) {
      moves_sp |= Word(code, at).moves_sp();
      at += step;
    }
    return std::pair(at, moves_sp);
  };
  const bool has_moved = scan(Raw(address) - 4, -4).second;
  const auto [end, will_move] = scan(Raw(address), 4);
  if (Word(code, end).is_return() || (Word(code, end).is_jump() && (has_moved || will_move))) {
    return !states_no_frame(ElfAddr{end});
  }
  return has_moved && states_no_frame(address);
}

// The trampoline that a signal handler returns to. The stack holds a siginfo_t and a ucontext_t.
std::optional<Rule> SignalReturnRule(const Code& code, ElfAddr address) {
  // mov x8, #SYS_rt_sigreturn; svc #0
  if (!code.IsInPair(Raw(address), "\x68\x11\x80\xd2\x01\0\0\xd4"sv, 4)) return std::nullopt;
  std::array<uint8_t, Machine::kPcSlot + 1> slots{};  // x0 to x30, sp and pc.
  std::iota(slots.begin(), slots.end(), 0);
  return kArm64.SignalContextRule(128 + 176 + 8, slots);
}

// Where a coroutine returns to. No call comes before: its address is planted in the link register.
bool IsCoroutineRoot(const Code& code, uint64_t return_address) {
  const auto at = [&](int index) { return Word(code, return_address + 4 * int64_t{index}); };
  if (return_address % 4 != 0) return false;
  // glibc's __startcontext: nop | mov x0, x19; cbnz x0, setcontext; b exit
  const bool is_start_context = at(-1).is(0xd503201f) && at(0).is(0xaa1303e0) &&
                                at(1).is(0xb5000000, 0xff00001f) &&
                                at(2).is(0x14000000, 0xfc000000);
  // Boost.Context's make_fcontext: adr x1, finish; str x1, [x0, #N]; ret | finish: mov x0, #0; bl
  // _exit
  const bool is_fcontext_finish = at(-3).is(0x10000061) && at(-2).is(0xf9000001, 0xffc003ff) &&
                                  at(-1).is_return() && at(0).is(0xd2800000) && at(1).is_call();
  return is_start_context || is_fcontext_finish;
}

// The CFI of glibc's clone and clone3 gives the child its parent's caller, until it has branched:
//   -8 mov x8, #SYS_clone | -4 svc #0 | 0 cmp x0, #0 | 4 b.eq child ... child: mov x29, #0
bool IsAfterClone(const Code& code, uint64_t address) {
  return std::ranges::any_of(std::array{address, address - 4}, [&code](uint64_t compare) {
    const Word number(code, compare - 8);
    const Word branch(code, compare + 4);
    return (number.is(0xd2801b88) || number.is(0xd2803668)) &&
           Word(code, compare - 4).is(0xd4000001) && Word(code, compare).is(0xf100001f) &&
           branch.is(0x54000000, 0xff00001f) &&
           Word(code, compare + 4 + branch.SignedField(5, 19) * 4).is(0xd280001d);
  });
}

std::optional<Rule> RuleWithoutCfi(const Code& code, ElfAddr address) {
  if (IsCoroutineRoot(code, Raw(address) + 1)) return Rule{.kind = RuleKind::kRoot};
  return SignalReturnRule(code, address);
}

void CorrectCfi(const Code& code, ElfAddr address, bool is_vdso, Rule& rule) {
  // Where the vdso has CFI for its signal trampoline, that skips the interrupted frame.
  if (auto signal_return = is_vdso ? SignalReturnRule(code, address) : std::nullopt) {
    rule = std::move(*signal_return);
  } else if (IsCoroutineRoot(code, Raw(address) + 1)) {
    rule = {.kind = RuleKind::kRoot};
  } else if (rule == kArm64.EntryRule() && IsAfterClone(code, Raw(address))) {
    rule = kArm64.CloneRule(rule);
  }
}

// Pointer authentication signs a return address in the bits that no address uses. How many those
// are depends on the kernel, which puts the stack and the vdso near the top of the rest.
uint64_t ReturnAddressMask(uint64_t highest_code, uint64_t sp) {
  constexpr uint64_t kSmallestSpace = uint64_t{1} << 36;
  constexpr uint64_t kWithoutTag = (uint64_t{1} << 55) - 1;
  const uint64_t top = std::max({highest_code, sp & kWithoutTag, kSmallestSpace - 1});
  return UINT64_MAX >> std::countl_zero(top);
}

bool FollowsCall(const Code& code, ElfAddr return_address) {
  return Raw(return_address) % 4 == 0 && Word(code, Raw(return_address) - 4).is_call();
}

// A table holds distances from a label among the cases: adr xB, label ... add xN, xB, ...; br xN
std::vector<uint64_t> SomeCasesOf(const Machine& /*machine*/, const Code& code, uint64_t jump) {
  const Word sum(code, jump - 4);
  if (!sum.is(0x8b000000 | Word(code, jump).Field(5, 5), 0xff00001f)) return {};
  for (uint64_t back = 8; back <= 20; back += 4) {
    const Word label(code, jump - back);
    if (!label.is(0x10000000 | sum.Field(5, 5), 0xff00001f)) continue;
    return {jump - back + int64_t{label.SignedField(5, 19)} * 4};
  }
  return {};
}

// [bti c] adrp x16, page; ldr x17, [x16, offset]
std::optional<uint64_t> PltSlot(Bytes stub, uint64_t stub_address, uint64_t /*got_address*/) {
  for (size_t at = 0; at <= 4 && at + 8 <= stub.size(); at += 4) {
    const auto adrp = Load<uint32_t>(&stub[at]);
    const auto ldr = Load<uint32_t>(&stub[at + 4]);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t pages = ((adrp >> 3) & 0x1ffffc) | ((adrp >> 29) & 3);
    const int64_t distance = int64_t{static_cast<int32_t>(pages << 11)} * 2;
    return ((stub_address + at) & ~uint64_t{0xfff}) + distance + ((ldr >> 10) & 0xfff) * 8;
  }
  return std::nullopt;
}

}  // namespace
}  // namespace arm64

constinit const Machine kArm64{
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .unames = {"aarch64", "arm64"},
    .family = "arm",
    .word_size = 8,
    .register_count = 32,
    .sp = arm64::kSp,
    .fp = arm64::kFp,
    .return_column = arm64::kLr,
    .perf_pc = 32,
    .perf_registers = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                       16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
    .constant_register = ConstantRegister{.number = arm64::kVg, .perf_number = 46},
    .frame_record_ends_frame = false,
    .return_address_mask = arm64::ReturnAddressMask,
    .follows_call = arm64::FollowsCall,
    .new_decoder = arm64::NewDecoder,
    .some_cases_of = arm64::SomeCasesOf,
    .instruction_alignment = 4,
    .direct_call_size = 4,
    .preserved_registers = 0xbff80000,  // x19 to x29, and sp.
    .system_calls = {.opcode = {"\x01\0\0\xd4", 4}, .number = 8, .result = 0, .clones = {220, 435}},
    .plt = {.slot_of = arm64::PltSlot, .irelative_relocation = R_AARCH64_IRELATIVE},
    .known_code = {.rule_without_cfi = arm64::RuleWithoutCfi,
                   .correct_cfi = arm64::CorrectCfi,
                   .cfi_may_lag = arm64::CfiMayLag},
};

}  // namespace unwindfs::arch
