#include "convert/pipeline/unwind_again.h"

#include <algorithm>
#include <set>
#include <utility>

#include "convert/pipeline/chain_codec.h"
#include "convert/pipeline/facts.h"

namespace unwindfs::pipeline {
namespace {

bool WasUsed(const BinaryUse& use) {
  return use.verdict.status == BinaryStatus::kVerified ||
         use.verdict.status == BinaryStatus::kUnverified;
}

bool MissesAUsedBinary(const Unwinding& fresh, const Unwinding& stored) {
  std::set<process::FileIdentity> used;
  for (const BinaryUse& use : stored.binaries) {
    if (WasUsed(use)) used.insert(use.identity);
  }
  return std::ranges::any_of(fresh.binaries, [&used](const BinaryUse& use) {
    return !WasUsed(use) && used.contains(use.identity);
  });
}

// How many samples reach a root, and how many frames all have. Roots count first, since a better
// unwinder may reach one by leaving out a false frame.
Result<std::pair<uint64_t, uint64_t>> RootsAndFrames(const Unwinding& unwinding) {
  const std::vector<EncodedChain> chains = TRY(SplitChains(unwinding.chains));
  std::pair<uint64_t, uint64_t> totals;
  ChainDecoder decoder;
  for (const std::vector<uint32_t>& part : unwinding.sample_chains) {
    for (const uint32_t number : part) {
      const unwind::Unwound chain = TRY(decoder.Decode(chains, number));
      totals.first += chain.stop == Stop::kReachedRoot ? 1 : 0;
      totals.second += chain.frames.size();
    }
  }
  return totals;
}

Failure StoredChainsStay() {
  return Failure(Error{.kind = ErrorKind::kStale, .message = "its stored callchains are better"});
}

}  // namespace

std::vector<BinaryUse> GoneBinaries(std::vector<BinaryUse> binaries,
                                    const binary::BinaryLocator& locator) {
  std::erase_if(binaries, [&locator](const BinaryUse& use) {
    return !WasUsed(use) || locator.LocateAgain(use.identity, use.verdict).elf != nullptr;
  });
  return binaries;
}

Result<Conversion> UnwindAgain(const perf::RecordingFiles& files, const ConvertOptions& options,
                               int output_fd) {
  const Unwinding& stored = *options.stored;
  const binary::BinaryLocator locator(
      options.search, GatherFacts(files, TRY(perf::Recording::Open(files)).metadata()));
  if (!GoneBinaries(stored.binaries, locator).empty()) return StoredChainsStay();

  // A debug file or a JIT map may be gone too, which shows only in the result.
  ConvertOptions afresh = options;
  afresh.stored = nullptr;
  Conversion conversion = TRY(Convert(files, afresh, output_fd));
  if (MissesAUsedBinary(conversion.unwinding, stored) ||
      TRY(RootsAndFrames(conversion.unwinding)) < TRY(RootsAndFrames(stored))) {
    return StoredChainsStay();
  }
  return conversion;
}

}  // namespace unwindfs::pipeline
