// The counter values of a sample or of a READ record, laid out as Attr::read_format says:
//
//   one counter:  value | time enabled | time running | id | lost
//   a group:      count | time enabled | time running | (value | id | lost)...
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "convert/base/cursor.h"
#include "convert/perfdata/format.h"

namespace unwindfs::perf {

class ReadFormat {
 public:
  explicit ReadFormat(uint64_t bits) : bits_(bits) {}

  bool has_ids() const { return (bits_ & kReadId) != 0; }

  Words Take(Cursor& in) const {
    return in.TakeWords(header_words() +
                        (is_group() ? in.Count(Cursor(in).U64(), 8) : 1) * counter_words());
  }

  // `values` is from Take.
  size_t CounterCount(Words values) const {
    return values.empty() ? 0 : (values.size() - header_words()) / counter_words();
  }
  // The positions of a counter's words among the values.
  size_t ValueIndex(size_t counter) const {
    return is_group() ? header_words() + counter * counter_words() : 0;
  }
  size_t IdIndex(size_t counter) const {
    return is_group() ? ValueIndex(counter) + 1 : 1 + time_words();
  }

 private:
  bool is_group() const { return (bits_ & kReadGroup) != 0; }
  size_t time_words() const { return std::popcount(bits_ & (kReadTimeEnabled | kReadTimeRunning)); }
  size_t header_words() const { return (is_group() ? 1 : 0) + time_words(); }
  size_t counter_words() const { return 1 + std::popcount(bits_ & (kReadId | kReadLost)); }

  uint64_t bits_;
};

}  // namespace unwindfs::perf
