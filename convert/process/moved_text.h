// Notices when a program has moved a binary's code onto anonymous or huge pages at the same
// address, as servers do to save TLB misses. A recording shows only anonymous code where the
// binary's was. It shows the same when a library is unloaded and JIT code takes its place, since it
// has no record of munmap. So the code counts as the binary's only on evidence that the binary is
// still loaded:
//
//   - The binary is the program itself, which cannot be unloaded.
//   - The thread's last mapping was a buffer that can hold the code meanwhile, and nothing has been
//     mapped over what follows the code. Linux fills the gap that a library leaves from the top.
//   - perf found the process running, and the code lies in a gap between the binary's mappings.
//
// Records are applied in time order.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/perfdata/sideband.h"
#include "convert/process/mapped_file.h"
#include "convert/process/process_table.h"

namespace unwindfs::process {

class MovedText {
 public:
  // Gives a record that maps the binary again, to follow this one. `processes` has not been given
  // this one yet. The path lasts until the next call.
  std::optional<perf::Mmap> Apply(const perf::Sideband& record, const ProcessTable& processes);

 private:
  // Part of a file, where it was mapped.
  struct Piece {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t offset = 0;
    FileIdentity identity;
    bool is_code = false;

    uint64_t base() const { return start - offset; }
  };
  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
  };
  struct Process {
    std::optional<Piece> program;
    std::vector<Piece> libraries;  // The parts of them that have been moved.
    // Where the code of each library ends, with a hash of its path, until other memory is put
    // there.
    absl::btree_map<uint64_t, size_t> code_ends;
    // From the last records: a file, and the anonymous code after it.
    Piece last_file;
    Range last_code;
    // From the last record, if that mapped anonymous memory.
    Range buffer;
    uint32_t buffer_tid = 0;
  };

  static void NoteCodeEnds(const perf::Mmap& mmap, Process& process);
  static std::optional<Piece> MapFile(const perf::Mmap& mmap, Process& process);
  static std::optional<Piece> MapAnonymous(const perf::Mmap& mmap, Process& process,
                                           const ProcessTable& processes);

  absl::flat_hash_map<uint32_t, Process> processes_;
  Piece found_;
};

}  // namespace unwindfs::process
