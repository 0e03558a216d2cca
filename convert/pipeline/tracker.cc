#include "convert/pipeline/tracker.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <utility>

#include "convert/perfdata/off_cpu.h"
#include "convert/sanitize/callchain.h"

namespace unwindfs::pipeline {
namespace {

// A task can sleep in the kernel for ever. Past this many, its samples go without their user
// frames, until the next reading.
constexpr size_t kMostHeldBatches = 512;

// perf asks for the address with every stack copy, but the kernel gives 0 for these events.
bool MayHaveDataAddresses(const perf::Event& event) {
  const perf::Attr& attr = event.attr;
  const bool has_none =
      attr.type == perf::kTypeSoftware &&
      (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK ||
       attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr.config == PERF_COUNT_SW_DUMMY);
  return attr.Samples(perf::kSampleAddr) && !has_none;
}

const process::AddressSpace* KeepAlive(const process::Snapshot& snapshot, Batch& batch) {
  constexpr size_t kRecent = 4;
  const auto recent = std::span(batch.snapshots).last(std::min(kRecent, batch.snapshots.size()));
  if (std::ranges::find(recent, snapshot) == recent.end()) batch.snapshots.push_back(snapshot);
  return snapshot.get();
}

}  // namespace

Tracker::Tracker(perf::Recording& recording, LateChains& late_chains)
    : recording_(recording),
      metadata_(recording.metadata()),
      processes_(metadata_),
      samples_data_addresses_(std::ranges::any_of(metadata_.events, MayHaveDataAddresses)),
      late_chains_(late_chains) {}

Result<bool> Tracker::Next(Batch& batch) {
  while (!at_end_ &&
         (held_.empty() || (held_.front().waiting > 0 && held_.size() < kMostHeldBatches))) {
    at_end_ = !TRY(Read(held_.emplace_back(HeldBatch{.batch = std::exchange(batch, {})})));
    if (at_end_) held_.pop_back();
  }
  if (held_.empty()) return false;
  StopWaiting(held_.front());
  batch = std::move(held_.front().batch);
  held_.pop_front();
  return true;
}

Result<bool> Tracker::Read(HeldBatch& held) {
  Batch& batch = held.batch;
  if (!TRY(recording_.Next(batch.input))) return false;
  TRY(held_command_.RemoveFrom(batch.input.records, metadata_));
  batch.progress = recording_.progress();
  const std::vector<perf::Record>& records = batch.input.records;
  for (uint32_t i = 0; i < records.size(); ++i) {
    // Sorting has let the records leave the CPU's cache. A sample's fields are at its two ends,
    // around its stack.
    constexpr size_t kAhead = 8;
    if (i + kAhead < records.size()) {
      const perf::Record& coming = records[i + kAhead];
      for (const size_t offset : {0, 64, 128, 192, 256}) __builtin_prefetch(coming.data + offset);
      __builtin_prefetch(coming.data + coming.size - 16);
    }
    if (records[i].type == perf::RecordType::kSample) {
      TRY(AddSample(records[i], held));
    } else {
      TRY(AddOther(i, batch));
    }
  }
  return true;
}

Result<> Tracker::AddSample(const perf::Record& record, HeldBatch& held) {
  Batch& batch = held.batch;
  SampleWork& work = batch.samples.emplace_back();
  const perf::Sample& sample = work.sample;
  TRY(perf::ParseSample(record, metadata_.events[record.event].attr, work.sample));
  if (perf::HasOffCpuPayload(metadata_.events[record.event])) {
    TRY(perf::LiftOffCpuPayload(record, work.sample));
    // The BPF program (off_cpu_dump) long wrote the tid first, where perf reads the pid.
    if (processes_.Code(sample.pid)->empty() && !processes_.Code(sample.tid)->empty()) {
      std::swap(work.sample.pid, work.sample.tid);
    }
  }
  work.spaces = {.user = KeepAlive(processes_.Code(sample.pid), batch),
                 .kernel = KeepAlive(processes_.Kernel(), batch)};
  work.jit = jit_lifetimes_.Find(sample.pid);
  if (sample.addr != 0) {
    if (const auto mmap = data_maps_.TakeIfUnshown(sample.pid, sample.addr)) {
      work.data_mapping = batch.data_mappings.size();
      batch.data_mappings.push_back(*mmap);
    }
  }
  if (const auto cookie = sanitize::DeferredCookie(sample.callchain)) {
    if (const auto late = late_chains_.find({*cookie, sample.tid}); late != late_chains_.end()) {
      work.deferred = Words(*batch.deferred_chains.emplace_back(late->second));
    } else {
      waiting_samples_[*cookie].push_back({&held, batch.samples.size() - 1});
      ++held.waiting;
    }
  }
  return {};
}

Result<> Tracker::AddOther(uint32_t index, Batch& batch) {
  const perf::Record& record = batch.input.records[index];
  const perf::Attr& attr = metadata_.events[record.event].attr;
  if (record.type == perf::RecordType::kCallchainDeferred) TRY(AddDeferredChain(record, attr));
  const perf::Sideband sideband = TRY(perf::ParseSideband(record, attr));
  jit_lifetimes_.Apply(sideband, attr);
  if (samples_data_addresses_) TRY(data_maps_.Apply(sideband));
  std::optional<perf::Mmap> moved = moved_text_.Apply(sideband, processes_);
  if (const auto mapping = TRY(processes_.Apply(sideband)))
    batch.mappings.emplace_back(index, *mapping);
  if (!moved) return {};
  if (const auto mapping = TRY(processes_.Apply(*moved))) {
    moved->path = mapping->file->identity.path;
    batch.moved_text.push_back({index, *moved, *mapping});
  }
  return {};
}

Result<> Tracker::AddDeferredChain(const perf::Record& record, const perf::Attr& attr) {
  auto [in, id] = TRY(perf::SplitSampleId(record, attr));
  const uint64_t cookie = in.U64();
  const Bytes frames = in.TakeWords(in.U64()).bytes();
  if (!in.ok()) return in.Fail("CALLCHAIN_DEFERRED record");
  const auto copy = std::make_shared<const Blob>(frames.begin(), frames.end());
  if (const auto given_up = tids_given_up_on_.find(cookie);
      given_up != tids_given_up_on_.end() &&
      (id.tid == perf::kNoPid || id.tid == given_up->second)) {
    late_chains_.try_emplace({cookie, given_up->second}, copy);
  }
  const auto waiting = waiting_samples_.find(cookie);
  if (waiting == waiting_samples_.end()) return {};
  std::erase_if(waiting->second, [&, tid = id.tid](const WaitingSample& entry) {
    SampleWork& work = entry.held->batch.samples[entry.sample];
    if (tid != perf::kNoPid && tid != work.sample.tid) return false;
    work.deferred = Words(*copy);
    entry.held->batch.deferred_chains.push_back(copy);
    --entry.held->waiting;
    return true;
  });
  if (waiting->second.empty()) waiting_samples_.erase(waiting);
  return {};
}

void Tracker::StopWaiting(HeldBatch& held) {
  if (held.waiting == 0) return;
  for (const SampleWork& work : held.batch.samples) {
    const auto cookie = sanitize::DeferredCookie(work.sample.callchain);
    const auto waiting = cookie ? waiting_samples_.find(*cookie) : waiting_samples_.end();
    if (waiting == waiting_samples_.end()) continue;
    std::erase_if(waiting->second, [&](const WaitingSample& entry) {
      if (entry.held != &held) return false;
      tids_given_up_on_[*cookie] = held.batch.samples[entry.sample].sample.tid;
      return true;
    });
    if (waiting->second.empty()) waiting_samples_.erase(waiting);
  }
}

}  // namespace unwindfs::pipeline
