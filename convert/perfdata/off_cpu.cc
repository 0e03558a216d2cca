#include "convert/perfdata/off_cpu.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <utility>

namespace unwindfs::perf {

bool IsOffCpuEvent(const Event& event) {
  return event.attr.type == kTypeSoftware && event.attr.config == PERF_COUNT_SW_BPF_OUTPUT &&
         event.name == "offcpu-time";
}

bool HasOffCpuPayload(const Event& event) {
  return event.attr.Samples(kSampleRaw) && IsOffCpuEvent(event);
}

Result<> LiftOffCpuPayload(const Record& record, Sample& sample) {
  const Bytes payload = std::exchange(sample.raw, {});
  // Views of the first release have zeros here.
  if (std::ranges::all_of(payload, [](uint8_t byte) { return byte == 0; })) return {};
  Cursor in(payload, record.offset + (payload.data() - record.data));
  sample.pid = in.U32();
  sample.tid = in.U32();
  sample.period = in.U64();
  sample.callchain = in.TakeWords(in.U64());
  sample.cgroup = in.U64();
  if (!in.ok()) return in.Fail("payload of an off-CPU sample");
  // The record's own mode is that of the BPF program which wrote it, but the frames are the user's.
  sample.misc = (sample.misc & ~kMiscCpuModeMask) | static_cast<uint16_t>(CpuMode::kUser);
  sample.ip = sample.callchain.size() > 1 ? sample.callchain[1] : 0;
  return {};
}

Attr LiftedOffCpuAttr(Attr attr) {
  attr.sample_type = (attr.sample_type & ~kSampleRaw) | kSamplePeriod | kSampleCallchain;
  attr.flags &= ~kAttrExcludeCallchainUser;
  return attr;
}

}  // namespace unwindfs::perf
