#include "convert/cfi/known_code.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace unwindfs::cfi {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kEndBranch = "\xf3\x0f\x1e";  // And one byte for the word size.

bool HasCodeAt(const binary::ElfFile& file, uint64_t address, std::string_view code) {
  return AsText(file.BytesAt(ElfAddr{address})).starts_with(code);
}

// The length of the x86 `call *operand` that starts `code`, or 0.
size_t IndirectCallLength(Bytes code) {
  if (code.size() < 2 || code[0] != 0xff || (code[1] & 0x38) != 0x10) return 0;
  const unsigned mode = code[1] >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (code[1] & 7) == 4;
  if (has_sib && code.size() < 3) return 0;
  const unsigned base = (has_sib ? code[2] : code[1]) & 7;
  const size_t displacement = mode == 1 ? 1 : (mode == 2 || base == 5) ? 4 : 0;
  return (has_sib ? 3 : 2) + displacement;
}

// The way through a PLT to the dynamic linker moves the stack pointer: in the header, and on x86
// also at the end of each entry. The way to a function that is already bound does not.
bool IsAtPltEntry(const binary::ElfFile& file, const binary::CodeSection& section, uint64_t into) {
  const uint64_t start = Raw(section.address);
  if (file.machine() == EM_AARCH64) return section.name != ".plt" || into >= 32;
  const auto starts_entry = [&](uint64_t at) {
    return HasCodeAt(file, at, "\xff\x25") || HasCodeAt(file, at, "\xff\xa3") ||  // jmp *slot
           HasCodeAt(file, at, "\xf2\xff\x25") ||                                 // bnd jmp *slot
           HasCodeAt(file, at, "\x41\xbb");  // mov $index, %r11d, which is mold's
  };
  // Entries are 8 or 16 bytes long.
  uint64_t first = start + into / 16 * 16;
  if (into % 16 == 8 && HasCodeAt(file, first + 6, "\x66\x90")) first += 8;
  uint64_t at = first;
  if (HasCodeAt(file, at, kEndBranch)) at += 4;
  if (!starts_entry(at)) return false;
  const uint64_t address = start + into;
  return address == first || address == at ||
         (address == at + 6 && HasCodeAt(file, at, "\x41\xbb"));
}

}  // namespace

Rule EntryRule(const arch::Machine& machine) {
  if (!machine.has_link_register()) {
    return {.kind = RuleKind::kOffsets,
            .cfa_register = machine.sp,
            .return_offset = static_cast<int16_t>(-machine.word_size),
            .cfa_offset = machine.word_size};
  }
  return {.kind = RuleKind::kExpressions,
          .cfa = {{DW_OP_bregx, machine.sp}},
          .recoveries = {{.target = Recovery::kReturnAddress,
                          .is_value = true,
                          .expression = {{DW_OP_bregx, machine.return_column}}}}};
}

Rule SignalContextRule(const arch::Machine& machine, uint64_t offset) {
  constexpr uint8_t kPc = Recovery::kReturnAddress;
  constexpr uint8_t kOther = 0xff;
  std::vector<uint8_t> slots;
  if (machine.elf_machine == EM_X86_64) {
    slots = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, kPc};
  } else if (machine.elf_machine == EM_386) {
    slots = {kOther, kOther, kOther, kOther, 7, 6, 5, 4, 3, 2, 1, 0, kOther, kOther, kPc};
  } else {
    slots.push_back(kOther);
    for (uint8_t number = 0; number <= kPc; ++number) slots.push_back(number);
  }
  Rule rule{
      .kind = RuleKind::kExpressions, .is_signal_frame = true, .cfa = {{DW_OP_bregx, machine.sp}}};
  for (const uint8_t target : slots) {
    if (target != kOther) {
      rule.recoveries.push_back(
          {.target = target, .expression = {{DW_OP_bregx, machine.sp, offset}}});
    }
    offset += machine.word_size;
  }
  return rule;
}

