// The first stage: reads records in time order, follows the processes, and gives each sample the
// address spaces of its moment. One thread at a time may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "convert/perfdata/recording.h"
#include "convert/pipeline/batch.h"
#include "convert/pipeline/held_command.h"
#include "convert/process/data_maps.h"
#include "convert/process/jit_lifetimes.h"
#include "convert/process/moved_text.h"
#include "convert/process/process_table.h"

namespace unwindfs::pipeline {

// Deferred user frames that came after their samples had gone on, by cookie and tid.
using LateChains = absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::shared_ptr<const Blob>>;

class Tracker {
 public:
  // It uses the late chains of an earlier reading, and adds those that it finds.
  Tracker(perf::Recording& recording, LateChains& late_chains);

  // Fills a cleared batch. False at the end.
  Result<bool> Next(Batch& batch);

  const process::JitLifetimes& jit_lifetimes() const { return jit_lifetimes_; }

 private:
  // A batch is held back while a sample in it lacks the user frames that the kernel deferred.
  struct HeldBatch {
    Batch batch;
    size_t waiting = 0;
  };
  struct WaitingSample {
    HeldBatch* held;
    size_t sample;
  };

  Result<bool> Read(HeldBatch& held);
  Result<> AddSample(const perf::Record& record, HeldBatch& held);
  // `index` is that of the record in the batch.
  Result<> AddOther(uint32_t index, Batch& batch);
  Result<> AddDeferredChain(const perf::Record& record, const perf::Attr& attr);
  void StopWaiting(HeldBatch& held);

  perf::Recording& recording_;
  const perf::Metadata& metadata_;
  HeldCommand held_command_;
  process::ProcessTable processes_;
  process::DataMaps data_maps_;
  process::MovedText moved_text_;
  process::JitLifetimes jit_lifetimes_;
  bool samples_data_addresses_ = false;
  std::deque<HeldBatch> held_;
  absl::flat_hash_map<uint64_t, std::vector<WaitingSample>> waiting_samples_;  // By cookie.
  absl::flat_hash_map<uint64_t, uint32_t> tids_given_up_on_;                   // By cookie.
  LateChains& late_chains_;
  bool at_end_ = false;
};

}  // namespace unwindfs::pipeline
