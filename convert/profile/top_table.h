// Where the weight of some profiles is, by function or otherwise. Rows go by name, so they hold
// across builds, address layouts and hosts, and memory follows the names and not the profiles.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/fields.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

enum class Grouping { kFunction, kLibrary, kComm, kRecording };

struct TopAmounts {
  uint64_t self = 0;   // Of the stacks whose innermost frame it is.
  uint64_t total = 0;  // Of those that have it anywhere, each counted once.
  // The sums of the squares of the samples' weights, which are the variances of those two.
  double self_squares = 0;
  double total_squares = 0;

  TopAmounts& operator+=(const TopAmounts& other);
};
UNWINDFS_FIELDS(TopAmounts, self, total, self_squares, total_squares)

struct TopRow {
  std::string name;  // Printable.
  TopAmounts now;
  TopAmounts base;
};
UNWINDFS_FIELDS(TopRow, name, now, base)

// The rows of one event of one profile, in `now`.
std::vector<TopRow> TopRowsOf(const Profile& profile, size_t event, Grouping grouping,
                              std::string_view recording);

class TopSummer {
 public:
  void Add(const std::vector<TopRow>& rows, bool is_base);
  std::vector<TopRow> Rows() const;  // In no order.

 private:
  absl::flat_hash_map<std::string, std::pair<TopAmounts, TopAmounts>> rows_;
};

}  // namespace unwindfs::profile
