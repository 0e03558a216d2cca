// Follows the executable mappings of every process as records are applied in time order.
// One thread at a time may call it. The snapshots that it gives out never change, and any thread
// may read them for as long as the table lives.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/address_space.h"

namespace unwindfs::process {

using Snapshot = std::shared_ptr<const AddressSpace>;

class ProcessTable {
 public:
  explicit ProcessTable(std::span<const perf::BuildIdEntry> build_ids);
  ~ProcessTable();

  Result<> Apply(const perf::Mmap& mmap);
  Result<> Apply(const perf::Ksymbol& symbol);
  void Apply(const perf::Comm& comm);
  void Apply(const perf::Task& task);
  // A build id that arrives among the records, as in a pipe.
  void Apply(const perf::BuildIdEntry& entry);

  // Never null: an unknown process has no mappings.
  const Snapshot& Code(uint32_t pid) const;
  // The kernel, its modules and its run-time code. Here the offset of an address in the kernel
  // itself counts from the symbol that its mapping names, usually _text.
  const Snapshot& Kernel() const;
  // The mapping that the last Apply made, if it made one.
  std::optional<Mapping> TakeNewMapping();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace unwindfs::process
