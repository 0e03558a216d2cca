#include "convert/perfdata/tail_records.h"

#include <algorithm>
#include <map>

#include "convert/base/range_map.h"
#include "convert/perfdata/sideband.h"

namespace unwindfs::perf {
namespace {

// At that time, these addresses of a process came to mean something else.
struct Change {
  uint64_t time_ns = 0;
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;

  Change From(uint64_t address) const { return {time_ns, address, end}; }
};
using ChangesByPid = std::map<uint32_t, std::vector<Change>>;

uint64_t EndOfMmap(const Mmap& mmap) {
  return mmap.start + std::min(mmap.length, UINT64_MAX - mmap.start);
}

// The last change to each address.
RangeMap<Change> LatestChanges(std::vector<Change>& changes) {
  std::ranges::sort(changes, {}, &Change::time_ns);
  RangeMap<Change> latest;
  for (const Change& change : changes) latest.Map(change);
  return latest;
}

bool IsMmap(const Record& record) {
  return record.type == RecordType::kMmap || record.type == RecordType::kMmap2;
}

Result<> NoteChange(const Record& record, const Attr& attr, ChangesByPid& changes) {
  if (IsMmap(record)) {
    const Mmap mmap = TRY(ParseMmap(record, attr));
    changes[mmap.pid].push_back({record.time_ns, mmap.start, EndOfMmap(mmap)});
  } else if (record.type == RecordType::kComm) {
    const Comm comm = TRY(ParseComm(record, attr));
    if (comm.exec()) changes[comm.pid].push_back({record.time_ns});
  } else if (record.type == RecordType::kFork) {
    const Task task = TRY(ParseTask(record, attr));
    if (task.pid == task.tid) changes[task.pid].push_back({record.time_ns});
  } else if (record.type == RecordType::kExit) {
    // perf describes only the living. A later process with the pid may have been read already.
    const Task task = TRY(ParseTask(record, attr));
    const auto known = changes.find(task.pid);
    if (task.pid != task.tid || known == changes.end()) return {};
    std::erase_if(known->second,
                  [&](const Change& change) { return change.time_ns <= record.time_ns; });
    if (known->second.empty()) changes.erase(known);
  }
  return {};
}

}  // namespace

bool IsUntimedDescription(const Record& record, const EventTable& events) {
  return record.time_ns == 0 && events.IsTimed(record) &&
         (IsMmap(record) || record.type == RecordType::kComm || record.type == RecordType::kFork ||
          record.type == RecordType::kKsymbol);
}

Result<std::vector<TailRecord>> FindTailRecords(Container container, const EventTable& events) {
  const auto attr_of = [&](const Record& record) -> const Attr& {
    return container.metadata.events[record.event].attr;
  };
  std::vector<TailRecord> tail;
  ChangesByPid changes;
  RecordStream& stream = container.streams.front();
  bool after_sample = false;
  for (Record record; TRY(stream.Next(record));) {
    if (!IsKnownKernelRecord(record.type) || !TRY(events.Identify(record))) continue;
    after_sample |= record.type == RecordType::kSample;
    if (record.time_ns != 0) TRY(NoteChange(record, attr_of(record), changes));
    if (after_sample && IsUntimedDescription(record, events))
      tail.push_back({record, stream.block()});
  }
  std::map<uint32_t, RangeMap<Change>> latest_by_pid;
  for (TailRecord& found : tail) {
    if (!IsMmap(found.record)) continue;
    const Mmap mmap = TRY(ParseMmap(found.record, attr_of(found.record)));
    const auto [entry, is_new] = latest_by_pid.try_emplace(mmap.pid);
    RangeMap<Change>& latest = entry->second;
    if (is_new) latest = LatestChanges(changes[mmap.pid]);
    for (const Change* change = latest.FirstEndingAfter(mmap.start);
         change != nullptr && change->start < EndOfMmap(mmap);
         change = latest.FirstEndingAfter(change->end)) {
      // One later, so that it sorts after the change.
      found.record.time_ns = std::max(found.record.time_ns, change->time_ns + 1);
    }
  }
  return tail;
}

}  // namespace unwindfs::perf
