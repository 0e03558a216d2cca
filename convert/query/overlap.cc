#include "convert/query/overlap.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "convert/profile/metric_sources.h"
#include "convert/profile/profile.h"
#include "convert/query/input_reader.h"

namespace unwindfs::query {
namespace {

// What one input has of one thread: a sample, or a part of a wait.
struct Claim {
  uint32_t event = 0;
  uint32_t tid = 0;
  uint64_t from_ns = 0;
  uint64_t last_ns = 0;
  uint32_t input = 0;
};

Failure Overlapping(const Query& query, uint32_t one, uint32_t other, std::string_view how) {
  return Fail(
      "{} and {} are selections of one recording that {}, and samples must not count twice: leave "
      "one "
      "out, or select from the whole recording",
      query.inputs[std::min(one, other)].name, query.inputs[std::max(one, other)].name, how);
}

void AddClaims(const profile::Profile& part, uint32_t input, std::vector<Claim>& claims) {
  // A join moves the times of a window's samples, and keeps their times of day.
  const std::optional<perf::ClockData>& clock = part.metadata.clock;
  const uint64_t offset_ns = clock ? clock->wall_ns - clock->clock_ns : 0;
  for (const profile::SampleEntry& sample : part.samples) {
    const profile::StackTotals& stack = part.stacks[sample.stack];
    const bool is_recorded = stack.event < part.metadata.events.size();
    if (!is_recorded &&
        (part.events[stack.event].name != profile::kOffCpuMetric || sample.weight == 0)) {
      continue;
    }
    const uint64_t time_ns = sample.time_ns + offset_ns;
    claims.push_back({stack.event, part.threads[stack.thread].tid, time_ns,
                      time_ns + (is_recorded ? 0 : sample.weight - 1), input});
  }
}

Result<> RefuseSharedClaims(const Query& query, std::vector<Claim>& claims) {
  std::ranges::sort(claims, {}, [](const Claim& claim) {
    return std::tuple(claim.event, claim.tid, claim.from_ns);
  });
  const Claim* furthest = nullptr;
  for (const Claim& claim : claims) {
    const bool follows =
        furthest != nullptr && furthest->event == claim.event && furthest->tid == claim.tid;
    if (follows && furthest->input != claim.input && claim.from_ns <= furthest->last_ns) {
      return Overlapping(query, furthest->input, claim.input, "overlap");
    }
    if (!follows || claim.last_ns > furthest->last_ns) furthest = &claim;
  }
  return {};
}

Result<> RefuseOverlapAmong(const Query& query, const QueryFiles& files,
                            const std::vector<uint32_t>& inputs) {
  std::vector<Claim> claims;
  // An anonymous part has times and tids of its own. Only its threads' names tell it from others.
  std::map<std::string, std::pair<uint32_t, bool>> by_name;
  for (const uint32_t input : inputs) {
    OpenedInput opened = TRY(OpenInput(query, {}, files, input));
    if (!opened.profile) continue;
    profile::Profile& part = *opened.profile;
    TRY(profile::ReadSamples(part, profile::ProfileDetail::kSamples));
    const bool is_anonymous = part.report.policy == sanitize::Policy::kAnonymous;
    if (!is_anonymous) AddClaims(part, input, claims);
    for (const profile::Thread& thread : part.threads) {
      const auto [other, is_other_anonymous] =
          by_name.try_emplace(thread.comm, input, is_anonymous).first->second;
      if (other != input && (is_anonymous || is_other_anonymous)) {
        return Overlapping(query, other, input, "may overlap, which the anonymous policy hides");
      }
    }
  }
  return RefuseSharedClaims(query, claims);
}

}  // namespace

Result<> RefuseOverlaps(const Query& query, const QueryFiles& files, const Ledger& ledger) {
  for (const std::vector<uint32_t>& inputs : ledger.Splits()) {
    TRY(RefuseOverlapAmong(query, files, inputs));
  }
  return {};
}

}  // namespace unwindfs::query
