// What an archive holds, as its own files tell it. One thread at a time may call it.
//
// Of a view it reads the mark, and if that is lacking, the header. It never reads a bundle.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "convert/sanitize/policy.h"
#include "fs/tree/archive_mark.h"
#include "fs/upkeep/archive.h"

namespace unwindfs::upkeep {

struct CatalogEntry {
  std::string path;
  std::optional<tree::ArchiveMark> mark;
};

// Nothing for a file that is no view, or whose header does not tell.
std::optional<sanitize::Policy> PolicyOfArchivedView(int fd);
// Whether two views under one policy are of one recording, going by their headers, whatever their
// callchains and whichever release made them.
bool AreViewsOfOneRecording(int first_fd, int second_fd);
// Whether the first view has a build id for each file that the second has one for.
bool KnowsBinariesOf(int first_fd, int second_fd);

class Catalog {
 public:
  explicit Catalog(std::string root) : root_(std::move(root)) {}

  // Reads the directory again, unless that would take more than a 20th of the time. So what other
  // daemons have changed in a large archive shows a little late.
  Result<> Update();
  void Expire() { expiry_ = {}; }
  void Add(CatalogEntry entry) { views_.push_back(std::move(entry)); }

  const std::vector<CatalogEntry>& views() const { return views_; }
  const ArchiveLinks& links() const { return links_; }

  // Whether its views are anonymous and none is standard, or that was once so.
  bool IsAnonymous() const;
  void RememberIfAnonymous() const;

 private:
  UniqueFd OpenView(const std::string& path) const;

  const std::string root_;
  std::vector<CatalogEntry> views_;
  ArchiveLinks links_;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace unwindfs::upkeep
