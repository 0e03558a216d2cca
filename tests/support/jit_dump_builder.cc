#include "tests/support/jit_dump_builder.h"

#include <dwarf.h>
#include <elf.h>

#include "tests/support/recording_builder.h"

namespace unwindfs {

JitDumpBuilder::JitDumpBuilder(uint32_t header_padding, uint64_t flags)
    : bytes_(Pack()
                 .U32(0x4a695444)
                 .U32(1)
                 .U32(40)
                 .U32(EM_X86_64)
                 .U32(header_padding)
                 .U32(1)
                 .U64(0)
                 .U64(flags)
                 .str()) {}

JitDumpBuilder& JitDumpBuilder::At(uint64_t time_ns) {
  time_ns_ = time_ns;
  return *this;
}

JitDumpBuilder& JitDumpBuilder::Record(uint32_t kind, std::string_view body) {
  bytes_.append(Pack().U32(kind).U32(16 + body.size()).U64(time_ns_).str()).append(body);
  return *this;
}

JitDumpBuilder& JitDumpBuilder::Load(uint64_t start, std::string_view name, std::string_view code) {
  std::string body = Pack().Words({0, start, start, code.size(), loads_++}).str();
  return Record(0, body.append(name).append(1, '\0').append(code));
}

JitDumpBuilder& JitDumpBuilder::Move(uint64_t load, uint64_t start, uint64_t size) {
  return Record(1, Pack().Words({0, start, 0, start, size, load}).str());
}

JitDumpBuilder& JitDumpBuilder::Lines(uint64_t start, const std::vector<Row>& rows) {
  std::string body = Pack().U64(start).U64(rows.size()).str();
  for (const Row& row : rows)
    body.append(Pack().U64(row.address).U32(row.line).U32(0).str())
        .append(row.file)
        .append(1, '\0');
  return Record(2, body);
}

JitDumpBuilder& JitDumpBuilder::Frame(uint32_t code_size, uint8_t frame_size) {
  constexpr uint32_t kTableSize = 44;
  constexpr uint32_t kHeaderSize = 20;
  Pack body;
  body.Words({kTableSize + kHeaderSize, kHeaderSize, 0});
  body.U32(20).U32(0).U8(1).U8('z').U8('R').U8(0).U8(1).U8(0x78).U8(16).U8(1).U8(DW_EH_PE_pcrel |
                                                                                 DW_EH_PE_sdata4);
  body.U8(DW_CFA_def_cfa).U8(7).U8(8).U8(DW_CFA_offset | 16).U8(1).Fill(2);
  body.U32(16).U32(28).U32(-((code_size + 7) / 8 * 8 + 32)).U32(code_size).U8(0);
  body.U8(DW_CFA_def_cfa_offset).U8(frame_size).Fill(1 + kHeaderSize);
  return Record(4, body.str());
}

}  // namespace unwindfs
