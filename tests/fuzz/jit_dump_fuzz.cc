// Fuzzes the reader of jitdumps. Unwind tables are only cut out, since libdw's parser is not what
// is under test.
#include <algorithm>

#include "convert/base/check.h"
#include "convert/binary/jit_dump.h"

namespace unwindfs {
namespace {

bool IsPartOf(Bytes part, Bytes whole) {
  return part.empty() ||
         (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

// The record has room for the code after the name, so no code is in the name. The log may end in
// that code.
bool IsNameOfItsRecord(const binary::JitDump::Code& code, Bytes log) {
  constexpr size_t kBytesBeforeName = 56;
  const Bytes head(AsBytes(code.name).data() - kBytesBeforeName,
                   kBytesBeforeName + code.name.size() + 1);
  return IsPartOf(head, log) && head.size() + code.size <= Load<uint32_t>(&head[4]);
}

void CheckCodeAt(const binary::JitDump& dump, uint64_t address, Bytes log) {
  for (const binary::JitDump::Code* code : dump.CodeAt(address)) {
    CHECK(code->start <= address && address - code->start < code->size);
    CHECK(code->time_ns >= dump.first_time_ns());
    CHECK(IsPartOf(code->eh_frame, log) && IsPartOf(code->lines, log));
    CHECK(code->name.empty() || IsNameOfItsRecord(*code, log));
    if (const auto line = dump.LineAt(*code, address)) {
      const Bytes file = AsBytes(line->file);
      CHECK(!file.empty() && (IsPartOf(file, code->lines) || IsPartOf(file, AsBytes(code->name))));
    }
  }
}

// Every address in the log is one of its words, at some alignment.
void FuzzJitDump(Bytes log) {
  constexpr size_t kMostBytesProbed = 1024;
  const std::optional<binary::JitDump> dump = binary::JitDump::Parse(log);
  for (size_t at = 0; dump && at + 8 <= std::min(log.size(), kMostBytesProbed); ++at) {
    CheckCodeAt(*dump, Load<uint64_t>(&log[at]) + at % 3, log);
  }
}

}  // namespace
}  // namespace unwindfs

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  unwindfs::FuzzJitDump({data, size});
  return 0;
}
