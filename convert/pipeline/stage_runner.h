// Runs the stages of a conversion on several threads. Every thread does every stage, so a
// batch tends to stay in one core's cache and no thread waits for a stage of its own to have work.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "convert/base/result.h"

namespace unwindfs::pipeline {

// A Batch is used again after a call of its Clear.
template <typename Batch>
struct Stages {
  std::function<Result<bool>(Batch&)> first;  // One at a time. False at the end.
  std::function<Result<>(Batch&, unsigned thread)> middle = [](Batch&, unsigned) {
    return Result<>();
  };
  std::function<Result<>(const Batch&)> last;  // One at a time, in the order of the first.
};

template <typename Batch>
class StageRunner {
 public:
  // Several slots for each thread, so that one slow batch does not stop the others.
  StageRunner(const Stages<Batch>& stages, unsigned threads)
      : stages_(stages), slots_(threads * 8) {}

  void Work(unsigned thread) {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      if (!is_writing_ && SlotOf(written_).is_ready) {
        Write(lock);
      } else if (!is_reading_ && !at_end_ && read_ - written_ < slots_.size()) {
        ReadAndResolve(lock, thread);
      } else if (at_end_ && read_ == written_) {
        break;
      } else {
        changed_.wait(lock);
      }
    }
  }

  Result<> result() const { return result_; }

 private:
  struct Slot {
    std::unique_ptr<Batch> batch;
    Result<> result;
    bool is_ready = false;
  };

  Slot& SlotOf(uint64_t number) { return slots_[number % slots_.size()]; }

  void ReadAndResolve(std::unique_lock<std::mutex>& lock, unsigned thread) {
    is_reading_ = true;
    if (spare_.empty()) spare_.push_back(std::make_unique<Batch>());
    std::unique_ptr<Batch> batch = std::move(spare_.back());
    spare_.pop_back();
    lock.unlock();
    const Result<bool> read = stages_.first(*batch);
    lock.lock();
    is_reading_ = false;
    at_end_ = !read.value_or(false);
    changed_.notify_all();
    if (read && !*read) return;

    Slot& slot = SlotOf(read_++);
    lock.unlock();
    slot.result = read ? stages_.middle(*batch, thread) : Failure(read.error());
    slot.batch = std::move(batch);
    lock.lock();
    slot.is_ready = true;
  }

  void Write(std::unique_lock<std::mutex>& lock) {
    is_writing_ = true;
    Slot& slot = SlotOf(written_);
    lock.unlock();
    const Result<> result = slot.result ? stages_.last(*slot.batch) : slot.result;
    slot.batch->Clear();
    lock.lock();
    spare_.push_back(std::move(slot.batch));
    slot.is_ready = false;
    is_writing_ = false;
    ++written_;
    result_ = result;
    stopped_ = !result;
    changed_.notify_all();
  }

  const Stages<Batch>& stages_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<Batch>> spare_;
  uint64_t read_ = 0;
  uint64_t written_ = 0;
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool at_end_ = false;
  bool stopped_ = false;
  Result<> result_;
};

// The calling thread is one of the `threads`. Of several errors, gives that of the earliest batch.
template <typename Batch>
Result<> RunStages(const Stages<Batch>& stages, unsigned threads) {
  StageRunner<Batch> runner(stages, threads);
  {
    std::vector<std::jthread> helpers;
    try {
      for (unsigned i = 1; i < threads; ++i) helpers.emplace_back([&runner, i] { runner.Work(i); });
    } catch (const std::system_error&) {
      // The system allows no more threads. Those that there are give the same result.
    }
    runner.Work(0);
  }
  return runner.result();
}

}  // namespace unwindfs::pipeline
