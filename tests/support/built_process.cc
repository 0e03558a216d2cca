#include "tests/support/built_process.h"

#include <elf.h>

#include "tests/support/elf_builder.h"
#include "tests/support/files.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

constexpr unsigned kPcPosition = 100;
constexpr unsigned kUnusedPosition = 101;

// The DWARF number of each of perf's registers, from the kernel's asm/perf_regs.h.
std::vector<unsigned> PerfRegisterOrder(const arch::Machine& machine) {
  if (machine.elf_machine == EM_386) return {0, 3, 1, 2, 6, 7, 5, 4, kPcPosition};
  std::vector<unsigned> order;
  if (machine.elf_machine == EM_X86_64) {
    order = {0, 3, 2, 1, 4, 5, 6, 7, kPcPosition};
    order.resize(16, kUnusedPosition);
    for (unsigned number = 8; number < 16; ++number) order.push_back(number);
  } else {
    for (unsigned number = 0; number < 32; ++number) order.push_back(number);
    order.push_back(kPcPosition);
  }
  return order;
}

}  // namespace

BuiltProcess::BuiltProcess(const arch::Machine& machine, const std::string& elf)
    : machine_(machine),
      files_{
          {.index = 0,
           .identity = {.build_id = BuildId::FromHex(ElfBuilder::kDefaultId).value_or(BuildId())}},
          {.index = 1, .kind = process::FileKind::kAnonymous, .identity = {.path = "//anon"}},
          {.index = 2, .kind = process::FileKind::kVdso, .identity = {.path = "[vdso]"}}},
      binaries_(
          {.download = [elf](const BuildId&, binary::Artifact) { return MemoryFileWith(elf); }},
          {}),
      unwinder_(machine.has_link_register() ? "aarch64" : "x86_64", binaries_) {
  const auto map = [this](uint64_t start, uint64_t offset, const process::MappedFile& file) {
    code_.Map({RuntimeAddr{start}, RuntimeAddr{start + 0x1000}, FileOffset{offset}, &file});
  };
  map(ElfBuilder::kTextStart, ElfBuilder::kTextStart, files_[0]);
  map(kJit, 0, files_[1]);
  map(kVdso, 0, files_[2]);
}

BuiltChain BuiltProcess::Unwind(const BuiltSample& sample) {
  std::map<unsigned, uint64_t> values = sample.registers;
  values.emplace(machine_.sp, BuiltSample::kSp);
  values[kPcPosition] = sample.pc;
  Pack words;
  for (const unsigned number : PerfRegisterOrder(machine_)) words.U64(values[number]);
  uint64_t mask = (uint64_t{1} << words.size() / 8) - 1;
  constexpr unsigned kVg = 46;  // For DWARF and for perf, which samples it where there is SVE.
  if (values.contains(kVg)) {
    words.U64(values[kVg]);
    mask |= uint64_t{1} << kVg;
  }
  const perf::Registers registers{.abi = machine_.word_size == 8 ? perf::kAbi64 : perf::kAbi32,
                                  .mask = mask,
                                  .values = Words(AsBytes(words.str()))};
  Pack packed;
  for (const uint64_t word : sample.stack)
    machine_.word_size == 8 ? packed.U64(word) : packed.U32(word);
  // Of exactly this size, so that a sanitizer sees a read past its end.
  const Blob stack(packed.str().begin(), packed.str().end());

  const unwind::Unwound unwound = unwinder_.Unwind(registers, stack, code_, sample.max_frames);
  BuiltChain chain{.stop = unwound.stop,
                   .jit_frames = unwound.jit_frames,
                   .analysed_frames = unwound.analysed_frames,
                   .inferred_frames = unwound.inferred_frames,
                   .reads = {unwound.reads.begin(), unwound.reads.end()}};
  for (const RuntimeAddr frame : unwound.frames) chain.frames.push_back(Raw(frame));
  return chain;
}

}  // namespace unwindfs
