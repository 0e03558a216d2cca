// Makes the other formats from a profile and from nothing else, so that they reveal no more than it
// does, and are the same wherever they are made.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "convert/base/result.h"
#include "convert/export/formats.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

// Reads as much of the profile as the format needs, and writes it. A format that is a directory is
// written as a packed tree. `event` is for a format of one event; empty, the first that has
// samples. Gives the ExportInput::nameless that the writer had.
Result<std::string> Export(const Format& format, profile::Profile& profile, std::string_view event,
                           int output_fd);

class StackTree;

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
  profile::Profile& profile;     // Filled as far as Format::reads says.
  size_t event = 0;              // For a format of one event.
  bool event_was_named = false;  // If not, a format may show another, or all.
  std::optional<ExportBase> base;
  std::string nameless;  // If most of the event has no name: why, and the remedy.
  size_t unread_inputs = 0;
  // For a format that shows time, if there are several profiles: all their stacks, and the base's.
  // `profile` then has only their events and their report.
  StackTree* tree = nullptr;
};

}  // namespace unwindfs::exports
