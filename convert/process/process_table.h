// Follows the executable mappings of every process as records are applied in time order.
// One thread at a time may call it. The snapshots that it gives out never change, and any thread
// may read them for as long as the table lives.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/address_space.h"

namespace unwindfs::process {

using Snapshot = std::shared_ptr<const AddressSpace>;

class ProcessTable {
 public:
  explicit ProcessTable(const perf::Metadata& metadata);
  ~ProcessTable();

  // Returns the mapping that the record made, if it made one.
  Result<std::optional<Mapping>> Apply(const perf::Sideband& record);

  // Never null: an unknown process has no mappings. One that has exited still has its own.
  const Snapshot& Code(uint32_t pid) const;
  // The kernel, its modules and its run-time code. Here the offset of an address in the kernel
  // itself counts from the symbol that its mapping names, usually _text.
  const Snapshot& Kernel() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace unwindfs::process
