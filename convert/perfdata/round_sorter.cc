#include "convert/perfdata/round_sorter.h"

#include <algorithm>
#include <utility>

namespace unwindfs::perf {

bool RoundSorter::IsLater(const Run& a, const Run& b) {
  return std::pair(a.time_ns(), a.serial) > std::pair(b.time_ns(), b.serial);
}

void RoundSorter::Push(const Record& record, const std::shared_ptr<const Block>& block, Turn turn) {
  if (!open_.records.empty() &&
      (record.time_ns < open_.records.back().time_ns || block != open_.block)) {
    CloseRun();
  }
  if (open_.records.empty()) OpenRun(record.part, block);
  open_.records.push_back(record);
  ++held_records_;
  if (turn == kInTurn) newest_ns_ = std::max(newest_ns_, record.time_ns);
  if (record.time_ns != 0 && record.time_ns < newest_ns_) {
    disorder_ns_ = std::max(disorder_ns_, newest_ns_ - record.time_ns);
    if (record.time_ns < popped_ns_) ++late_records_;
  }
  if (known_disorder_ns_) {
    overdue_ns_ = ready_ns_ = newest_ns_ - std::min(newest_ns_, *known_disorder_ns_);
  }
}

void RoundSorter::OpenRun(uint16_t part, const std::shared_ptr<const Block>& block) {
  open_.serial = runs_made_++;
  open_.block = block;
  if (runs_by_block_[block.get()]++ > 0) return;
  (block->is_file() ? held_file_bytes_ : held_buffer_bytes_) += block->size();
  if (!block->is_file()) return;
  const auto scanned = std::exchange(last_file_block_by_part_[part], block).lock();
  if (scanned && held_file_bytes_ > capacity_.resident_file_bytes) scanned->DropPages();
}

void RoundSorter::Release(const Block& block) {
  if (--runs_by_block_[&block] > 0) return;
  runs_by_block_.erase(&block);
  (block.is_file() ? held_file_bytes_ : held_buffer_bytes_) -= block.size();
}

void RoundSorter::CloseRun() {
  if (open_.records.empty()) return;
  heap_.push_back(std::exchange(open_, {}));
  std::ranges::push_heap(heap_, IsLater);
}

void RoundSorter::EndRound() {
  if (known_disorder_ns_) return;
  has_rounds_ = true;
  overdue_ns_ = ready_ns_;
  ready_ns_ = std::exchange(newest_of_last_round_ns_, newest_ns_);
}

void RoundSorter::EndInput() { ready_ns_ = UINT64_MAX; }

bool RoundSorter::IsOverfull() const {
  const size_t factor = has_rounds_ || known_disorder_ns_ ? capacity_.factor_with_rounds : 1;
  return held_records_ > capacity_.records * factor ||
         held_buffer_bytes_ > capacity_.buffer_bytes * factor;
}

bool RoundSorter::WantsInput() const {
  return !IsOverfull() && (heap_.empty() || heap_.front().time_ns() > overdue_ns_);
}

void RoundSorter::Pop(RecordBatch& batch, size_t size) {
  CloseRun();
  const auto is_due = [&](const Run& run) {
    return batch.records.size() < size && (run.time_ns() <= ready_ns_ || IsOverfull());
  };
  while (!heap_.empty() && is_due(heap_.front())) {
    std::ranges::pop_heap(heap_, IsLater);
    Run& run = heap_.back();
    if (std::ranges::find(batch.storage, run.block) == batch.storage.end()) {
      batch.storage.push_back(run.block);
    }
    do {
      popped_ns_ = std::max(popped_ns_, run.time_ns());
      batch.records.push_back(run.records[run.next++]);
      --held_records_;
    } while (run.next < run.records.size() && is_due(run) && !IsLater(run, heap_.front()));

    if (run.next < run.records.size()) {
      std::ranges::push_heap(heap_, IsLater);
    } else {
      Release(*run.block);
      heap_.pop_back();
    }
  }
}

}  // namespace unwindfs::perf
