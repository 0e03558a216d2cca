// Puts records in time order, in bounded memory.
//
// perf copies one CPU's buffer after another into the file, so the file is a series of sorted
// runs, and writes FINISHED_ROUND after each pass over the CPUs. Nothing that follows a round is
// older than the newest record of the round before it:
//
//   round 1        round 2          round 3
//   1 3 5 | 2 4    7 9 | 6 8 10     ...all newer than 5
//
// Where there are no rounds, the oldest records are let go when too many are held. If a record
// then comes too late, the sorter has learnt the input's disorder, with which another needs no
// rounds.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "convert/perfdata/byte_source.h"
#include "convert/perfdata/recording.h"

namespace unwindfs::perf {

class RoundSorter {
 public:
  struct Capacity {
    size_t records = 1 << 20;
    size_t buffer_bytes = 256 << 20;  // Of records that are in no file: piped or decompressed.
    // Rounds bound the disorder by themselves, so with them the above only guard against abuse.
    size_t factor_with_rounds = 8;
    size_t resident_file_bytes = 160 << 20;

    // Files that are read side by side each hold a few buffers, however well they are ordered.
    static Capacity ForFiles(size_t count) {
      Capacity capacity;
      capacity.records += (count - 1) * 4096;
      capacity.buffer_bytes += (count - 1) * (8 << 20);
      return capacity;
    }
  };

  // A record that was fetched from further on says nothing about the current round.
  enum Turn { kInTurn, kOutOfTurn };

  RoundSorter() = default;
  // `known_disorder_ns` is the disorder_ns() of an earlier reading of the same records.
  explicit RoundSorter(Capacity capacity, std::optional<uint64_t> known_disorder_ns = {})
      : capacity_(capacity), known_disorder_ns_(known_disorder_ns) {}

  // Records with equal times come out in the order they went in.
  void Push(const Record& record, const std::shared_ptr<const Block>& block, Turn turn = kInTurn);
  void EndRound();
  void EndInput();

  // Adds records whose turn has come, until the batch holds `size`.
  void Pop(RecordBatch& batch, size_t size);
  // Whether there is room for more before the next Pop.
  bool WantsInput() const;
  bool empty() const { return held_records_ == 0; }
  uint64_t late_records() const { return late_records_; }
  // The most by which a record has been older than one before it.
  uint64_t disorder_ns() const { return disorder_ns_; }

 private:
  // Sorted records of one block.
  struct Run {
    std::vector<Record> records;
    size_t next = 0;
    uint64_t serial = 0;
    std::shared_ptr<const Block> block;

    uint64_t time_ns() const { return records[next].time_ns; }
  };

  static bool IsLater(const Run& a, const Run& b);
  void CloseRun();
  void OpenRun(uint16_t part, const std::shared_ptr<const Block>& block);
  void Release(const Block& block);
  bool IsOverfull() const;

  Capacity capacity_;
  std::optional<uint64_t> known_disorder_ns_;
  std::vector<Run> heap_;
  Run open_;
  uint64_t runs_made_ = 0;
  std::map<const Block*, size_t> runs_by_block_;
  std::map<uint16_t, std::weak_ptr<const Block>> last_file_block_by_part_;
  size_t held_records_ = 0;
  size_t held_buffer_bytes_ = 0;
  size_t held_file_bytes_ = 0;
  bool has_rounds_ = false;
  uint64_t newest_ns_ = 0;
  uint64_t newest_of_last_round_ns_ = 0;
  uint64_t ready_ns_ = 0;    // Records up to this time can go.
  uint64_t overdue_ns_ = 0;  // Those up to this could go a round ago.
  uint64_t popped_ns_ = 0;
  uint64_t late_records_ = 0;
  uint64_t disorder_ns_ = 0;
};

}  // namespace unwindfs::perf
