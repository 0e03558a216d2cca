#include "convert/perfdata/event_table.h"

#include <bit>

namespace unwindfs::perf {

EventTable::Layout EventTable::LayoutOf(const Attr& attr) {
  const auto count = [&attr](uint64_t bits) {
    return static_cast<uint8_t>(std::popcount(attr.sample_type & bits));
  };
  constexpr uint64_t kUpToTime = kSampleIdentifier | kSampleIp | kSampleTid | kSampleTime;
  constexpr uint64_t kFromId = kSampleId | kSampleStreamId | kSampleCpu | kSampleIdentifier;
  Layout layout{.has_stack = attr.Samples(kSampleStackUser)};
  if (attr.Samples(kSampleIdentifier)) {
    layout.id = {1, 1};
  } else if (attr.Samples(kSampleId)) {
    layout.id = {count(kUpToTime | kSampleAddr | kSampleId), count(kFromId)};
  }
  if (attr.Samples(kSampleTime)) layout.time = {count(kUpToTime), count(kSampleTime | kFromId)};
  if (!attr.Has(kAttrSampleIdAll)) layout.id.in_other = layout.time.in_other = 0;
  return layout;
}

Result<EventTable> EventTable::Make(std::span<const Event> events) {
  if (events.empty()) return Fail("the header describes no events");
  EventTable table;
  for (const Event& event : events) {
    const auto index = static_cast<uint16_t>(table.layouts_.size());
    const Layout layout = table.layouts_.emplace_back(LayoutOf(event.attr));
    if (index > 0 && (layout.id.in_sample == 0 || layout.id != table.layouts_[0].id)) {
      return Fail("the records of events 0 and {} have no id in a common place", index);
    }
    if (layout.time.in_other != 0) table.has_times_ = true;
    if (events.size() == 1) break;
    for (const uint64_t id : event.ids) table.events_by_id_.emplace(id, index);
  }
  return table;
}

Result<uint64_t> EventTable::WordAt(const Record& record, Position position) {
  const bool is_sample = record.type == RecordType::kSample;
  const size_t distance = size_t{8} * (is_sample ? position.in_sample : position.in_other);
  if (distance == 0) return 0;
  if (kRecordHeaderSize + distance > record.size) {
    return Fail("record at {:#x}: {} bytes are too few for its event's fields", record.offset,
                record.size);
  }
  return Load<uint64_t>(record.data + (is_sample ? distance : record.size - distance));
}

Result<bool> EventTable::Identify(Record& record) const {
  if (layouts_.size() > 1) {
    // Records that perf makes up have id 0 and the first event's layout.
    if (const uint64_t id = TRY(WordAt(record, layouts_[0].id)); id != 0) {
      const auto found = events_by_id_.find(id);
      if (found == events_by_id_.end()) return false;
      record.event = found->second;
    }
  }
  record.time_ns = TRY(WordAt(record, layouts_[record.event].time));
  if (record.time_ns == UINT64_MAX) record.time_ns = 0;  // perf's other word for "no time".
  return true;
}

}  // namespace unwindfs::perf
