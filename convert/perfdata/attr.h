// perf_event_attr: what an event counts, and how its records are laid out.
#pragma once

#include <cstdint>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/perfdata/format.h"

namespace unwindfs::perf {

// In a view, Attr::wakeup has this value if the event's user callers are return addresses, as the
// kernel finds them by frame pointers. Callers that were unwound are already inside their calls.
inline constexpr uint32_t kCallersAreReturnAddresses = UINT32_MAX;

// Fields that a short attr lacks are zero. Fields newer than these are not read.
struct Attr {
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t sample_period = 0;  // Or the frequency, with kAttrFreq.
  uint64_t sample_type = 0;
  uint64_t read_format = 0;
  uint64_t flags = 0;
  uint32_t wakeup = 0;
  uint32_t bp_type = 0;
  uint64_t config1 = 0;  // Or a breakpoint's address, or a pointer to a probe's name.
  uint64_t config2 = 0;  // Or a breakpoint's length, or a probe's address.
  uint64_t branch_sample_type = 0;
  uint64_t sample_regs_user = 0;
  uint32_t sample_stack_user = 0;
  uint32_t clockid = 0;
  uint64_t sample_regs_intr = 0;
  uint32_t aux_watermark = 0;
  uint16_t sample_max_stack = 0;
  uint32_t aux_sample_size = 0;
  uint64_t sig_data = 0;
  uint64_t config3 = 0;
  bool group_counts_branches = false;  // No field of the attr: see event_groups.h.

  // Whether any of the bits is set.
  bool Samples(uint64_t bits) const { return (sample_type & bits) != 0; }
  bool Has(uint64_t flag_bits) const { return (flags & flag_bits) != 0; }
  bool HasBranchCounters() const {
    return group_counts_branches || (branch_sample_type & kBranchCounters) != 0;
  }
  bool operator==(const Attr&) const = default;
};

// Consumes as many bytes as the attr says it has. Refuses layouts that it cannot know.
Result<Attr> ParseAttr(Cursor& in);

// The shortest of the sizes that perf has used which holds every field that is set.
uint32_t ShortestAttrSize(const Attr& attr);
void WriteAttr(const Attr& attr, uint32_t size, ByteWriter& out);

}  // namespace unwindfs::perf
