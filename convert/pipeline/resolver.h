// The second stage: gives each sample of a batch its whole callchain, by unwinding or from stored
// chains. Each thread has a Resolver of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/pipeline/batch.h"
#include "convert/pipeline/chain_codec.h"
#include "convert/pipeline/leaf_caller.h"
#include "convert/pipeline/stack_prefetcher.h"
#include "convert/pipeline/stitch_plan.h"
#include "convert/unwind/frame_slots.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs::pipeline {

struct StoredChains {
  const Unwinding* unwinding = nullptr;
  std::vector<EncodedChain> chains;
};

Failure StaleChains();

class Resolver {
 public:
  // Either may be null. With both, a sample gets the better of its two chains.
  Resolver(const perf::Metadata& metadata, const StitchPlan& plan, cfi::BinaryStore* binaries,
           const StoredChains* stored);

  Result<> Resolve(Batch& batch);

 private:
  Result<> ResolveSample(const perf::Record& record, SampleWork& work, Batch& batch);
  Result<unwind::Unwound> FindUserFrames(const perf::Record& record, const SampleWork& work);
  Result<unwind::Unwound> StoredFrames(const perf::Record& record);
  Result<> AddLeafCaller(const perf::Record& record, size_t chain_begin, SampleWork& work,
                         Batch& batch);
  void NoteFiles(std::span<const RuntimeAddr> chain, SampleWork& work, Batch& batch);
  void NoteFile(const process::Mapping* mapping, Batch& batch);
  Result<> DigestStackSample(const perf::Record& record, const perf::Sample& sample,
                             std::span<const uint16_t> reads, Batch& batch);

  const perf::Metadata& metadata_;
  const StitchPlan& plan_;
  std::optional<unwind::Unwinder> unwinder_;
  const StoredChains* stored_ = nullptr;
  ChainDecoder decoder_;
  LeafCallers leaf_callers_{metadata_};
  StackPrefetcher prefetcher_{metadata_.Text(perf::Feature::kArch)};
  unwind::SlotFinder slot_finder_{metadata_.Text(perf::Feature::kArch)};
  RuntimeAddr leaf_{};
  ByteWriter scratch_;
  uint64_t batch_number_ = 0;
  std::vector<uint64_t> last_batch_of_file_;  // By MappedFile::index.
};

}  // namespace unwindfs::pipeline
