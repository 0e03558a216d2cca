#include "convert/cfi/go_rules.h"

#include <dwarf.h>
#include <gelf.h>

#include <algorithm>
#include <string_view>
#include <utility>

namespace unwindfs::cfi {
namespace {

// A signal handler makes it look as if the interrupted code had called one of these.
bool IsInjected(std::string_view name) {
  return name == "runtime.asyncPreempt" || name == "runtime.sigpanic";
}

arch::Rule RuleOfGoFrame(const binary::GoTable::Function& function, int32_t size,
                         const arch::Machine& machine) {
  // Above sigtramp is the kernel's signal frame, which is sound.
  if (function.is_outermost && function.name != "runtime.sigtramp") {
    return arch::Rule{.kind = arch::RuleKind::kRoot};
  }
  // With a link register the handler also moves the stack pointer, and the table does not say so.
  const bool is_injected = IsInjected(function.name);
  if (is_injected ? machine.has_link_register() : function.switches_stack) {
    return arch::Rule{.kind = arch::RuleKind::kBadUnwindInfo};
  }
  if (size == 0 && !is_injected) return machine.EntryRule();

  // With a link register, Go saves the return address at the bottom of the frame.
  const int64_t cfa = int64_t{size} + (machine.has_link_register() ? 0 : machine.word_size);
  const int64_t slot = machine.has_link_register() ? 0 : size;
  if (!is_injected && std::in_range<int32_t>(cfa) && std::in_range<int16_t>(slot - cfa)) {
    return arch::Rule{.kind = arch::RuleKind::kOffsets,
                      .cfa_register = machine.sp,
                      .return_offset = static_cast<int16_t>(slot - cfa),
                      .cfa_offset = static_cast<int32_t>(cfa)};
  }
  // An injected call returns to the interrupted instruction, which may be the first of its
  // function.
  return arch::Rule{
      .kind = arch::RuleKind::kExpressions,
      .is_signal_frame = is_injected,
      .cfa = {{DW_OP_bregx, machine.sp, static_cast<uint64_t>(cfa)}},
      .recoveries = {{.target = arch::Recovery::kReturnAddress,
                      .expression = {{DW_OP_bregx, machine.sp, static_cast<uint64_t>(slot)}}}}};
}

}  // namespace

std::optional<arch::Rule> GoRule(const binary::GoTable& table, const arch::Machine& machine,
                                 ElfAddr address) {
  const std::optional<binary::GoTable::Function> function = table.FunctionAt(address);
  const std::optional<int32_t> size =
      function ? table.FrameSizeAt(*function, address) : std::nullopt;
  return size ? std::optional(RuleOfGoFrame(*function, *size, machine)) : std::nullopt;
}

std::vector<binary::GoTable::Function> UnusualGoFunctions(const binary::ElfFile& file) {
  static constexpr std::string_view kOutermost[] = {"runtime.goexit", "runtime.mstart",
                                                    "runtime.rt0_go"};
  static constexpr std::string_view kSwitching[] = {"runtime.systemstack",
                                                    "runtime.mcall",
                                                    "runtime.morestack",
                                                    "runtime.gogo",
                                                    "gogo",
                                                    "runtime.jmpdefer",
                                                    "runtime.clone",
                                                    "runtime.asmcgocall",
                                                    "runtime.cgocallback",
                                                    "runtime.cgocallback_gofunc",
                                                    "runtime.nanotime",
                                                    "runtime.nanotime1",
                                                    "runtime.walltime",
                                                    "runtime.walltime1",
                                                    "time.now",
                                                    "runtime.sigfwd",
                                                    "runtime.callCgoMmap",
                                                    "runtime.callCgoMunmap",
                                                    "runtime.callCgoSigaction",
                                                    "racecall"};
  GElf_Shdr header;
  Elf_Scn* symbols = file.FindSection(".symtab");
  if (file.FindSection(".note.go.buildid") == nullptr ||
      gelf_getshdr(symbols, &header) == nullptr) {
    return {};
  }
  std::vector<binary::GoTable::Function> unusual;
  Elf_Data* data = elf_getdata(symbols, nullptr);
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
    const char* text = elf_strptr(file.elf(), header.sh_link, symbol.st_name);
    std::string_view name = text != nullptr ? text : "";
    name = name.substr(0, name.find(".abi0"));
    const binary::GoTable::Function function{
        .name = name,
        .start = ElfAddr{symbol.st_value},
        .size = symbol.st_size,
        .is_outermost = std::ranges::count(kOutermost, name) > 0,
        .switches_stack = std::ranges::count(kSwitching, name) > 0};
    if (function.is_outermost || function.switches_stack || IsInjected(name)) {
      unusual.push_back(function);
    }
  }
  return unusual;
}

arch::Rule CorrectedGoRule(std::span<const binary::GoTable::Function> unusual,
                           const arch::Machine& machine, ElfAddr address, arch::Rule stated) {
  const auto function = std::ranges::find_if(
      unusual, [address](const auto& each) { return Raw(address) - Raw(each.start) < each.size; });
  if (function == unusual.end()) return stated;
  // The size serves only where a call pushes its return address.
  return RuleOfGoFrame(*function,
                       std::max<int32_t>(stated.cfa_offset, machine.word_size) - machine.word_size,
                       machine);
}

}  // namespace unwindfs::cfi
