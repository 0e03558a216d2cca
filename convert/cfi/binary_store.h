// The binaries of one conversion, each looked for once, when first needed. Any thread may call it,
// and its answers do not depend on the order of the calls.
#pragma once

#include <cstdint>
#include <memory>

#include "convert/binary/search.h"
#include "convert/process/jit_process.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::cfi {

class BinaryRules;
class JitSources;

// Files are told apart by MappedFile::index.
class BinaryStore {
 public:
  BinaryStore(binary::BinarySearch search, binary::RecordingFacts facts);
  ~BinaryStore();

  binary::BinaryVerdict Verdict(const process::MappedFile& file);
  BinaryRules& Get(const process::MappedFile& file);
  // What "[vdso]" is in a 32-bit task of a 64-bit kernel.
  BinaryRules& CompatVdso();
  // Processes are told apart by their addresses. For a sample of that time: see JitSources::Covers.
  std::shared_ptr<const JitSources> Jit(const process::JitProcess& process, uint64_t time_ns);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace unwindfs::cfi
