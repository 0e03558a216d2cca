#include "convert/perfdata/losses.h"

#include <linux/perf_event.h>

namespace unwindfs::perf {

void LossCounter::Add(const Record& record, const Attr& attr) {
  // PERF_RECORD_MISC_LOST_SAMPLES_BPF: the user's own --filter left these out.
  constexpr uint16_t kFilteredOut = 1 << 15;
  if (record.type == RecordType::kLost) {
    Cursor in = record.Body();
    in.Skip(8);
    overflowed_ += in.U64();
  } else if (record.type == RecordType::kLostSamples && (record.misc & kFilteredOut) == 0) {
    const uint64_t count = record.Body().U64();
    if (record.time_ns != 0) {
      dropped_ += count;
      return;
    }
    const bool is_dummy = attr.type == kTypeSoftware && attr.config == PERF_COUNT_SW_DUMMY;
    all_totals_ += count;
    sampling_totals_ = sampling_totals_.value_or(0) + (is_dummy ? 0 : count);
  }
}

}  // namespace unwindfs::perf
