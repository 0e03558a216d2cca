// Where a call leaves its return address in a register, as on aarch64, a function that has not yet
// saved it is in no frame record, so the kernel's frame-pointer chain skips the leaf's caller.
// `perf record --call-graph fp` samples that register, and perf adds the caller as it reads
// (get_leaf_frame_caller_aarch64). A view has no registers, so it must have the frame itself.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "convert/arch/machine.h"
#include "convert/base/address.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sample.h"
#include "convert/unwind/unwinder.h"

namespace unwindfs::pipeline {

class LeafCallers {
 public:
  explicit LeafCallers(const perf::Metadata& metadata);

  // Whether the event's samples have the register. As for perf, none does if any event copies
  // stacks.
  bool Concerns(size_t event) const { return events_[event]; }

  // `chain` is the sample's, from JoinCallchain. The result has one frame if the leaf's CFI says
  // that the register holds its return address and the chain lacks that, and otherwise none.
  unwind::Unwound Find(const perf::Sample& sample, std::span<const RuntimeAddr> chain,
                       const process::AddressSpace& code, unwind::Unwinder& unwinder) const;

  // Puts what Find gave into the chain that runs from `begin` to the end of `chains`.
  static void Insert(std::span<const RuntimeAddr> caller, size_t begin,
                     std::vector<RuntimeAddr>& chains);

 private:
  const arch::Machine* machine_;
  std::vector<bool> events_;
};

}  // namespace unwindfs::pipeline
