#include "convert/pipeline/convert.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "convert/binary/held_files.h"
#include "convert/cfi/binary_rules.h"
#include "convert/cfi/binary_store.h"
#include "convert/pipeline/emitter.h"
#include "convert/pipeline/facts.h"
#include "convert/pipeline/hindsight.h"
#include "convert/pipeline/resolver.h"
#include "convert/pipeline/stage_runner.h"
#include "convert/pipeline/tracker.h"

namespace unwindfs::pipeline {
namespace {

using Verdicts = std::map<process::FileIdentity, binary::BinaryVerdict>;

Verdicts VerdictsIn(const Unwinding* stored) {
  Verdicts verdicts;
  if (stored == nullptr) return verdicts;
  for (const BinaryUse& use : stored->binaries) verdicts.emplace(use.identity, use.verdict);
  return verdicts;
}

// Nothing if it has gained hindsight, and so would be better done again. A pipe cannot be, and the
// report of a view goes by the order that its samples have.
Result<std::optional<Conversion>> ConvertOnce(const perf::RecordingFiles& files,
                                              const ConvertOptions& options, Hindsight& hindsight,
                                              int output_fd) {
  perf::Recording recording = TRY(perf::Recording::Open(files, hindsight.disorder_ns()));
  const perf::Metadata& metadata = recording.metadata();
  const perf::TracingData tracing = metadata.tracing_data.empty()
                                        ? perf::TracingData()
                                        : TRY(perf::ParseTracingData(metadata.tracing_data));
  binary::RecordingFacts facts = GatherFacts(files, metadata, options.ended_ns);
  const unsigned threads = std::max(1U, options.threads);

  // Declared first, since it owns the files that the others point to.
  Tracker tracker(recording, hindsight.late_chains());
  StoredChains stored{.unwinding = options.stored};
  if (options.stored != nullptr) stored.chains = TRY(SplitChains(options.stored->chains));
  const bool unwinds = options.stored == nullptr || options.unwinds_again;
  binary::BinarySearch search =
      unwinds ? binary::HoldFilesOf(recording, options.search, facts) : options.search;
  const auto binaries = unwinds ? std::make_shared<cfi::BinaryStore>(search, facts) : nullptr;
  const StitchPlan plan(metadata, options.view);
  std::deque<Resolver> resolvers;
  while (resolvers.size() < threads) {
    resolvers.emplace_back(metadata, plan, binaries.get(), options.stored ? &stored : nullptr);
  }

  OpenedBinaries opened{.owner = binaries};
  const Verdicts earlier = VerdictsIn(options.stored);
  const auto verdict_of = [&](const process::MappedFile& file) {
    binary::BinaryVerdict verdict{.build_id = file.identity.build_id};
    if (unwinds && !options.trusts_build_ids) {
      verdict = binaries->Verdict(file);
      opened.files.emplace(file.identity, OpenedBinary{binaries->Get(file).elf(), file.first_pid});
    }
    const auto known = earlier.find(file.identity);
    const bool stays = known != earlier.end() && (known->second.was_used() || !verdict.was_used());
    return stays ? known->second : verdict;
  };
  Emitter emitter(metadata, tracing, options, plan, verdict_of, output_fd);
  TRY(emitter.Begin());
  TRY(RunStages<Batch>(
      {.first = [&](Batch& batch) { return tracker.Next(batch); },
       .middle = [&](Batch& batch, unsigned thread) { return resolvers[thread].Resolve(batch); },
       .last = [&](const Batch& batch) { return emitter.Emit(batch); }},
      threads));
  const perf::ReadSummary summary = recording.summary();
  if (recording.progress().total_bytes != 0 && !options.trusts_build_ids) {
    const bool is_done_again = TRY(hindsight.WantsAnotherReading(summary));
    if (is_done_again) return std::nullopt;
  }
  Conversion conversion = TRY(emitter.Finish(summary));
  conversion.report.recording_bytes = recording.progress().done_bytes;
  if (options.view.policy == sanitize::Policy::kStandard && !facts.is_pipe && !metadata.clock) {
    conversion.report.modified_ns = std::max<int64_t>(facts.modified_ns, 0);
  }
  conversion.opened = std::move(opened);
  conversion.search = std::move(search);
  conversion.facts = std::move(facts);
  conversion.facts.jit_processes = tracker.jit_lifetimes().by_pid();
  conversion.facts.jit_dumps = tracker.jit_lifetimes().dumps();
  return conversion;
}

}  // namespace

Result<Conversion> Convert(const perf::RecordingFiles& files, const ConvertOptions& options,
                           int output_fd) {
  for (Hindsight hindsight;;) {
    std::optional<Conversion> conversion = TRY(ConvertOnce(files, options, hindsight, output_fd));
    if (conversion) return *std::move(conversion);
    if (ftruncate(output_fd, 0) != 0 || lseek(output_fd, 0, SEEK_SET) != 0) {
      return FailErrno("its output");
    }
  }
}

}  // namespace unwindfs::pipeline
