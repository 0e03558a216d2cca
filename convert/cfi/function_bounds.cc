// libdw splits a table into its entries, but tells only the bounds of a row, not those of an entry.
#include "convert/cfi/function_bounds.h"

#include <absl/container/flat_hash_map.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <string_view>

#include "convert/base/cursor.h"

namespace unwindfs::cfi {
namespace {

constexpr uint8_t kPointerFormatBits = 0x0f;

// Nothing for the formats of varying length, which linkers cannot relocate.
std::optional<uint64_t> TakeEncodedNumber(Cursor& in, uint8_t encoding, bool is_64_bit) {
  switch (encoding & kPointerFormatBits) {
    case DW_EH_PE_absptr:
      return is_64_bit ? in.U64() : in.U32();
    case DW_EH_PE_udata4:
      return in.U32();
    case DW_EH_PE_sdata4:
      return int64_t{static_cast<int32_t>(in.U32())};
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      return in.U64();
    default:
      return std::nullopt;
  }
}

// How the entries of this CIE state their addresses.
uint8_t AddressEncoding(const Dwarf_CIE& cie, bool is_64_bit) {
  const std::string_view letters = cie.augmentation;
  if (letters.find('R') == std::string_view::npos) return DW_EH_PE_absptr;
  Cursor in({cie.augmentation_data, cie.augmentation_data_size});
  for (const char letter : letters.substr(0, letters.find('R'))) {
    if (letter == 'L') in.Skip(1);
    if (letter == 'P' && !TakeEncodedNumber(in, in.U8(), is_64_bit)) return DW_EH_PE_omit;
  }
  const uint8_t encoding = in.U8();
  return in.ok() ? encoding : uint8_t{DW_EH_PE_omit};
}

// In a file without section headers, .eh_frame_hdr says where the table is.
std::optional<uint64_t> EhFrameAddress(const binary::ElfFile& file) {
  GElf_Shdr section;
  if (gelf_getshdr(file.FindSection(".eh_frame"), &section) != nullptr) return section.sh_addr;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(file.elf(), index, &segment) != nullptr; ++index) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    Cursor in(file.BytesAt(ElfAddr{segment.p_vaddr}));
    const bool is_usual = in.U16() == ((DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | 1);
    in.Skip(2);
    if (is_usual) return segment.p_vaddr + 4 + static_cast<int32_t>(in.U32());
  }
  return std::nullopt;
}

}  // namespace

FunctionBounds::FunctionBounds(const binary::ElfFile& file) {
  if (const std::optional<uint64_t> address = EhFrameAddress(file)) {
    const Bytes section = file.SectionBytes(".eh_frame");
    AddEntries(file, section.empty() ? file.BytesAt(ElfAddr{*address}) : section, address);
  }
  AddEntries(file, file.SectionBytes(".debug_frame"), std::nullopt);
  // They are nearly in order, which is a bad case for std::sort.
  std::ranges::stable_sort(functions_);
}

void FunctionBounds::AddEntries(const binary::ElfFile& file, Bytes table,
                                std::optional<uint64_t> address) {
  Elf_Data data{
      .d_buf = const_cast<uint8_t*>(table.data()), .d_type = ELF_T_BYTE, .d_size = table.size()};
  absl::flat_hash_map<Dwarf_Off, uint8_t> encodings;  // By the offset of the CIE.
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(file.bytes().data(), &data, address.has_value(), at, &next, &entry) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[at] = AddressEncoding(entry.cie, file.is_64_bit());
      continue;
    }
    const auto encoding = encodings.find(entry.fde.CIE_pointer);
    if (encoding == encodings.end()) continue;
    Cursor in({entry.fde.start, entry.fde.end});
    const auto start = TakeEncodedNumber(in, encoding->second, file.is_64_bit());
    const auto size = TakeEncodedNumber(in, encoding->second, file.is_64_bit());
    // A linker that discards a function leaves its entry behind, at address 0.
    if (!start || !size || !in.ok() || *start == 0 || *size == 0) continue;
    const int base = encoding->second & ~kPointerFormatBits;
    if (base == DW_EH_PE_absptr) {
      functions_.emplace_back(ElfAddr{*start}, *size);
    } else if (base == DW_EH_PE_pcrel && address) {
      functions_.emplace_back(ElfAddr{*address + (entry.fde.start - table.data()) + *start}, *size);
    }
  }
}

std::optional<ElfAddr> FunctionBounds::StartOf(ElfAddr address) const {
  const auto after = std::ranges::upper_bound(functions_, std::pair(address, UINT64_MAX));
  if (after == functions_.begin()) return std::nullopt;
  const auto [start, size] = *std::prev(after);
  return Raw(address) - Raw(start) < size ? std::optional(start) : std::nullopt;
}

}  // namespace unwindfs::cfi
