// One thread's rules for JIT code, where its runtime says more of it than that it is there.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/arch/rule.h"
#include "convert/cfi/binary_store.h"
#include "convert/process/jit_process.h"

namespace unwindfs::unwind {

class JitRules {
 public:
  explicit JitRules(cfi::BinaryStore& binaries) : binaries_(binaries) {}

  // Null when only the frame pointer is left to go by. The rule lasts as long as this object.
  // `address` is exact, or a return address minus 1.
  const arch::Rule* At(const process::JitProcess& process, uint64_t time_ns, uint64_t address,
                       const arch::Machine& machine);
  // Whether two addresses are in different functions. Nothing unless the runtime lists the first.
  std::optional<bool> AreApart(const process::JitProcess& process, uint64_t time_ns,
                               uint64_t address, uint64_t other);

 private:
  struct TimedRule {
    uint64_t since_ns = 0;
    const arch::Rule* rule = nullptr;
  };
  struct ProcessRules {
    std::shared_ptr<const cfi::JitSources> sources;
    absl::flat_hash_map<uint64_t, std::vector<TimedRule>> by_address;  // Oldest first.
  };

  ProcessRules& RulesOf(const process::JitProcess& process, uint64_t time_ns);
  std::vector<TimedRule> Derive(const cfi::JitSources& sources, uint64_t address,
                                const arch::Machine& machine);
  const arch::Rule* Keep(std::optional<arch::Rule> rule);

  cfi::BinaryStore& binaries_;
  absl::flat_hash_map<const process::JitProcess*, ProcessRules> processes_;
  std::deque<arch::Rule> rules_;
};

}  // namespace unwindfs::unwind