std::optional<Rule> SignalReturnRule(const binary::ElfFile& file, ElfAddr address) {
  const auto is_in = [&](std::string_view code, uint64_t first_instruction_size) {
    return HasCodeAt(file, Raw(address) + 1, code) || HasCodeAt(file, Raw(address), code) ||
           HasCodeAt(file, Raw(address) - first_instruction_size, code);
  };
  // mov $SYS_rt_sigreturn, %rax; syscall. The stack holds a ucontext_t.
  if (file.machine() == EM_X86_64 && is_in("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, 7)) {
    return SignalContextRule(arch::kAmd64, 40);
  }
  // mov x8, #SYS_rt_sigreturn; svc #0. The stack holds a siginfo_t and a ucontext_t.
  if (file.machine() == EM_AARCH64 && is_in("\x68\x11\x80\xd2\x01\0\0\xd4"sv, 4)) {
    return SignalContextRule(arch::kArm64, 128 + 176);
  }
  return std::nullopt;
}

std::optional<Rule> StubRule(const binary::ElfFile& file, ElfAddr address) {
  const arch::Machine& machine = *arch::MachineOf(file.machine());
  for (const binary::CodeSection& section : file.code_sections()) {
    const uint64_t into = Raw(address) - Raw(section.address);
    if (into >= section.size) continue;
    if (section.name == ".init" || section.name == ".fini") {
      if (into == 0) return EntryRule(machine);
    } else if (section.name.starts_with(".plt") || section.name == ".iplt") {
      if (IsAtPltEntry(file, section, into)) return EntryRule(machine);
    }
  }
  return std::nullopt;
}

// Offsets are from the `cmpb` that begins __do_global_dtors_aux, the only one with a frame:
//   -116 deregister_tm_clones | -68 register_tm_clones | -4 endbr64 | 9 push %rbp | 47 pop %rbp
//   | 60 frame_dummy
std::optional<Rule> CrtBeginRule(const binary::ElfFile& file, ElfAddr address) {
  if (file.machine() != EM_X86_64) return std::nullopt;
  for (int64_t offset = -116; offset <= 64; ++offset) {
    const uint64_t start = Raw(address) - offset;
    if (!HasCodeAt(file, start + 7, "\x75\x2b\x55\x48\x83\x3d") ||
        !HasCodeAt(file, start, "\x80\x3d") ||
        !HasCodeAt(file, start + 18, "\x48\x89\xe5\x74\x0c") ||
        !HasCodeAt(file, start + 47, "\x5d\xc3") || !HasCodeAt(file, start - 116, "\x48\x8d\x3d") ||
        !HasCodeAt(file, start - 68, "\x48\x8d\x3d") ||
        !HasCodeAt(file, start + 64, "\xe9\x77\xff\xff\xff")) {
      continue;
    }
    Rule rule = EntryRule(arch::kAmd64);
    if (offset > 9 && offset <= 47) {
      rule.cfa_offset = 16;
      rule.saved_mask = 1U << arch::kAmd64.fp;
      rule.saved_offsets[arch::kAmd64.fp] = -16;
    }
    return rule;
  }
  return std::nullopt;
}

bool IsCoroutineRoot(const binary::ElfFile& file, ElfAddr address) {
  if (file.machine() != EM_X86_64) return false;
  uint64_t at = Raw(address) + 1;
  if (HasCodeAt(file, at, kEndBranch)) at += 4;
  // glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi.
  return HasCodeAt(file, at, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff");
}

// The prologue is `and $-ALIGNMENT, %rsp; add $BASE, %rsp; mov %rax, SLOT(%rsp)`, with other
// instructions between. The loop lowers the stack pointer by no more than BASE.
void AvoidRedZone(const binary::ElfFile& file, ElfAddr address, Rule& rule) {
  constexpr uint64_t kLongestFunction = 16 << 10;
  constexpr size_t kLongestPrologue = 64;
  const Operation red_zone{DW_OP_bregx, arch::kAmd64.sp, static_cast<uint64_t>(-8)};
  if (file.machine() != EM_X86_64 || rule.cfa.size() != 3 || rule.cfa[0] != red_zone) return;

  std::string_view code = AsText(file.BytesAt(ElfAddr{Raw(address) - kLongestFunction}));
  if (code.size() < kLongestFunction) return;
  code = code.substr(0, kLongestFunction);
  code = code.substr(std::min(code.rfind("\x48\x81\xe4"), code.size()), kLongestPrologue);
  const auto operand_of = [code](std::string_view opcode, size_t size) -> uint64_t {
    const size_t at = code.find(opcode);
    if (at == std::string_view::npos || at + opcode.size() + size > code.size()) return 0;
    const uint8_t* operand = AsBytes(code).data() + at + opcode.size();
    return size == 1 ? *operand : int64_t{Load<int32_t>(operand)};
  };
  const uint64_t mask = operand_of("\x48\x81\xe4", 4);
  const uint64_t base = operand_of("\x48\x81\xc4", 4);
  const uint64_t slot =
      std::max(operand_of("\x48\x89\x84\x24", 4), operand_of("\x48\x89\x44\x24", 1));
  const bool is_sha512 = -mask == 2048 && base == 1152;
  const bool is_sha256 = -mask == 1024 && base == 448;
  if (slot == 0 || (!is_sha512 && !is_sha256)) return;
  rule.cfa = {{DW_OP_bregx, arch::kAmd64.sp},   {DW_OP_constu, mask}, {DW_OP_and},
              {DW_OP_plus_uconst, base + slot}, rule.cfa[1],          rule.cfa[2]};
}

bool IsNearEntryPoint(const binary::ElfFile& file, ElfAddr address) {
  constexpr uint64_t kLongestStartRoutine = 96;
  return file.entry() != ElfAddr{0} && Raw(address) - Raw(file.entry()) < kLongestStartRoutine;
}

bool FollowsCall(const binary::ElfFile& file, ElfAddr return_address) {
  const auto before = [&](size_t size) {
    const Bytes code = file.BytesAt(ElfAddr{Raw(return_address) - size});
    return code.size() >= size ? code.first(size) : Bytes();
  };
  if (file.machine() == EM_AARCH64) {
    if (Raw(return_address) % 4 != 0 || before(4).empty()) return false;
    const auto instruction = Load<uint32_t>(before(4).data());
    // bl, or blr with or without authentication.
    return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfefff000) == 0xd63f0000;
  }
  if (const Bytes code = before(5); !code.empty() && code[0] == 0xe8) return true;
  for (size_t size = 2; size <= 7; ++size) {
    if (IndirectCallLength(before(size)) == size) return true;
  }
  return false;
}

}  // namespace unwindfs::cfi
