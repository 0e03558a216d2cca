// Gives the view's value for everything that could tell which machine, person or address layout
// was recorded. Under the standard policy that is the recorded value, but see file_names.h.
// Numbers are handed out in order of first use, so the calls must come in the order of the view.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>

#include "convert/perfdata/sideband.h"
#include "convert/process/address_space.h"
#include "convert/sanitize/file_names.h"
#include "convert/sanitize/origins.h"
#include "convert/sanitize/policy.h"
#include "convert/sanitize/synthetic_layout.h"

namespace unwindfs::sanitize {

// Above the largest pid that Linux gives, so that it is no real process here or on the machine of
// a reader, where perf would look in /proc and /tmp for it.
inline constexpr uint32_t kFirstSyntheticPid = 5'000'001;

// The mappings that a sample's code addresses can be in.
struct CodeSpaces {
  const process::AddressSpace* user = nullptr;
  const process::AddressSpace* kernel = nullptr;

  const process::Mapping* Find(RuntimeAddr address) const {
    const process::Mapping* mapping = user->Find(address);
    return mapping != nullptr ? mapping : kernel->Find(address);
  }
};

class Anonymizer {
 public:
  Anonymizer(Policy policy, VerdictLookup verdict_of);
  Anonymizer(const Anonymizer&) = delete;
  Anonymizer& operator=(const Anonymizer&) = delete;

  bool active() const { return active_; }

  uint32_t Pid(uint32_t pid);
  uint64_t EventId(uint64_t id);  // The kernel counts these up from boot.
  uint64_t Time(uint64_t time_ns);
  uint64_t CodeAddress(uint64_t address, CodeSpaces spaces) const;
  const std::string& Path(const process::MappedFile& file) { return names_.Of(file); }

  // `mapping` is what the record made. The record's sample id is left to the table of fates.
  Result<> Apply(perf::Mmap& mmap, const process::Mapping& mapping);
  Result<> Apply(perf::Ksymbol& symbol, const process::Mapping& mapping);
  // The counter values of a sample or a READ record, which may hold event ids.
  void AppendReadValues(Words values, uint64_t read_format, ByteWriter& out);

  Origins TakeOrigins() { return std::move(origins_); }

 private:
  bool active_;
  Origins origins_;
  SyntheticLayout layout_;
  FileNames names_;
  absl::flat_hash_map<uint32_t, uint32_t> pids_;
  absl::flat_hash_map<uint64_t, uint64_t> event_ids_;
};

}  // namespace unwindfs::sanitize
