#include "convert/arch/x86.h"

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

}  // namespace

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

// The header pushes a word, and so does the end of each entry.
bool PltHasNoFrame(const Code& code, std::string_view /*section*/, ElfAddr section_start,
                   ElfAddr address) {
  constexpr std::string_view kMoldIndex = "\x41\xbb";  // mov $index, %r11d
  // Entries are 8 or 16 bytes long.
  const uint64_t into = Raw(address) - Raw(section_start);
  uint64_t first = Raw(section_start) + into / 16 * 16;
  if (into % 16 == 8 && code.Has(first + 6, "\x66\x90")) first += 8;
  const uint64_t at = AfterEndBranch(code, first);
  const bool starts_entry = code.Has(at, "\xff\x25") || code.Has(at, "\xff\xa3") ||  // jmp *slot
                            code.Has(at, "\xf2\xff\x25") ||  // bnd jmp *slot
                            code.Has(at, kMoldIndex);
  return starts_entry && (Raw(address) == first || Raw(address) == at ||
                          (Raw(address) == at + 6 && code.Has(at, kMoldIndex)));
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
