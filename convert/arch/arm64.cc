// aarch64.
#include <dwarf.h>
#include <elf.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "convert/arch/machine.h"

namespace unwindfs::arch {

extern const Machine kArm64;

namespace arm64 {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint8_t kFp = 29;
constexpr uint8_t kLr = 30;
constexpr uint8_t kSp = 31;
constexpr uint8_t kVg = 46;             // The size of an SVE vector, in 8-byte granules.
constexpr int kLongestFrameSetup = 24;  // Instructions.

class Instruction {
 public:
  // Outside the code, this is a branch, which ends any search.
  Instruction(const Code& code, uint64_t address) {
    const Bytes bytes = code.At(address);
    bits_ = bytes.size() >= 4 ? Load<uint32_t>(bytes.data()) : 0x14000000;
  }

  bool is(uint32_t bits, uint32_t mask = UINT32_MAX) const { return (bits_ & mask) == bits; }
  // Also true of system instructions, and of the zeros that pad a function.
  bool may_branch() const { return (bits_ & 0x1c000000) == 0x14000000 || bits_ >> 16 == 0; }
  // bl, or blr with or without authentication.
  bool is_call() const {
    return (bits_ & 0xfc000000) == 0x94000000 || (bits_ & 0xfefff000) == 0xd63f0000;
  }
  bool is_return() const { return bits_ == 0xd65f03c0 || (bits_ & ~0x400U) == 0xd65f0bff; }
  bool is_authentication() const { return (bits_ & ~0x40U) == 0xd50323bf; }
  bool sets_frame_pointer() const { return (bits_ & 0xff8003ff) == 0x910003fd; }  // add x29, sp, #N

  // ldp or ldr of 64-bit registers, from the stack pointer.
  bool loads_pair() const { return (bits_ & 0xfe4003e0) == 0xa84003e0; }
  bool pops_one() const { return (bits_ & 0xffe00fe0) == 0xf84007e0; }
  bool loads_vector_pair() const { return (bits_ & 0xfe4003e0) == 0x6c4003e0; }
  bool adjusts_sp() const { return (bits_ & 0xbf8003ff) == 0x910003ff; }  // add or sub sp, sp, #N
  bool loads_sve_register() const { return is(0x85800000, 0xffc0a000); }
  // addvl sp, sp, #N: by how many SVE vectors it moves the stack pointer.
  int64_t sp_change_in_vectors() const {
    return is(0x043f501f, 0xfffff81f) ? SignedField(5, 6) : 0;
  }
  int64_t branch_distance() const { return SignedField(5, 19) * 4; }  // For b.cond.
  uint8_t first_register() const { return Field(0, 5); }
  uint8_t second_register() const { return Field(10, 5); }
  // From the stack pointer as it was, for the pair.
  int64_t load_offset() const { return Field(23, 2) == 1 ? 0 : SignedField(15, 7) * 8; }

  int64_t sp_change() const {
    if (adjusts_sp()) {
      const int64_t size = int64_t{Field(10, 12)} << (12 * Field(22, 1));
      return Field(30, 1) != 0 ? -size : size;
    }
    if (Field(5, 5) != kSp) return 0;
    const uint32_t pair = bits_ & 0xfe800000;  // The forms that write the address back.
    if (pair == 0xa8800000 || pair == 0x6c800000) return SignedField(15, 7) * 8;
    const uint32_t single = bits_ & 0xffa00400;
    return single == 0xf8000400 || single == 0xfc000400 ? SignedField(12, 9) : 0;
  }

 private:
  uint32_t Field(int low, int size) const { return bits_ >> low & ((1U << size) - 1); }
  int64_t SignedField(int low, int size) const {
    return int64_t{Field(low, size)} - (int64_t{Field(low + size - 1, 1)} << size);
  }

  uint32_t bits_;
};

// An offset from the stack pointer.
struct StackOffset {
  int64_t bytes = 0;
  int64_t vectors = 0;

