#include "convert/cfi/binary.h"

#include "convert/cfi/aarch64_frames.h"
#include "convert/cfi/debug_frame.h"
#include "convert/cfi/known_code.h"

namespace unwindfs::cfi {

Binary::Binary(const binary::BinaryLocator& locator, const process::MappedFile& file)
    : locator_(locator), file_(file), located_(locator.Locate(file)) {}

Binary::Reader& Binary::NewReader() {
  const std::lock_guard lock(mutex_);
  return *readers_.emplace_back(std::make_unique<Reader>(*this));
}

const binary::ElfFile* Binary::DebugFrame() {
  const std::lock_guard lock(mutex_);
  if (debug_frame_) return debug_frame_->get();
  debug_frame_ = ExtractDebugFrame(*elf());
  if (*debug_frame_ != nullptr) {
    go_functions_ = GoFunctions(*elf(), *elf());
  } else if (!binary::IsJitDumpFile(file_.identity)) {
    const auto separate = locator_.FindDebugFile(
        file_.identity, *elf(), [](const binary::ElfFile& file) { return file.has_debug_frame(); },
        file_.first_pid);
    if (separate) {
      debug_frame_ = ExtractDebugFrame(*separate);
      go_functions_ = GoFunctions(*elf(), *separate);
    }
  }
  return debug_frame_->get();
}

bool Binary::HasV8() {
  const std::lock_guard lock(mutex_);
  if (!has_v8_) {
    has_v8_ =
        AsText(elf()->SectionBytes(".dynstr")).find("_ZN2v87Isolate") != std::string_view::npos;
  }
  return *has_v8_;
}

size_t Binary::Reader::RuleHash::operator()(const Rule& rule) const {
  return uint64_t{rule.saved_mask} << 32 ^ static_cast<uint64_t>(rule.cfa_offset) << 6 ^
         rule.cfa_register ^ rule.recoveries.size();
}

const Rule& Binary::Reader::RuleAt(FileOffset offset) {
  const std::optional<ElfAddr> address = binary_.elf()->AddressOf(offset);
  if (!address) return PlainRule<RuleKind::kNoUnwindInfo>();
  const Rule& stated = StatedRule(*address);
  // On aarch64 only an exact address is a multiple of 4.
  const binary::ElfFile& elf = *binary_.elf();
  const bool is_cfi = stated.kind == RuleKind::kOffsets || stated.kind == RuleKind::kExpressions;
  if (elf.machine() != EM_AARCH64 || Raw(*address) % 4 != 0 || !is_cfi || stated.is_signal_frame)
    return stated;
  std::optional<Rule> better = Aarch64EpilogueRule(elf, *address);
  if (!better) better = Aarch64PrologueRule(elf, *address, stated);
  return better ? *distinct_rules_.insert(std::move(*better)).first : stated;
}

const Rule& Binary::Reader::StatedRule(ElfAddr address) {
  if (const Rule* known = binary_.rows_.Find(address)) return *known;
  // Two threads may both get here, and derive equal rules.
  Row row = Derive(address);
  const Rule& rule = *distinct_rules_.insert(std::move(row.rule)).first;
  binary_.rows_.Add(address, row.size, rule);
  return rule;
}

Row Binary::Reader::Derive(ElfAddr address) {
  const binary::ElfFile& elf = *binary_.elf();
  std::optional<Row> row = FromEhFrame(address);
  if (!row) return {DeriveWithoutEhFrame(address)};
  if (row->rule.kind == RuleKind::kOffsets && binary_.file_.kind != process::FileKind::kVdso)
    return std::move(*row);
  // Where the vdso of aarch64 has CFI for its signal trampoline, that skips the interrupted frame.
  if (elf.machine() == EM_AARCH64 && binary_.file_.kind == process::FileKind::kVdso) {
    if (auto rule = SignalReturnRule(elf, address)) return {std::move(*rule)};
  }
  AvoidRedZone(elf, address, row->rule);
  return {std::move(row->rule)};
}

Rule Binary::Reader::DeriveWithoutEhFrame(ElfAddr address) {
  const binary::ElfFile& elf = *binary_.elf();
  // A handler returns to a trampoline's first byte. Not every trampoline's CFI starts a byte early.
  if (auto next = FromEhFrame(ElfAddr{Raw(address) + 1}); next && next->rule.is_signal_frame) {
    return std::move(next->rule);
  }
  if (IsCoroutineRoot(elf, address)) return {.kind = RuleKind::kRoot};
  // Go's .debug_frame describes its trampoline as an ordinary function.
  if (auto rule = SignalReturnRule(elf, address)) return std::move(*rule);
  if (auto rule = StubRule(elf, address)) return std::move(*rule);
  if (auto rule = CrtBeginRule(elf, address)) return std::move(*rule);
  if (auto row = FromDebugFrame(address)) {
    return binary_.go_functions_.Correct(address, std::move(row->rule));
  }
  if (binary::IsJitDumpFile(binary_.file_.identity) || IsV8Builtin(address))
    return {.kind = RuleKind::kFramePointer};
  // The dynamic linker's _start has no CFI to say that it is the root.
  if (IsNearEntryPoint(elf, address) && !FromEhFrame(elf.entry()) && !FromDebugFrame(elf.entry())) {
    return {.kind = RuleKind::kRoot};
  }
  return {.kind = RuleKind::kNoUnwindInfo};
}

// V8's compiler makes its interpreter and builtins at build time, and they are linked into node as
// one block without CFI. A stripped binary does not name the block, but nothing else is as large.
bool Binary::Reader::IsV8Builtin(ElfAddr address) {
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

std::optional<Row> Binary::Reader::FromEhFrame(ElfAddr address) {
  if (!binary_.elf()->has_eh_frame()) return std::nullopt;
  if (!eh_frame_) eh_frame_.emplace(*binary_.elf(), CfiReader::Section::kEhFrame);
  return eh_frame_->RowAt(address);
}

std::optional<Row> Binary::Reader::FromDebugFrame(ElfAddr address) {
  if (!debug_frame_) {
    const binary::ElfFile* file = binary_.DebugFrame();
    if (file == nullptr) return std::nullopt;
    debug_frame_.emplace(*file, CfiReader::Section::kDebugFrame);
  }
  return debug_frame_->RowAt(address);
}

}  // namespace unwindfs::cfi
