// The second stage: gives each sample of a batch its whole callchain, by unwinding or from stored
// chains. Each thread has a Resolver of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/pipeline/batch.h"
#include "convert/pipeline/chain_codec.h"
#include "convert/pipeline/stack_prefetcher.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs {

struct StoredChains {
  const Unwinding* unwinding = nullptr;
  std::vector<EncodedChain> chains;
};

Failure StaleChains();

class Resolver {
 public:
  Resolver(const Metadata& metadata, BinaryStore& binaries);
  Resolver(const Metadata& metadata, const StoredChains& stored);

  Result<> Resolve(Batch& batch);

 private:
  Result<> ResolveSample(const Record& record, SampleWork& work, Batch& batch);
  Result<Unwound> FindUserFrames(const Record& record, const SampleWork& work);
  void NoteFiles(std::span<const RuntimeAddr> chain, SampleWork& work, Batch& batch);
  void NoteFile(const Mapping* mapping, Batch& batch);
  Result<> DigestStackSample(const Record& record, const Sample& sample,
                             std::span<const uint16_t> reads, Batch& batch);

  const Metadata& metadata_;
  std::optional<Unwinder> unwinder_;
  const StoredChains* stored_ = nullptr;
  ChainDecoder decoder_;
  StackPrefetcher prefetcher_{metadata_.Text(Feature::kArch)};
  RuntimeAddr leaf_{};
  ByteWriter scratch_;
  uint64_t batch_number_ = 0;
  std::vector<uint64_t> last_batch_of_file_;  // By MappedFile::index.
};

}  // namespace unwindfs
