// The format is that of DWARF 5, section 6.2, and of the versions from 2.
#include "convert/symbols/line_table.h"

#include <dwarf.h>
#include <gelf.h>

#include <algorithm>
#include <utility>

namespace unwindfs::symbols {
namespace {

struct LineHeader {
  uint8_t instruction_size = 1;
  int8_t line_base = 0;
  uint8_t line_range = 0;
  Bytes operand_counts;  // Of the standard opcodes, from 1.
  Bytes program;
  uint16_t version = 0;
  bool is_64_bit = false;
  Bytes files;  // And before them the directories.
};

std::optional<LineHeader> ParseLineHeader(Bytes tables, uint64_t offset) {
  Cursor section(tables);
  section.Skip(offset);
  const uint32_t short_length = section.U32();
  const bool is_64_bit = short_length == UINT32_MAX;
  Cursor unit(section.Take(is_64_bit ? section.U64() : short_length));
  const uint16_t version = unit.U16();
  if (version >= 5) unit.Skip(2);
  Cursor in(unit.Take(is_64_bit ? unit.U64() : unit.U32()));
  LineHeader header{.instruction_size = in.U8(),
                    .program = unit.Rest(),
                    .version = version,
                    .is_64_bit = is_64_bit};
  in.Skip(version >= 4 ? 2 : 1);
  header.line_base = static_cast<int8_t>(in.U8());
  header.line_range = in.U8();
  header.operand_counts = in.Take(uint64_t{in.U8()} - 1);
  header.files = in.Rest();
  if (!in.ok() || version < 2 || version > 5 || header.line_range == 0) return std::nullopt;
  return header;
}

uint64_t SignedVarint(Cursor& in) {
  const size_t start = in.position();
  const uint64_t value = in.Varint();
  const size_t bits = 7 * (in.position() - start);
  return bits > 0 && bits < 64 && (value >> (bits - 1) & 1) != 0 ? value | UINT64_MAX << bits
                                                                 : value;
}

// Calls add(address, row) for each row, and add(address, nullptr) at the end of each sequence.
template <typename Add>
void RunLineProgram(const LineHeader& header, Add add) {
  const unsigned first_special = header.operand_counts.size() + 1;
  uint64_t address = 0;
  LineRow row{.file = 1, .line = 1};
  for (Cursor in(header.program); in.left() > 0 && in.ok();) {
    const unsigned opcode = in.U8();
    if (opcode >= first_special) {
      address += (opcode - first_special) / header.line_range * header.instruction_size;
      row.line += header.line_base + (opcode - first_special) % header.line_range;
      add(address, &row);
    } else if (opcode == 0) {
      Cursor extended(in.Take(in.Varint()));
      const uint8_t kind = extended.U8();
      if (kind == DW_LNE_set_address) {
        address = extended.left() == 4 ? extended.U32() : extended.U64();
      } else if (kind == DW_LNE_end_sequence) {
        add(std::exchange(address, 0), nullptr);
        row = {.file = 1, .line = 1};
      }
    } else if (opcode == DW_LNS_copy) {
      add(address, &row);
    } else if (opcode == DW_LNS_advance_pc) {
      address += in.Varint() * header.instruction_size;
    } else if (opcode == DW_LNS_advance_line) {
      row.line += SignedVarint(in);
    } else if (opcode == DW_LNS_set_file) {
      row.file = in.Varint();
    } else if (opcode == DW_LNS_const_add_pc) {
      address += (255 - first_special) / header.line_range * header.instruction_size;
    } else if (opcode == DW_LNS_fixed_advance_pc) {
      address += in.U16();
    } else {
      for (uint8_t left = header.operand_counts[opcode - 1]; left > 0; --left) in.Varint();
    }
  }
}

// Empty if it is too long for a path, since every entry of a list may refer to one endless text.
std::string_view StringAt(Bytes section, uint64_t offset) {
  constexpr size_t kMostPathBytes = 4096;
  Cursor in(section);
  in.Skip(offset);
  return Cursor(in.Take(std::min(in.left(), kMostPathBytes))).CString();
}

LineFile FileIn(std::span<const LineFile> directories, uint64_t index, std::string_view name) {
  if (name.starts_with('/') || directories.empty()) return {.name = name};
  return index < directories.size() ? LineFile{directories[index].name, name} : LineFile();
}

// Before version 5 neither list has an entry 0, and an empty name ends each.
std::vector<LineFile> OlderFiles(Cursor in, std::string_view unit_directory) {
  std::vector<LineFile> directories = {{.name = unit_directory}};
  for (std::string_view name = in.CString(); !name.empty(); name = in.CString()) {
    directories.push_back({.name = name});
  }
  std::vector<LineFile> files(1);
  for (std::string_view name = in.CString(); !name.empty(); name = in.CString()) {
    files.push_back(FileIn(directories, in.Varint(), name));
    in.Varint();  // Its time and its size.
    in.Varint();
  }
  return in.ok() ? files : std::vector<LineFile>();
}

}  // namespace

LineTables::LineTables(const binary::ElfFile& file, const binary::ElfFile& dwarf)
    : section_(dwarf.SectionBytes(".debug_line")),
      line_strings_(dwarf.SectionBytes(".debug_line_str")),
      strings_(dwarf.SectionBytes(".debug_str")) {
  Elf* elf = file.elf();
  for (Elf_Scn* next = nullptr; (next = elf_nextscn(elf, next)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(next, &header) == nullptr || (header.sh_flags & SHF_EXECINSTR) == 0) continue;
    code_start_ = std::min(code_start_, header.sh_addr);
    code_end_ = std::max(code_end_, header.sh_addr + header.sh_size);
  }
}

std::vector<std::optional<LineRow>> LineTables::Find(uint64_t offset,
                                                     std::span<const ElfAddr> addresses) const {
  std::vector<std::optional<LineRow>> found(addresses.size());
  const std::optional<LineHeader> header = ParseLineHeader(section_, offset);
  if (!header) return found;
  bool is_in_sequence = false;
  size_t next = 0;  // The first address that the rows of this sequence have not passed.
  LineRow last;
  RunLineProgram(*header, [&](uint64_t address, const LineRow* row) {
    if (!is_in_sequence) {
      next = IsDiscarded(address)
                 ? addresses.size()
                 : std::ranges::lower_bound(addresses, ElfAddr{address}) - addresses.begin();
    }
    // A second sequence for the same code is passed over, so that each address costs one step.
    for (; next < addresses.size() && Raw(addresses[next]) < address && !found[next]; ++next) {
      found[next] = last;
    }
    is_in_sequence = row != nullptr;
    if (row != nullptr) last = *row;
  });
  return found;
}

std::vector<LineFile> LineTables::Files(uint64_t offset, std::string_view unit_directory) const {
  const std::optional<LineHeader> header = ParseLineHeader(section_, offset);
  if (!header) return {};
  Cursor in(header->files);
  if (header->version < 5) return OlderFiles(in, unit_directory);
  const auto directories = TakeEntries(in, header->is_64_bit, {});
  if (!directories) return {};
  return TakeEntries(in, header->is_64_bit, *directories).value_or(std::vector<LineFile>());
}

// A list of version 5, which starts with what each entry holds, and in which forms.
std::optional<std::vector<LineFile>> LineTables::TakeEntries(
    Cursor& in, bool is_64_bit, std::span<const LineFile> directories) const {
  std::vector<std::pair<uint64_t, uint64_t>> fields(in.U8());
  for (auto& [content, form] : fields) {
    content = in.Varint();
    form = in.Varint();
  }
  std::vector<LineFile> entries(in.Count(in.Varint(), std::max<size_t>(fields.size(), 1)));
  for (LineFile& entry : entries) {
    std::string_view name;
    uint64_t directory = 0;
    for (const auto& [content, form] : fields) {
      std::string_view text;
      uint64_t number = 0;
      if (form == DW_FORM_string) {
        text = in.CString();
      } else if (form == DW_FORM_line_strp || form == DW_FORM_strp) {
        const uint64_t offset = is_64_bit ? in.U64() : in.U32();
        text = StringAt(form == DW_FORM_strp ? strings_ : line_strings_, offset);
      } else if (form == DW_FORM_udata) {
        number = in.Varint();
      } else if (form == DW_FORM_data1 || form == DW_FORM_data2) {
        number = form == DW_FORM_data1 ? in.U8() : in.U16();
      } else if (form == DW_FORM_data4 || form == DW_FORM_data8) {
        number = form == DW_FORM_data4 ? in.U32() : in.U64();
      } else if (form == DW_FORM_data16 || form == DW_FORM_block) {
        in.Skip(form == DW_FORM_data16 ? 16 : in.Varint());
      } else {
        return std::nullopt;
      }
      if (content == DW_LNCT_path) name = text;
      if (content == DW_LNCT_directory_index) directory = number;
    }
    entry = FileIn(directories, directory, name);
  }
  return in.ok() ? std::optional(std::move(entries)) : std::nullopt;
}

}  // namespace unwindfs::symbols
