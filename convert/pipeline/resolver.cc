#include "convert/pipeline/resolver.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "convert/profile/worth.h"
#include "convert/sanitize/callchain.h"

namespace unwindfs::pipeline {
namespace {

Digest Hash(Bytes bytes, uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return {hash.low64, hash.high64};
}

// A sum does not depend on the order in which records are sorted, which a later release may change.
void AddToDigest(const perf::Record& record, Bytes bytes, Digest& digest) {
  const Digest hash = Hash(bytes, 0);
  const uint64_t weight = 2 * (record.offset + record.ordinal + (uint64_t{record.part} << 48)) + 1;
  digest[0] += hash[0] * weight;
  digest[1] += hash[1];
}

profile::Worth WorthOf(const unwind::Unwound& chain) {
  return {.frames = chain.frames.size(), .facts = chain.stop == Stop::kReachedRoot ? 1U : 0U};
}

}  // namespace

Failure StaleChains() {
  return Failure(
      Error{.kind = ErrorKind::kStale, .message = "it is not the recording that was unwound"});
}

Resolver::Resolver(const perf::Metadata& metadata, const StitchPlan& plan,
                   cfi::BinaryStore* binaries, const StoredChains* stored)
    : metadata_(metadata), plan_(plan), stored_(stored) {
  if (binaries != nullptr) unwinder_.emplace(metadata.Text(perf::Feature::kArch), *binaries);
}

Result<> Resolver::Resolve(Batch& batch) {
  ++batch_number_;
  size_t next = 0;
  for (const perf::Record& record : batch.input.records) {
    if (record.type == perf::RecordType::kSample) {
      if (next + 1 < batch.samples.size()) prefetcher_.Prefetch(batch.samples[next + 1].sample);
      TRY(ResolveSample(record, batch.samples[next++], batch));
    } else if (perf::IsKernelRecord(record.type) || record.type == perf::RecordType::kBuildId) {
      AddToDigest(record, record.bytes(), batch.digest);
    }
  }
  return {};
}

Result<> Resolver::ResolveSample(const perf::Record& record, SampleWork& work, Batch& batch) {
  const perf::Sample& sample = work.sample;
  unwind::Unwound unwound;
  if (metadata_.events[record.event].attr.Samples(perf::kSampleStackUser)) {
    unwound = TRY(FindUserFrames(record, work));
    TRY(DigestStackSample(record, sample, unwound.reads, batch));
    prefetcher_.Learn(sample, unwound.reads);
    work.unwound_frames = static_cast<uint32_t>(unwound.frames.size());
    work.jit_frames = unwound.jit_frames;
    work.analysed_frames = unwound.analysed_frames;
    work.inferred_frames = unwound.inferred_frames;
    work.stop = unwound.stop;
    if (plan_.Weight(record) > 0)
      work.stack_pointer = slot_finder_.Append(sample, unwound, batch.slots);
    if (unwinder_) {
      const uint64_t seed =
          Hash(BytesOf(unwound.reads), 0)[0] +
          (uint64_t{unwound.inferred_frames} << 40 | uint64_t{unwound.analysed_frames} << 24 |
           uint64_t{unwound.jit_frames} << 8 | static_cast<uint8_t>(unwound.stop));
      work.chain_hash = Hash(BytesOf(unwound.frames), 0);
      work.chain_hash[0] += seed;
      batch.reads.insert(batch.reads.end(), unwound.reads.begin(), unwound.reads.end());
    }
  } else {
    // Stored digests have the ordinals only of samples with a stack.
    AddToDigest({.offset = record.offset, .part = record.part}, record.bytes(), batch.digest);
  }

  const size_t chain_begin = batch.chains.size();
  batch.cut_frames += sanitize::JoinCallchain({.recorded = sample.callchain,
                                               .deferred = work.deferred,
                                               .unwound = unwound.frames,
                                               .mode = perf::CpuModeOf(sample.misc)},
                                              *work.spaces.user, batch.chains);
  if (unwound.inferred_frames > 0) {
    batch.chains.insert(batch.chains.end() - unwound.inferred_frames,
                        RuntimeAddr{perf::kContextUser});
  }
  if (leaf_callers_.Concerns(record.event)) TRY(AddLeafCaller(record, chain_begin, work, batch));
  if (!plan_.IsAnchor(record.event))
    NoteFiles(std::span(batch.chains).subspan(chain_begin), work, batch);
  work.chain_end = static_cast<uint32_t>(batch.chains.size());
  work.reads_end = static_cast<uint32_t>(batch.reads.size());
  work.slots_end = static_cast<uint32_t>(batch.slots.size());
  work.new_files_end = static_cast<uint32_t>(batch.new_files.size());
  return {};
}

Result<unwind::Unwound> Resolver::StoredFrames(const perf::Record& record) {
  const auto& parts = stored_->unwinding->sample_chains;
  if (record.part >= parts.size() || record.ordinal >= parts[record.part].size()) {
    return StaleChains();
  }
  return decoder_.Decode(stored_->chains, parts[record.part][record.ordinal]);
}

// Finding the caller takes the leaf's binary, so it is stored as the sample's unwound chain.
Result<> Resolver::AddLeafCaller(const perf::Record& record, size_t chain_begin, SampleWork& work,
                                 Batch& batch) {
  std::span<const RuntimeAddr> caller;
  // The first release stored none.
  if (stored_ != nullptr && !stored_->chains.empty()) caller = TRY(StoredFrames(record)).frames;
  if (unwinder_) {
    const auto chain = std::span(batch.chains).subspan(chain_begin);
    if (caller.empty()) {
      caller = leaf_callers_.Find(work.sample, chain, *work.spaces.user, *unwinder_).frames;
    }
    work.sought_leaf_caller = true;
    if (!caller.empty()) work.leaf_caller = caller[0];
    work.chain_hash = Hash(BytesOf(caller), 0);
  }
  LeafCallers::Insert(caller, chain_begin, batch.chains);
  return {};
}

Result<unwind::Unwound> Resolver::FindUserFrames(const perf::Record& record,
                                                 const SampleWork& work) {
  if (!unwinder_) return StoredFrames(record);

  // The view's sample loses the stack and registers, and gains a count, a marker and the frames.
  const perf::Sample& sample = work.sample;
  const size_t kept =
      record.size - sample.stack_area.size() - sample.user_regs.values.bytes().size();
  const size_t max_frames = (perf::kMaxRecordSize - std::min(perf::kMaxRecordSize - 8, kept)) / 8;
  unwind::Unwound unwound = unwinder_->Unwind(sample.user_regs, sample.stack, *work.spaces.user,
                                              max_frames, {work.jit, sample.time_ns});
  if (unwound.frames.empty() && perf::CpuModeOf(sample.misc) == perf::CpuMode::kUser &&
      sample.ip != 0 && sample.callchain.empty()) {
    leaf_ = RuntimeAddr{sample.ip};
    unwound.frames = {&leaf_, 1};
  }
  if (stored_ == nullptr) return unwound;
  const unwind::Unwound stored = TRY(StoredFrames(record));
  // Release 1 took a 0 in the middle of a stack for a root.
  if (unwound.stop == Stop::kBadUnwindInfo && std::ranges::equal(unwound.frames, stored.frames)) {
    return unwound;
  }
  return WorthOf(unwound).IsBetterThan(WorthOf(stored)) ? unwound : stored;
}

Result<> Resolver::DigestStackSample(const perf::Record& record, const perf::Sample& sample,
                                     std::span<const uint16_t> reads, Batch& batch) {
  const Bytes bytes = record.bytes();
  const size_t area_begin =
      sample.stack_area.empty() ? bytes.size() : sample.stack_area.data() - bytes.data();
  scratch_.Clear();
  scratch_.Append(bytes.first(area_begin));
  scratch_.Append(bytes.subspan(area_begin + sample.stack_area.size()));
  const size_t word_size = sample.user_regs.abi == perf::kAbi32 ? 4 : 8;
  uint8_t* out = scratch_.Extend(reads.size() * 8);
  for (const uint16_t offset : reads) {
    if (offset + word_size > sample.stack.size()) return StaleChains();
    const uint8_t* at = &sample.stack[offset];
    const uint64_t word = word_size == 8 ? Load<uint64_t>(at) : Load<uint32_t>(at);
    std::memcpy(out, &word, sizeof word);
    out += sizeof word;
  }
  AddToDigest(record, scratch_.bytes(), batch.digest);
  return {};
}

void Resolver::NoteFiles(std::span<const RuntimeAddr> chain, SampleWork& work, Batch& batch) {
  const perf::Sample& sample = work.sample;
  const process::Mapping* mapping = nullptr;
  const auto note = [&](uint64_t address) {
    if (mapping != nullptr && mapping->Contains(RuntimeAddr{address})) return;
    mapping = work.spaces.Find(RuntimeAddr{address});
    NoteFile(mapping, batch);
  };
  note(sample.ip);
  for (size_t i = 0; i < sample.branches.size(); i += 3) {
    note(sample.branches[i]);
    note(sample.branches[i + 1]);
  }
  for (const RuntimeAddr entry : chain) {
    if (!perf::IsContextMarker(Raw(entry))) note(Raw(entry));
  }
  if (work.unwound_frames > 0 && mapping != nullptr) work.last_file = mapping->file;
}

void Resolver::NoteFile(const process::Mapping* mapping, Batch& batch) {
  if (mapping == nullptr) return;
  const uint32_t index = mapping->file->index;
  if (index >= last_batch_of_file_.size()) last_batch_of_file_.resize(size_t{index} + 1);
  if (std::exchange(last_batch_of_file_[index], batch_number_) != batch_number_) {
    batch.new_files.push_back(mapping->file);
  }
}

}  // namespace unwindfs::pipeline
