// Writes windows of one host and boot, or selections of them, one after another as one profile.
// Each describes its own tasks and mappings, and their times are of one clock, so their records
// need hardly any change. A profile has one time of day for each time, so where the clock was set
// or the machine slept, the later times move by as much.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/sideband.h"
#include "convert/perfdata/view_writer.h"
#include "convert/profile/profile.h"

namespace unwindfs::profile {

// What decides whether a profile can be joined, and where.
struct WindowPlace {
  std::string host;
  uint64_t boot = 0;
  uint64_t from_ns = 0;  // On the samples' clock.
  uint64_t to_ns = 0;
  uint64_t wall_ns = 0;  // The time of day at `from_ns`.

  auto operator<=>(const WindowPlace&) const = default;
};

// Nothing for an anonymous window, or for any other profile.
std::optional<WindowPlace> PlaceOfWindow(const Profile& profile);

class WindowJoiner {
 public:
  explicit WindowJoiner(int output_fd) : output_fd_(output_fd) {}

  // Takes them in the order of their places. `part` is the window, or a selection of it. The error
  // says how it differs from those before it.
  Result<> Add(const WindowPlace& place, Profile& part);
  // In place of Add, for a window of which nothing is selected: its time was recorded all the same.
  void Cover(const WindowPlace& place);
  bool empty() const { return !writer_; }
  Result<> Finish();

 private:
  Result<> CheckFits(const WindowPlace& place, const perf::Metadata& metadata) const;
  void AddReport(const Report& report);
  void AddNames(const Profile& part, uint64_t since_ns);
  Result<> AddRecord(const perf::Record& record, const perf::Metadata& metadata);
  void AddMmap(perf::Mmap mmap, const perf::Metadata& metadata, const perf::Attr& attr);
  // False if the profile has had that part of the kernel. Otherwise it comes into being now.
  bool IsNewKernelCode(uint64_t start, std::string_view name, perf::SampleId& id);
  // Gives it the joined profile's ids of events, and its clock.
  void Adopt(perf::SampleId& id) const;
  uint64_t Moved(uint64_t time_ns) const { return time_ns != 0 ? time_ns + shift_ns_ : 0; }

  const int output_fd_;
  std::optional<perf::ViewWriter> writer_;
  Profile joined_;
  WindowPlace last_;
  uint64_t covered_ns_ = 0;  // A time of day.
  bool is_first_ = true;
  std::map<uint64_t, std::string> kernel_code_;  // Names, by address.
  std::map<std::string, BuildId> first_ids_;     // By path. That of the view's table, or empty.
  // These three are of the part that is being added.
  uint64_t shift_ns_ = 0;                 // Modulo 2^64.
  std::map<uint64_t, uint64_t> own_ids_;  // Of events, if another run of perf recorded it.
  std::map<std::string, std::string> new_paths_;
};

}  // namespace unwindfs::profile
