#include "convert/pipeline/convert.h"

#include <algorithm>
#include <deque>
#include <map>

#include "convert/binary/held_binaries.h"
#include "convert/cfi/binary_store.h"
#include "convert/pipeline/emitter.h"
#include "convert/pipeline/facts.h"
#include "convert/pipeline/resolver.h"
#include "convert/pipeline/stage_runner.h"
#include "convert/pipeline/tracker.h"

namespace unwindfs::pipeline {
namespace {

sanitize::VerdictLookup StoredVerdicts(const Unwinding& stored) {
  std::map<process::FileIdentity, binary::BinaryVerdict> verdicts;
  for (const BinaryUse& use : stored.binaries) verdicts.emplace(use.identity, use.verdict);
  return [verdicts = std::move(verdicts)](const process::MappedFile& file) {
    const auto found = verdicts.find(file.identity);
    return found != verdicts.end() ? found->second
                                   : binary::BinaryVerdict{.build_id = file.identity.build_id};
  };
}

Result<Conversion> ConvertUnnamed(const perf::RecordingFiles& files, const ConvertOptions& options,
                                  int output_fd) {
  perf::Recording recording = TRY(perf::Recording::Open(files));
  const perf::Metadata& metadata = recording.metadata();
  const perf::TracingData tracing = metadata.tracing_data.empty()
                                        ? perf::TracingData()
                                        : TRY(perf::ParseTracingData(metadata.tracing_data));
  binary::RecordingFacts facts = GatherFacts(files, metadata);
  const unsigned threads = std::max(1U, options.threads);

  // Declared first, since it owns the files that the others point to.
  Tracker tracker(recording);
  std::optional<cfi::BinaryStore> binaries;
  StoredChains stored{.unwinding = options.stored};
  const StitchPlan plan(metadata, options.view);
  std::deque<Resolver> resolvers;
  sanitize::VerdictLookup verdict_of;
  if (options.stored != nullptr) {
    stored.chains = TRY(SplitChains(options.stored->chains));
    while (resolvers.size() < threads) resolvers.emplace_back(metadata, plan, stored);
    verdict_of = StoredVerdicts(*options.stored);
  } else {
    cfi::BinaryStore& store =
        binaries.emplace(binary::HoldBinariesOf(recording, options.search, facts), facts);
    while (resolvers.size() < threads) resolvers.emplace_back(metadata, plan, store);
    verdict_of = [&store](const process::MappedFile& file) { return store.Verdict(file); };
    if (options.trusts_build_ids) verdict_of = StoredVerdicts({});
  }

  Emitter emitter(metadata, tracing, options, plan, std::move(verdict_of), output_fd);
  TRY(emitter.Begin());
  TRY(RunStages<Batch>(
      {.first = [&](Batch& batch) { return tracker.Next(batch); },
       .middle = [&](Batch& batch, unsigned thread) { return resolvers[thread].Resolve(batch); },
       .last = [&](const Batch& batch) { return emitter.Emit(batch); }},
      threads));
  Conversion conversion = TRY(emitter.Finish(recording.summary()));
  conversion.report.recording_bytes = recording.progress().done_bytes;
  if (options.view.policy == sanitize::Policy::kStandard && !facts.is_pipe) {
    conversion.report.modified_ns = std::max<int64_t>(facts.modified_ns, 0);
  }
  conversion.facts = std::move(facts);
  conversion.facts.jit_processes = tracker.jit_lifetimes().by_pid();
  conversion.facts.jit_dumps = tracker.jit_lifetimes().dumps();
  return conversion;
}

}  // namespace

Result<Conversion> Convert(const perf::RecordingFiles& files, const ConvertOptions& options,
                           int output_fd) {
  Result<Conversion> conversion = ConvertUnnamed(files, options, output_fd);
  if (!conversion) return InContext(files.name, std::move(conversion.error()));
  return conversion;
}

}  // namespace unwindfs::pipeline
