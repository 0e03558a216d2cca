#include "convert/arch/x86.h"

#include <algorithm>
#include <string_view>

namespace unwindfs::arch::x86 {
namespace {

constexpr std::string_view kEndBranch = "\xf3\x0f\x1e";  // And one byte for the word size.

// The length of the `call *operand` that starts `code`, or 0.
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

struct JumpTable {
  uint64_t address = 0;
  bool is_relative = false;  // Its entries are 32-bit distances from its start.
};

// The nearest `lea table(%rip), %reg` before the address. A loop may have been entered since.
std::optional<JumpTable> TableInRegister(const Code& code, uint64_t address, unsigned reg) {
  constexpr uint64_t kFarthest = 4096;
  const char lea[] = {reg < 8 ? '\x48' : '\x4c', '\x8d', static_cast<char>(reg % 8 * 8 + 5)};
  for (uint64_t reach = kFarthest; reach >= 16; reach /= 2) {
    const Bytes before = code.Before(address, reach);
    if (before.empty()) continue;
    const size_t at = AsText(before).rfind(std::string_view(lea, sizeof lea), reach - 7);
    if (at == std::string_view::npos) break;
    return JumpTable{address - reach + at + 7 + Load<int32_t>(&before[at + 3]), true};
  }
  return std::nullopt;
}

std::optional<JumpTable> TableOf(const Machine& machine, const Code& code, uint64_t jump) {
  Bytes bytes = code.At(jump);
  // The prefixes: notrack, and REX.
  while (!bytes.empty() && bytes[0] != 0xff) bytes = bytes.subspan(1);
  // jmp *table(, %index, word size)
  const uint8_t scaled = machine.word_size == 8 ? 0xc5 : 0x85;
  if (bytes.size() >= 7 && bytes[1] == 0x24 && (bytes[2] & 0xc7) == scaled) {
    return JumpTable{Load<uint32_t>(&bytes[3])};
  }
  if (machine.word_size != 8 || bytes.size() < 2 || bytes[1] >> 6 != 3) return std::nullopt;
  // add %table, %reg ... jmp *%reg
  for (uint64_t back = 3; back <= 24; ++back) {
    const Bytes sum = code.Before(jump, back);
    if (sum.empty() || (sum[0] & 0xfa) != 0x48 || sum[1] != 0x01 ||
        (sum[2] & 0xc7) != (bytes[1] & 0xc7)) {
      continue;
    }
    return TableInRegister(code, jump - back, (sum[0] & 4) * 2 + (sum[2] >> 3 & 7));
  }
  return std::nullopt;
}

}  // namespace

// Nothing need say where a table ends, but no compiler makes one for fewer than four cases.
std::vector<uint64_t> SomeCasesOf(const Machine& machine, const Code& code, uint64_t jump) {
  constexpr size_t kFewestCases = 4;
  constexpr uint64_t kFarthestCase = 256 << 10;
  const std::optional<JumpTable> table = TableOf(machine, code, jump);
  if (!table) return {};
  const size_t size = table->is_relative ? 4 : machine.word_size;
  const Bytes entries = code.At(table->address);
  std::vector<uint64_t> cases;
  for (size_t at = 0; at < kFewestCases * size && at + size <= entries.size(); at += size) {
    const uint64_t target = table->is_relative ? table->address + Load<int32_t>(&entries[at])
                                               : Load<uint32_t>(&entries[at]);
    if (target - jump + kFarthestCase < 2 * kFarthestCase) cases.push_back(target);
  }
  return cases;
}

// Each ends in a 32-bit distance, after e9 or 0f 8x.
std::vector<FarJump> FarJumpsInto(const Code& code, uint64_t first, uint64_t last) {
  constexpr uint64_t kFarthest = 32 << 20;
  uint64_t start = last;
  for (uint64_t step = kFarthest / 2; step > 0; step /= 2) {
    if (!code.Before(last, last - start + step).empty()) start -= step;
  }
  Bytes bytes = code.At(start);
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), last - start + kFarthest));
  std::vector<FarJump> jumps;
  for (size_t at = 2; at + 4 <= bytes.size(); ++at) {
    const uint64_t target = start + at + 4 + Load<int32_t>(&bytes[at]);
    if (target - first > last - first) continue;
    if (bytes[at - 1] == 0xe9) jumps.push_back({start + at - 1, target});
    if (bytes[at - 2] == 0x0f && bytes[at - 1] >> 4 == 8) jumps.push_back({start + at - 2, target});
  }
  return jumps;
}

uint64_t AfterEndBranch(const Code& code, uint64_t address) {
  return code.Has(address, kEndBranch) ? address + 4 : address;
}

bool FollowsCall(const Code& code, ElfAddr return_address) {
  if (AsText(code.Before(Raw(return_address), 5)).starts_with('\xe8')) return true;
  for (size_t size = 2; size <= 7; ++size) {
    if (IndirectCallLength(code.Before(Raw(return_address), size)) == size) return true;
  }
  return false;
}

// [endbr] [mov $index, %r11d | %ecx] [bnd] jmp *slot
std::optional<PltJump> DecodePltJump(Bytes stub) {
  const std::string_view text = AsText(stub);
  size_t at = text.starts_with(kEndBranch) ? 4 : 0;
  if (at < text.size() && text.substr(at).starts_with("\x41\xbb")) at += 6;
  if (at < stub.size() && stub[at] == 0xb9) at += 5;
  if (at < stub.size() && stub[at] == 0xf2) at += 1;
  if (at + 6 > stub.size() || stub[at] != 0xff) return std::nullopt;
  return PltJump{.mod_rm = stub[at + 1], .operand = Load<int32_t>(&stub[at + 2]), .end = at + 6};
}

}  // namespace unwindfs::arch::x86
