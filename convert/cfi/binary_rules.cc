#include "convert/cfi/binary_rules.h"

#include "convert/cfi/debug_frame.h"
#include "convert/cfi/go_rules.h"

namespace unwindfs::cfi {

BinaryRules::BinaryRules(const binary::BinaryLocator& locator, const process::MappedFile& file)
    : locator_(locator),
      file_(file),
      located_(locator.Locate(file)),
      go_table_(located_.elf ? binary::GoTable::Find(*located_.elf) : std::nullopt),
      unusual_go_functions_(located_.elf && !go_table_ ? UnusualGoFunctions(*located_.elf)
                                                       : std::vector<binary::GoTable::Function>()) {
}

BinaryRules::Reader& BinaryRules::NewReader() {
  const std::lock_guard lock(mutex_);
  return *readers_.emplace_back(std::make_unique<Reader>(*this));
}

const binary::ElfFile* BinaryRules::DebugFrame() {
  const std::lock_guard lock(mutex_);
  if (debug_frame_) return debug_frame_->get();
  debug_frame_ = ExtractDebugFrame(*elf());
  if (*debug_frame_ == nullptr && !binary::IsJitDumpFile(file_.identity)) {
    const auto separate = locator_.FindDebugFile(
        file_.identity, *elf(), [](const binary::ElfFile& file) { return file.has_debug_frame(); },
        file_.first_pid);
    if (separate) debug_frame_ = ExtractDebugFrame(*separate);
  }
  return debug_frame_->get();
}

bool BinaryRules::HasV8() {
  const std::lock_guard lock(mutex_);
  if (!has_v8_) {
    has_v8_ =
        AsText(elf()->SectionBytes(".dynstr")).find("_ZN2v87Isolate") != std::string_view::npos;
  }
  return *has_v8_;
}

BinaryRules::Reader::Reader(BinaryRules& binary)
    : binary_(binary),
      machine_(*arch::MachineOf(binary.elf()->machine())),
      code_([elf = binary.elf()](uint64_t address) { return elf->BytesAt(ElfAddr{address}); }),
      analyser_(machine_, code_, binary.elf()->entry()) {}

bool BinaryRules::Reader::MayBeReturnedTo(FileOffset offset) {
  const std::optional<ElfAddr> last_byte = binary_.elf()->AddressOf(offset);
  return last_byte && (machine_.follows_call(code_, ElfAddr{Raw(*last_byte) + 1}) ||
                       RuleAt(offset).is_signal_frame);
}

size_t BinaryRules::Reader::RuleHash::operator()(const arch::Rule& rule) const {
  return uint64_t{rule.saved_mask} << 32 ^ static_cast<uint64_t>(rule.cfa_offset) << 6 ^
         rule.cfa_register ^ rule.recoveries.size();
}

const arch::Rule& BinaryRules::Reader::RuleAt(FileOffset offset) {
  const std::optional<ElfAddr> address = binary_.elf()->AddressOf(offset);
  if (!address) return arch::PlainRule<arch::RuleKind::kNoUnwindInfo>();
  const arch::Rule& stated = StatedRule(*address);
  const auto may_lag = machine_.known_code.cfi_may_lag;
  const bool is_cfi =
      stated.kind == arch::RuleKind::kOffsets || stated.kind == arch::RuleKind::kExpressions;
  if (may_lag == nullptr || !is_cfi || stated.is_signal_frame) return stated;
  const auto states_no_frame = [this](ElfAddr at) {
    return StatedRule(at) == machine_.EntryRule();
  };
  if (!may_lag(code_, *address, states_no_frame)) return stated;
  std::optional<arch::Rule> better = analyser_.RuleByReturn(*address);
  return better ? Keep(std::move(*better)) : arch::PlainRule<arch::RuleKind::kNoUnwindInfo>();
}

const arch::Rule& BinaryRules::Reader::AnalysedRuleAt(FileOffset offset, bool is_exact) {
  const arch::Rule& none = arch::PlainRule<arch::RuleKind::kNoUnwindInfo>();
  const std::optional<ElfAddr> address = binary_.elf()->AddressOf(offset);
  if (!address) return none;
  const ElfAddr key{2 * Raw(*address) + (is_exact ? 1 : 0)};
  if (const arch::Rule* known = binary_.analysed_rows_.Find(key)) return *known;
  // V8's builtins are entered and left in ways of their own, so only a return says anything.
  const bool is_jit = StatedRule(*address).kind == arch::RuleKind::kFramePointer;
  const arch::Rule& rule =
      Keep((is_jit ? analyser_.RuleByReturn(*address) : analyser_.RuleAt(*address, is_exact))
               .value_or(none));
  binary_.analysed_rows_.Add(key, 1, rule);
  return rule;
}

std::optional<int64_t> BinaryRules::Reader::FramePointerHeight(FileOffset offset, bool is_exact) {
  const std::optional<ElfAddr> address = binary_.elf()->AddressOf(offset);
  return address ? analyser_.FramePointerHeight(*address, is_exact) : std::nullopt;
}

bool BinaryRules::Reader::MayHaveCalled(FileOffset offset, std::optional<FileOffset> callee) {
  const binary::ElfFile& elf = *binary_.elf();
  const std::optional<ElfAddr> last_byte = elf.AddressOf(offset);
  return last_byte && analyser_.MayLeadTo(ElfAddr{Raw(*last_byte) + 1},
                                          callee ? elf.AddressOf(*callee) : std::nullopt);
}

const arch::Rule& BinaryRules::Reader::StatedRule(ElfAddr address) {
  if (const arch::Rule* known = binary_.rows_.Find(address)) return *known;
  // Two threads may both get here, and derive equal rules.
  Row row = Derive(address);
  const arch::Rule& rule = Keep(std::move(row.rule));
  binary_.rows_.Add(address, row.size, rule);
  return rule;
}

Row BinaryRules::Reader::Derive(ElfAddr address) {
  std::optional<Row> row = FromEhFrame(address);
  if (!row) return {DeriveWithoutEhFrame(address)};
  const bool is_vdso = binary_.file_.kind == process::FileKind::kVdso;
  if (row->rule.kind == arch::RuleKind::kOffsets && !is_vdso) return std::move(*row);
  if (const auto correct = machine_.known_code.correct_cfi)
    correct(code_, address, is_vdso, row->rule);
  return {std::move(row->rule)};
}

arch::Rule BinaryRules::Reader::DeriveWithoutEhFrame(ElfAddr address) {
  // A handler returns to a trampoline's first byte. Not every trampoline's CFI starts a byte early.
  if (auto next = FromEhFrame(ElfAddr{Raw(address) + 1}); next && next->rule.is_signal_frame) {
    return std::move(next->rule);
  }
  // Known code comes before Go's table, in which its signal trampoline is an ordinary function.
  if (const auto known = machine_.known_code.rule_without_cfi) {
    if (auto rule = known(code_, address)) return std::move(*rule);
  }
  if (binary_.go_table_) {
    if (auto rule = GoRule(*binary_.go_table_, machine_, address)) return std::move(*rule);
  }
  if (auto row = FromDebugFrame(address)) {
    return CorrectedGoRule(binary_.unusual_go_functions_, machine_, address, std::move(row->rule));
  }
  if (binary::IsJitDumpFile(binary_.file_.identity) || IsV8Builtin(address))
    return {.kind = arch::RuleKind::kFramePointer};
  return {.kind = arch::RuleKind::kNoUnwindInfo};
}

// V8's compiler makes its interpreter and builtins at build time, and they are linked into node as
// one block without CFI. A stripped binary does not name the block, but nothing else is as large.
bool BinaryRules::Reader::IsV8Builtin(ElfAddr address) {
  constexpr int64_t kStride = 16 << 10;
  constexpr int kProbes = 32;
  const binary::ElfFile& elf = *binary_.elf();
  int uncovered = 0;
  for (const int64_t stride : {kStride, -kStride}) {
    for (uint64_t at = Raw(address) + stride; uncovered < kProbes; at += stride, ++uncovered) {
      if (elf.BytesAt(ElfAddr{at}).empty() || FromEhFrame(ElfAddr{at})) break;
    }
  }
  return uncovered == kProbes && elf.has_eh_frame() && binary_.HasV8();
}

std::optional<Row> BinaryRules::Reader::FromEhFrame(ElfAddr address) {
  if (!binary_.elf()->has_eh_frame()) return std::nullopt;
  if (!eh_frame_) eh_frame_.emplace(*binary_.elf(), CfiReader::Section::kEhFrame);
  return eh_frame_->RowAt(address);
}

std::optional<Row> BinaryRules::Reader::FromDebugFrame(ElfAddr address) {
  if (!debug_frame_) {
    const binary::ElfFile* file = binary_.DebugFrame();
    if (file == nullptr) return std::nullopt;
    debug_frame_.emplace(*file, CfiReader::Section::kDebugFrame);
  }
  return debug_frame_->RowAt(address);
}

}  // namespace unwindfs::cfi
