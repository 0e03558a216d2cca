// Finds which event a record belongs to, and its time, without parsing the rest of it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <vector>

#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"

namespace unwindfs::perf {

class EventTable {
 public:
  // Fails when the events' records cannot be told apart.
  static Result<EventTable> Make(std::span<const Event> events);

  // Sets the event and time of a kernel record. False when its id is that of no event.
  Result<bool> Identify(Record& record) const;

  bool HasStack(const Record& sample) const { return layouts_[sample.event].has_stack; }
  // When only samples have times, the order of the file is all there is.
  bool has_times() const { return has_times_; }
  bool IsTimed(const Record& record) const { return layouts_[record.event].time.in_other != 0; }

 private:
  // Counted in words from 1; 0 when the field is absent.
  struct Position {
    uint8_t in_sample = 0;  // From the start of the body.
    uint8_t in_other = 0;   // From the end of the record.
    bool operator==(const Position&) const = default;
  };
  struct Layout {
    Position id;
    Position time;
    bool has_stack = false;
  };

  static Layout LayoutOf(const Attr& attr);
  static Result<uint64_t> WordAt(const Record& record, Position position);

  std::vector<Layout> layouts_;
  absl::flat_hash_map<uint64_t, uint16_t> events_by_id_;
  bool has_times_ = false;
};

}  // namespace unwindfs::perf
