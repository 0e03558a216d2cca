// One mapped file's binary and the rules found in it so far, shared by all processes and threads.
// Any thread may call it. Rules live as long as it does.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "convert/analysis/analyser.h"
#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/binary/go_table.h"
#include "convert/binary/locator.h"
#include "convert/cfi/cfi_reader.h"
#include "convert/cfi/row_cache.h"

namespace unwindfs::cfi {

class BinaryRules {
 public:
  // Derives rules for one thread, with libdw handles of its own.
  class Reader {
   public:
    explicit Reader(BinaryRules& binary);

    // `offset` is of an exact address, or of a return address minus 1.
    const arch::Rule& RuleAt(FileOffset offset);
    // From the instructions, for an address of which RuleAt knows nothing. Equal offsets can differ
    // in `is_exact`, which on x86 says where the instructions begin.
    const arch::Rule& AnalysedRuleAt(FileOffset offset, bool is_exact);
    std::optional<int64_t> FramePointerHeight(FileOffset offset, bool is_exact);
    // Whether the byte at `offset` ends a call that can have led to the frame at `callee`. Without
    // one, that frame is in another file.
    bool MayHaveCalled(FileOffset offset, std::optional<FileOffset> callee);
    // Whether the byte at `offset` ends a call, or comes just before a signal trampoline.
    bool MayBeReturnedTo(FileOffset offset);

   private:
    struct RuleHash {
      size_t operator()(const arch::Rule& rule) const;
    };

    const arch::Rule& StatedRule(ElfAddr address);
    const arch::Rule& Keep(arch::Rule rule) {
      return *distinct_rules_.insert(std::move(rule)).first;
    }
    Row Derive(ElfAddr address);
    arch::Rule DeriveWithoutEhFrame(ElfAddr address);
    bool IsV8Builtin(ElfAddr address);
    std::optional<Row> FromEhFrame(ElfAddr address);
    std::optional<Row> FromDebugFrame(ElfAddr address);

    BinaryRules& binary_;
    const arch::Machine& machine_;
    const arch::Code code_;
    analysis::Analyser analyser_;
    std::optional<CfiReader> eh_frame_;
    std::optional<CfiReader> debug_frame_;
    std::unordered_set<arch::Rule, RuleHash> distinct_rules_;
  };

  // Has `locator`, which it borrows, find the binary now and its debug file when that is needed.
  BinaryRules(const binary::BinaryLocator& locator, const process::MappedFile& file);

  const binary::BinaryVerdict& verdict() const { return located_.verdict; }
  const binary::ElfFile* elf() const { return located_.elf.get(); }

  // The binary must have been found, and be for a supported machine.
  Reader& NewReader();

 private:
  const binary::ElfFile* DebugFrame();
  bool HasV8();

  RowCache rows_;
  RowCache analysed_rows_;  // By twice the address, plus 1 if it is exact.
  const binary::BinaryLocator& locator_;
  const process::MappedFile file_;
  const binary::LocatedBinary located_;
  const std::optional<binary::GoTable> go_table_;
  const std::vector<binary::GoTable::Function> unusual_go_functions_;  // If there is no table.

  std::mutex mutex_;  // For what follows, and for the libelf handle of the binary.
  std::optional<std::unique_ptr<binary::ElfFile>> debug_frame_;
  std::optional<bool> has_v8_;
  std::vector<std::unique_ptr<Reader>> readers_;
};

}  // namespace unwindfs::cfi
