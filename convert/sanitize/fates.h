// The one table that decides what becomes of every record, sample field, attr field and header
// feature. Whatever has no row is removed.
#pragma once

#include <cstdint>

#include "convert/perfdata/format.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::sanitize {

enum class Fate : uint8_t {
  kKeep,     // Its value is copied. In a record, so are the values of the fields.
  kRewrite,  // It stays, with the values that the row's comment gives.
  kZero,
  kRemove,
};

enum class AttrField : uint8_t {
  kTypeAndConfig,
  kPeriod,
  kLayout,  // sample_type, read_format and branch_sample_type.
  kFlags,
  kWakeup,
  kBreakpointType,
  kConfig1,
  kConfig2,
  kConfig3,
  kRegisterMasks,
  kStackSize,
  kClock,
  kMaxStack,
  kAuxSizes,
  kSignalData,
};

class Fates {
 public:
  explicit Fates(Policy policy) : policy_(policy) {}

  Fate Of(perf::RecordType type) const;
  Fate Of(perf::SampleBit field) const;
  Fate Of(AttrField field) const;
  Fate Of(perf::Feature feature) const;

  // The bits of sample_type whose fields have that fate.
  uint64_t SampleBits(Fate fate) const;

 private:
  Policy policy_;
};

}  // namespace unwindfs::sanitize
