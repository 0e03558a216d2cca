#include "convert/sanitize/payload.h"

#include <algorithm>

namespace unwindfs::sanitize {
namespace {

// Their fields are task names, pids, CPUs, priorities, times, interrupt and sector numbers. Others
// in the same systems hold more: sched_process_exec has an argument, sched_kthread_* have pointers.
constexpr std::string_view kHarmlessTracepoints[] = {
    "sched:sched_switch",       "sched:sched_wakeup",       "sched:sched_wakeup_new",
    "sched:sched_waking",       "sched:sched_migrate_task", "sched:sched_process_fork",
    "sched:sched_process_exit", "sched:sched_process_free", "sched:sched_stat_runtime",
    "sched:sched_stat_wait",    "sched:sched_stat_sleep",   "sched:sched_stat_iowait",
    "sched:sched_stat_blocked", "irq:irq_handler_entry",    "irq:irq_handler_exit",
    "irq:softirq_entry",        "irq:softirq_exit",         "irq:softirq_raise",
    "block:block_rq_insert",    "block:block_rq_issue",     "block:block_rq_complete",
    "block:block_rq_requeue",   "block:block_bio_queue",    "block:block_bio_complete",
    "block:block_getrq",        "block:block_plug",         "block:block_unplug",
};

// u16 type, u8 flags, u8 preempt count, u32 pid.
constexpr size_t kCommonFieldsSize = 8;
constexpr size_t kCommonPidOffset = 4;

// A probe can be given any name, but its format always starts with its address.
bool IsProbe(const perf::TraceFormat& format) {
  return std::ranges::any_of(format.fields, [](const perf::TraceField& field) {
    return field.name.starts_with("__probe_");
  });
}

size_t CopyRange(Bytes payload, size_t offset, size_t size, bool ends_at_nul, Blob& out) {
  if (offset >= payload.size()) return 0;
  Bytes bytes = payload.subspan(offset, std::min(size, payload.size() - offset));
  if (ends_at_nul) bytes = bytes.first(std::min(bytes.size(), AsText(bytes).find('\0')));
  std::ranges::copy(bytes, out.begin() + static_cast<ptrdiff_t>(offset));
  return bytes.size();
}

}  // namespace

bool IsHarmlessTracepoint(std::string_view system, std::string_view name) {
  return std::ranges::count(kHarmlessTracepoints, fmt::format("{}:{}", system, name)) > 0;
}

PayloadFilter::PayloadFilter(const perf::Event& event, const perf::TraceFormat* format,
                             const ViewOptions& options)
    : is_tracepoint_(event.attr.type == perf::kTypeTracepoint) {
  if (options.policy != Policy::kStandard) return;
  is_requested_ = std::ranges::any_of(options.keep_payload, [&](const std::string& name) {
    return (!name.empty() && name == event.name) ||
           (format != nullptr && name == format->system + ":" + format->name);
  });
  if (format == nullptr) return;
  if (is_requested_ || (IsHarmlessTracepoint(format->system, format->name) && !IsProbe(*format))) {
    fields_ = format->fields;
  }
}

size_t PayloadFilter::Apply(Bytes payload, Anonymizer& anonymizer, Blob& out) const {
  out.assign(payload.size(), 0);
  if (is_requested_ && fields_.empty()) {
    CopyRange(payload, 0, payload.size(), false, out);
    return 0;
  }
  size_t copied = 0;
  if (is_tracepoint_ && payload.size() >= kCommonFieldsSize) {
    copied = CopyRange(payload, 0, kCommonFieldsSize, false, out);
    const uint32_t pid = anonymizer.Pid(Load<uint32_t>(&payload[kCommonPidOffset]));
    std::memcpy(&out[kCommonPidOffset], &pid, sizeof pid);
  }
  for (const perf::TraceField& field : fields_) {
    if (field.offset < kCommonFieldsSize) continue;
    // Past a name's NUL lie stale bytes. An array of char that was asked for may be binary.
    const bool ends_at_nul = field.is_string && !is_requested_;
    const size_t size = field.size == 0 && is_requested_ ? payload.size() : field.size;
    const size_t fixed =
        CopyRange(payload, field.offset, size, ends_at_nul && !field.is_dynamic, out);
    copied += fixed;
    if (!field.is_dynamic || fixed != sizeof(uint32_t)) continue;
    const auto location = Load<uint32_t>(&payload[field.offset]);
    const size_t base = field.is_relative ? field.offset + fixed : 0;
    copied += CopyRange(payload, base + (location & 0xffff), location >> 16, ends_at_nul, out);
  }
  return payload.size() - std::min(copied, payload.size());
}

}  // namespace unwindfs::sanitize