  // sp + bytes + more + 8 * vectors * VG
  Expression Plus(int64_t more) const {
    Expression sum = {{DW_OP_bregx, kSp, static_cast<uint64_t>(bytes + more)}};
    if (vectors == 0) return sum;
    sum.insert(sum.end(), {{DW_OP_bregx, kVg},
                           {DW_OP_constu, static_cast<uint64_t>(8 * vectors)},
                           {DW_OP_mul},
                           {DW_OP_plus}});
    return sum;
  }
};

void LoadFromStack(Rule& rule, uint8_t number, const Expression& slot) {
  if (number == kSp) return;  // Here it names the zero register.
  if (number == kLr) {
    rule.recoveries.front() = {.target = Recovery::kReturnAddress, .expression = slot};
  } else {
    rule.recoveries.push_back({.target = number, .expression = slot});
  }
}

// If nothing but restoring registers is left to do before a return.
std::optional<Rule> EpilogueRule(const Code& code, ElfAddr address) {
  Rule rule = kArm64.EntryRule();
  StackOffset popped;
  for (int count = 0; count < kLongestFrameSetup; ++count) {
    const Instruction next(code, Raw(address) + 4 * count);
    if (next.is_return()) {
      rule.cfa = popped.Plus(0);
      return rule;
    }
    if (next.pops_one()) {
      LoadFromStack(rule, next.first_register(), popped.Plus(0));
    } else if (next.loads_pair()) {
      LoadFromStack(rule, next.first_register(), popped.Plus(next.load_offset()));
      LoadFromStack(rule, next.second_register(), popped.Plus(next.load_offset() + 8));
    } else if (!next.loads_vector_pair() && !next.adjusts_sp() && !next.is_authentication() &&
               !next.loads_sve_register() && next.sp_change_in_vectors() == 0) {
      break;
    }
    popped.bytes += next.sp_change();
    popped.vectors += next.sp_change_in_vectors();
  }
  return std::nullopt;
}

// If the CFI says that there is no frame yet, and the instructions before have begun one.
std::optional<Rule> PrologueRule(const Code& code, ElfAddr address, const Rule& stated) {
  Rule rule = kArm64.EntryRule();
  if (stated != rule) return std::nullopt;
  StackOffset pushed;
  for (int count = 1; count <= kLongestFrameSetup; ++count) {
    const Instruction earlier(code, Raw(address) - 4 * count);
    if (earlier.may_branch()) break;
    // An epilogue, which the CFI does describe.
    if (earlier.sp_change() > 0 || earlier.sp_change_in_vectors() > 0) return std::nullopt;
    pushed.bytes -= earlier.sp_change();
    pushed.vectors -= earlier.sp_change_in_vectors();
    if (earlier.sets_frame_pointer()) {
      rule.recoveries.push_back({.target = kFp, .expression = {{DW_OP_bregx, kFp}}});
    }
  }
  rule.cfa = pushed.Plus(0);
  return pushed.bytes > 0 || pushed.vectors > 0 ? std::optional(rule) : std::nullopt;
}

// Before version 15, clang's CFI is right only at calls: it describes a prologue after its last
// instruction, and an epilogue not at all. A sample in either would get a wrong caller, so the
// instructions around it are read instead. Only straight-line code is followed, which makes the
// result hold for any compiler.
std::optional<Rule> RuleBetweenCalls(const Code& code, ElfAddr address, const Rule& stated) {
  if (Raw(address) % 4 != 0) return std::nullopt;  // Only an exact address is a multiple of 4.
  if (auto rule = EpilogueRule(code, address)) return rule;
  return PrologueRule(code, address, stated);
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
  const auto at = [&](int index) { return Instruction(code, return_address + 4 * int64_t{index}); };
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
    const Instruction number(code, compare - 8);
    const Instruction branch(code, compare + 4);
    return (number.is(0xd2801b88) || number.is(0xd2803668)) &&
           Instruction(code, compare - 4).is(0xd4000001) &&
           Instruction(code, compare).is(0xf100001f) && branch.is(0x54000000, 0xff00001f) &&
           Instruction(code, compare + 4 + branch.branch_distance()).is(0xd280001d);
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
    rule = kArm64.CloneRule(rule, 0);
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
  return Raw(return_address) % 4 == 0 && Instruction(code, Raw(return_address) - 4).is_call();
}

// Only the header of .plt pushes anything.
bool PltHasNoFrame(const Code& /*code*/, std::string_view section, ElfAddr section_start,
                   ElfAddr address) {
  return section != ".plt" || Raw(address) - Raw(section_start) >= 32;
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
    .plt = {.has_no_frame = arm64::PltHasNoFrame,
            .slot_of = arm64::PltSlot,
            .irelative_relocation = R_AARCH64_IRELATIVE},
    .known_code = {.rule_without_cfi = arm64::RuleWithoutCfi,
                   .correct_cfi = arm64::CorrectCfi,
                   .rule_between_calls = arm64::RuleBetweenCalls},
};

}  // namespace unwindfs::arch
