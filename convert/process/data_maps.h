// Follows the mappings that are not executable. Their names tell which files a program had open,
// so a view shows one only when a sample's data address falls in it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "convert/base/range_map.h"
#include "convert/base/result.h"
#include "convert/perfdata/sideband.h"

namespace unwindfs::process {

class DataMaps {
 public:
  Result<> Apply(const perf::Sideband& record);

  // What is left of the mapping around the address, the first time that it is asked for. Its path
  // lasts as long as this object.
  std::optional<perf::Mmap> TakeIfUnshown(uint32_t pid, uint64_t address);

 private:
  struct Piece {
    uint64_t start = 0;
    uint64_t end = 0;
    std::shared_ptr<const perf::Mmap> mmap;
    bool is_shown = false;

    Piece From(uint64_t address) const { return {address, end, mmap, is_shown}; }
  };
  struct Process {
    RangeMap<Piece> pieces;
    // Not yet in `pieces`. Most processes end without a sample that has an address. Code has no
    // `mmap`, and only takes the place of data.
    std::vector<Piece> waiting;
    int64_t threads = 1;
    uint64_t exit_number = 0;  // 0 unless it is to be forgotten.

    RangeMap<Piece>& CurrentPieces();
  };
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Result<> Map(const perf::Mmap& mmap);
  void Exec(uint32_t pid);
  void ForkOrExit(const perf::Task& task);
  void NoteExit(uint32_t pid, Process& process);

  absl::flat_hash_map<uint32_t, Process> processes_;
  std::deque<std::pair<uint32_t, uint64_t>> exited_;  // Pids, with their exit numbers.
  uint64_t exits_ = 0;
  std::unordered_set<std::string, TextHash, std::equal_to<>> paths_;
};

}  // namespace unwindfs::process
