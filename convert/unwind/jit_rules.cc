#include "convert/unwind/jit_rules.h"

#include <algorithm>

#include "convert/cfi/jit_frame.h"
#include "convert/cfi/jit_sources.h"

namespace unwindfs::unwind {

JitRules::ProcessRules& JitRules::RulesOf(const process::JitProcess& process, uint64_t time_ns) {
  ProcessRules& known = processes_[&process];
  if (!known.sources || !known.sources->Covers(time_ns)) {
    known = {.sources = binaries_.Jit(process, time_ns)};
  }
  return known;
}

std::optional<bool> JitRules::AreApart(const process::JitProcess& process, uint64_t time_ns,
                                       uint64_t address, uint64_t other) {
  const cfi::JitSources& sources = *RulesOf(process, time_ns).sources;
  const std::optional<uint64_t> start = sources.FunctionAt(address, time_ns);
  return start ? std::optional(start != sources.FunctionAt(other, time_ns)) : std::nullopt;
}

const arch::Rule* JitRules::At(const process::JitProcess& process, uint64_t time_ns,
                               uint64_t address, const arch::Machine& machine) {
  constexpr int kMostAncestors = 8;
  const process::JitProcess* owner = &process;
  for (int count = 0; owner != nullptr && count <= kMostAncestors; ++count) {
    ProcessRules& known = RulesOf(*owner, time_ns);
    if (!known.sources->empty()) {
      const auto [entry, is_new] = known.by_address.try_emplace(address);
      std::vector<TimedRule>& rules = entry->second;
      if (is_new) rules = Derive(*known.sources, address, machine);
      const auto later = std::ranges::upper_bound(rules, time_ns, {}, &TimedRule::since_ns);
      if (later != rules.begin()) return std::prev(later)->rule;
    }
    // A child has its parent's code as that was at the fork.
    time_ns = owner->started_ns;
    owner = owner->parent;
  }
  return nullptr;
}

std::vector<JitRules::TimedRule> JitRules::Derive(const cfi::JitSources& sources, uint64_t address,
                                                  const arch::Machine& machine) {
  std::vector<TimedRule> rules;
  for (const binary::LoadedJitCode& load : sources.history().At(address)) {
    rules.push_back({load.since_ns, Keep(cfi::JitFrameRule(*load.code, address, machine))});
  }
  const auto trampoline_rule = machine.known_code.python_trampoline_rule;
  if (!rules.empty() || trampoline_rule == nullptr) return rules;
  if (const auto trampoline = sources.TrampolineAt(address)) {
    rules.push_back({0, Keep(trampoline_rule(trampoline->size, address - trampoline->start))});
  }
  return rules;
}

// Runtimes make few kinds of frame, so most rules are among the latest.
const arch::Rule* JitRules::Keep(std::optional<arch::Rule> rule) {
  constexpr size_t kLatest = 16;
  if (!rule) return nullptr;
  const auto found = std::find(
      rules_.end() - static_cast<ptrdiff_t>(std::min(kLatest, rules_.size())), rules_.end(), *rule);
  return found != rules_.end() ? &*found : &rules_.emplace_back(std::move(*rule));
}

}  // namespace unwindfs::unwind
