// What the daemon tells about its work: a view's extended attributes, and the status document.
// Any thread may call it. It starts no conversion, and shows a caller only what that may read.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "fs/config.h"
#include "fs/tree/caller.h"
#include "fs/tree/node_table.h"
#include "fs/tree/views.h"

namespace unwindfs::tree {

// The attribute of the mount's root that holds the status document. It is not listed.
inline constexpr std::string_view kStatusAttribute = "user.unwindfs.status";
inline constexpr size_t kMaxAttributeBytes = 65536;  // The kernel's limit.
// A view's attribute that says when its first sample was taken, in nanoseconds since 1970, if an
// archive's mark does. A question about an earlier time need not open it.
inline constexpr std::string_view kStartAttribute = "user.unwindfs.start_ns";
// A view's attribute that is not listed: a number that changes whenever its bytes may have. `top`
// keeps its sums by it.
inline constexpr std::string_view kVersionAttribute = "user.unwindfs.version";

// The attribute of .views/NAME/.warm that tells `warm` whether the archive has the recording. Its
// value is one of these two, or says what went wrong.
inline constexpr std::string_view kArchiveAttribute = "user.unwindfs.archive";
inline constexpr std::string_view kStateArchived = "archived";
inline constexpr std::string_view kStateUnfinished = "unfinished";

class StatusBoard {
 public:
  using ArchiveState = std::function<std::optional<std::string>(const std::string& path)>;

  // `backlog` counts the recordings that wait to be converted unasked or archived.
  StatusBoard(const Config& config, Views& views, std::function<size_t()> backlog,
              ArchiveState archive_state = {})
      : config_(config),
        views_(views),
        backlog_(std::move(backlog)),
        archive_state_(std::move(archive_state)) {}

  std::map<std::string, std::string> ExtendedAttributes(const Node& node) const;
  // For kVersionAttribute. Nothing for a view whose bytes are not settled until it is made.
  std::optional<uint64_t> VersionOf(const Node& node) const;
  std::string Json(const Caller& caller) const;  // It walks SOURCE.
  std::string Summary() const;                   // One line, cheaply.

 private:
  const Config& config_;
  Views& views_;
  std::function<size_t()> backlog_;
  ArchiveState archive_state_;
};

}  // namespace unwindfs::tree
