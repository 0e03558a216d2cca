// A few hundred records on their way through a conversion, with what each stage adds to them.
//
//   Tracker (in order) -> Resolver (on any thread) -> Emitter (in order)
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "convert/base/stop.h"
#include "convert/perfdata/recording.h"
#include "convert/pipeline/unwinding.h"
#include "convert/process/jit_process.h"
#include "convert/process/process_table.h"
#include "convert/sanitize/anonymizer.h"

namespace unwindfs::pipeline {

// What the stages know about one sample.
struct SampleWork {
  // From the Tracker.
  perf::Sample sample;
  sanitize::CodeSpaces spaces;
  const process::JitProcess* jit = nullptr;
  Words deferred;
  std::optional<uint32_t> data_mapping;  // Index into Batch::data_mappings.

  // From the Resolver. These end the sample's part of Batch::chains, reads, slots and new_files.
  uint32_t chain_end = 0;
  uint32_t reads_end = 0;
  uint32_t slots_end = 0;
  uint32_t new_files_end = 0;
  // For a sample with a stack.
  uint32_t unwound_frames = 0;  // They end the chain, with a marker before any inferred ones.
  uint32_t jit_frames = 0;
  uint32_t analysed_frames = 0;
  uint32_t inferred_frames = 0;
  Stop stop = Stop::kReachedRoot;
  Digest chain_hash{};
  uint64_t stack_pointer = 0;  // If it has slots.
  const process::MappedFile* last_file = nullptr;
  // For a sample that LeafCallers has just looked at: the frame that it found, or none.
  bool sought_leaf_caller = false;
  std::optional<RuntimeAddr> leaf_caller;

  // Those of the sample's chain, less the marker. `room` may be used to hold them.
  std::span<const RuntimeAddr> UnwoundFrames(std::span<const RuntimeAddr> chain,
                                             std::vector<RuntimeAddr>& room) const {
    if (inferred_frames == 0) return chain.last(unwound_frames);
    room.assign(chain.end() - unwound_frames - 1, chain.end());
    room.erase(room.end() - inferred_frames - 1);
    return room;
  }
};

// A record that the view gains, to say that anonymous pages hold a binary's code.
struct MovedMapping {
  uint32_t after_record = 0;
  perf::Mmap mmap;
  process::Mapping mapping;
};

struct Batch {
  // From the Tracker.
  perf::RecordBatch input;
  std::vector<SampleWork> samples;
  std::vector<std::pair<uint32_t, process::Mapping>>
      mappings;  // With the index of the record that made it.
  std::vector<MovedMapping> moved_text;
  std::vector<perf::Mmap> data_mappings;
  std::vector<process::Snapshot> snapshots;  // Keep the samples' address spaces alive.
  std::vector<std::shared_ptr<const Blob>> deferred_chains;
  perf::Progress progress;

  // From the Resolver.
  std::vector<RuntimeAddr> chains;  // With their context markers.
  std::vector<uint16_t> reads;
  std::vector<uint16_t> slots;  // Of the chains that the stitcher is to see: see frame_slots.h.
  std::vector<const process::MappedFile*> new_files;  // Each file that a frame is in, once.
  uint64_t cut_frames = 0;
  Digest digest{};

  // Lets go of the recording's bytes, and keeps the room for the next use.
  void Clear() {
    input.records.clear();
    input.storage.clear();
    samples.clear();
    mappings.clear();
    moved_text.clear();
    data_mappings.clear();
    snapshots.clear();
    deferred_chains.clear();
    chains.clear();
    reads.clear();
    slots.clear();
    new_files.clear();
    cut_frames = 0;
    digest = {};
  }
};

}  // namespace unwindfs::pipeline
