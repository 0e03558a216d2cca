// Makes the other formats from a profile and from nothing else, so that they reveal no more than it
// does, and are the same wherever they are made.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "convert/base/result.h"
#include "convert/export/formats.h"
#include "convert/export/tree_sink.h"
#include "convert/profile/names.h"
#include "convert/profile/profile.h"
#include "convert/profile/report.h"

namespace unwindfs::exports {

struct ExportRequest {
  int view_fd = -1;  // In file mode.
  profile::Report report;
  // Gives the names of the profile's locations. It is called only for a format that shows names.
  std::function<Result<profile::Names>(const profile::Profile&)> find_names;
  std::string event;  // For a format of one event. Empty: the first that has samples.
};

Result<profile::Profile> ReadNamedProfile(const ExportRequest& request,
                                          profile::ProfileDetail detail,
                                          profile::TimeRange range = {});

Result<> ExportFile(const Format& format, const ExportRequest& request, int output_fd);
Result<> ExportTree(const Format& format, const ExportRequest& request, TreeSink& tree);

// What a profile is compared with.
struct ExportBase {
  const profile::Profile* profile = nullptr;
  size_t event = 0;
  double factor = 1;       // On its weights.
  bool as_shares = false;  // The factor makes its total that of the profile.

  uint64_t Scaled(uint64_t weight) const {
    return as_shares ? std::llround(static_cast<double>(weight) * factor) : weight;
  }
};

// What a format's writer gets.
struct ExportInput {
  int view_fd = -1;
  const profile::Report& report;
  profile::Profile& profile;     // Filled as far as Format::reads says.
  size_t event = 0;              // For a format of one event.
  bool event_was_named = false;  // If not, a format may show another, or all.
  std::optional<ExportBase> base;
};

}  // namespace unwindfs::exports
