#include "convert/explain/name_coverage.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "convert/base/text.h"
#include "convert/explain/advice.h"
#include "convert/profile/profile.h"

namespace unwindfs::explain {
namespace {

struct ProcessCoverage {
  const Runtime* by_file = nullptr;
  const Runtime* by_comm = nullptr;
  bool has_jit = false;
  uint64_t samples = 0;
  RuntimeCoverage counts;
};

// .NET maps the code of its libraries from PE files. The anonymous policy may add "~2".
bool IsPrecompiled(const profile::Module& module) {
  const std::string_view name = BaseName(module.identity.path);
  return name.substr(0, name.find('~')).ends_with(".dll");
}

void AddToRuntime(const ProcessCoverage& process, NameCoverage& coverage) {
  const Runtime* runtime = process.by_file != nullptr ? process.by_file : process.by_comm;
  if (runtime == nullptr && !process.has_jit) return;
  if (runtime == nullptr) runtime = &UnknownRuntime();
  RuntimeCoverage& sum = coverage.runtimes[runtime->name];
  sum.runtime = runtime;
  if (!process.has_jit && !process.counts.signs.has_jit_dump) {
    sum.samples_without_jit += process.samples;
  }
  sum.cut_in_jit += process.counts.cut_in_jit;
  sum.unnamed_jit_frames += process.counts.unnamed_jit_frames;
  sum.samples_with_jit += process.counts.samples_with_jit;
  sum.signs.has_names |= process.counts.signs.has_names;
  sum.signs.has_jit_dump |= process.counts.signs.has_jit_dump;
  sum.signs.has_precompiled_code |= process.counts.signs.has_precompiled_code;
  sum.signs.is_mostly_whole = sum.cut_in_jit * 10 < sum.samples_with_jit;
}

void AddHowItWasRecorded(const perf::Metadata& metadata, NameCoverage& coverage) {
  constexpr uint64_t kUsesClockId = uint64_t{1} << 25;
  constexpr uint64_t kHasBuildIds = uint64_t{1} << 34;
  for (const perf::Event& event : metadata.events) {
    coverage.has_build_ids_in_mappings |= event.attr.Has(kHasBuildIds);
    for (auto& [name, seen] : coverage.runtimes) {
      seen.signs.has_monotonic_clock |=
          event.attr.Has(kUsesClockId) && event.attr.clockid == CLOCK_MONOTONIC;
    }
  }
}

}  // namespace

NameCoverage CoverageOf(const profile::Profile& profile) {
  const profile::LocationTable& table = profile.table;
  NameCoverage coverage{.names_were_left_out = !profile.has_names};
  std::vector<const Runtime*> runtime_of;
  std::vector<ModuleCoverage*> counts_of;  // Null for JIT code.
  for (const profile::Module& module : table.modules) {
    const bool is_jit = module.kind == process::FileKind::kAnonymous || IsPrecompiled(module);
    runtime_of.push_back(module.in_kernel ? nullptr : RuntimeOfFile(module.identity.path));
    counts_of.push_back(is_jit ? nullptr : &coverage.modules[module.identity.path]);
    if (!is_jit) *counts_of.back() = {.kind = module.kind, .build_id = module.identity.build_id};
  }

  absl::flat_hash_map<uint32_t, ProcessCoverage> processes;
  for (const profile::Thread& thread : profile.threads) {
    if (const Runtime* runtime = RuntimeOfFile(thread.comm))
      processes[thread.pid].by_comm = runtime;
  }
  for (const profile::StackTotals& stack : profile.stacks) {
    // The events after the view's own repeat its samples.
    if (stack.event >= profile.metadata.events.size()) continue;
    ProcessCoverage& process = processes[profile.threads[stack.thread].pid];
    bool is_in_jit = false;
    bool has_jit = false;
    for (const profile::LocationId id : profile.FramesOf(stack)) {
      const profile::Location& location = table.locations[id];
      ModuleCoverage* counts = counts_of[location.module];
      is_in_jit = counts == nullptr;
      has_jit |= is_in_jit;
      process.counts.signs.has_names |= is_in_jit && location.names != nullptr;
      process.counts.signs.has_precompiled_code |=
          is_in_jit && location.names == nullptr && IsPrecompiled(table.modules[location.module]);
      if (process.by_file == nullptr) process.by_file = runtime_of[location.module];
      if (location.names == nullptr) {
        coverage.unnamed_frames += stack.samples;
        (is_in_jit ? process.counts.unnamed_jit_frames : counts->unnamed_frames) += stack.samples;
      } else if (!is_in_jit && !location.names->source.file.empty()) {
        counts->has_lines = true;
      }
    }
    if (is_in_jit && stack.is_cut) process.counts.cut_in_jit += stack.samples;
    if (has_jit) process.counts.samples_with_jit += stack.samples;
    process.has_jit |= has_jit;
    process.samples += stack.samples;
    coverage.samples += stack.samples;
    coverage.frames += stack.samples * stack.depth;
  }
  for (auto& [pid, process] : processes) {
    process.counts.signs.has_jit_dump = table.pids_with_jit_dump.contains(pid);
    AddToRuntime(process, coverage);
  }
  AddHowItWasRecorded(profile.metadata, coverage);
  return coverage;
}

NamelessShare NamelessShare::Of(const profile::Profile& profile, size_t event) {
  NamelessShare share;
  for (const profile::StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    const auto weight = static_cast<double>(stack.weight);
    size_t frames = 0;
    size_t nameless = 0;
    for (const profile::LocationId id : profile.FramesOf(stack)) {
      const profile::Location& location = profile.table.locations[id];
      if (profile.table.modules[location.module].task_state != profile::TaskState::kNone) continue;
      if (location.names == nullptr && frames == 0) share.innermost_ += weight;
      nameless += location.names == nullptr ? 1 : 0;
      ++frames;
    }
    share.weight_ += weight;
    if (frames > 0) {
      share.by_frames_ += weight * static_cast<double>(nameless) / static_cast<double>(frames);
    }
  }
  if (share.Share() <= 0.5) return share;

  const std::vector<std::string> advice = NameAdvice(profile.report, CoverageOf(profile));
  share.advised_weight_ = share.Share() * share.weight_;
  share.advice_ =
      advice.empty()       ? "Its frames are outside all code that perf saw mapped: record again"
      : !profile.has_names ? advice[0]
                           : advice[0] + "; a profile takes late names with --names=add";
  return share;
}

NamelessShare& NamelessShare::operator+=(const NamelessShare& other) {
  weight_ += other.weight_;
  innermost_ += other.innermost_;
  by_frames_ += other.by_frames_;
  TakeAdvice(other);
  return *this;
}

NamelessShare NamelessShare::Of(uint64_t weight, const profile::NamelessWeights& nameless) {
  NamelessShare share;
  share.weight_ = static_cast<double>(weight);
  share.innermost_ = nameless.innermost;
  share.by_frames_ = nameless.by_frames;
  return share;
}

void NamelessShare::TakeAdvice(const NamelessShare& other) {
  if (other.advised_weight_ <= advised_weight_) return;
  advised_weight_ = other.advised_weight_;
  advice_ = other.advice_;
}

double NamelessShare::Share() const {
  return weight_ > 0 ? std::max(innermost_, by_frames_) / weight_ : 0;
}

std::string NamelessShare::Warning() const {
  if (Share() <= 0.5) return "";
  return fmt::format("{:.0f}% of the weight has no name. {}", 100 * Share(), advice_);
}

}  // namespace unwindfs::explain
