// Decides what the archive takes of a recording, so that it only gains: one profile for each
// recording and owner, which is replaced only by a better one. Any thread may call it.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/tree/source.h"
#include "fs/tree/views.h"
#include "fs/upkeep/archive.h"

namespace unwindfs::upkeep {

// What `status` calls the archiving of a recording.
const tree::ViewFile& ArchiveStep();

class Archiver {
 public:
  // All three must outlive it.
  Archiver(const Config& config, const tree::Source& source, tree::Views& views);

  // Finds out whether the archive may take this mount's views, at first and for as long as it may
  // not. `status` and the log then say why.
  void CheckPolicy();
  bool NeedsWork(const tree::SourceEntry& entry) const;
  // Succeeds if the archive has its profile, with its names. The error may be shown to its readers.
  Result<> CheckArchived(const tree::SourceEntry& entry) const;
  // The paths of archived recordings that have gained names since about that time.
  std::vector<std::string> GainedNames(int64_t since_ns) const;
  // Brings the archive up to date with a finished recording, on the thread of a job. It reports its
  // own failures. False if it should be tried again, as the recording has changed or the archive is
  // busy.
  bool Keep(const tree::SourceEntry& entry, const tree::JobContext& context);

 private:
  // One recording on its way into the archive.
  struct Work {
    tree::SourceEntry entry;
    const tree::JobContext& context;
    tree::ArchiveMark mark;
    std::shared_ptr<const tree::Content> view;
    bool has_names = true;  // False if they could not be looked up.
  };

  Result<> TryToKeep(const tree::SourceEntry& entry, const tree::JobContext& context);
  index::ArchivedState StateOf(const tree::SourceEntry& entry) const;
  Result<bool> TakesThisPolicy();
  static job::Task TaskFor(const Work& work, std::vector<const perf::RecordingFiles*> inputs);

  // The rest run as the archive's only writer. The first gives the path of the recording's
  // profile.
  Result<std::string> PutIn(const Work& work);
  Result<bool> ImproveIfSame(const Work& work, const perf::RecordingFiles& archived);
  Result<> LeadTo(const Work& work, const std::string& archived);
  Result<tree::ArchiveLinks> FreshLinks();

  const Config& config_;
  const tree::Source& source_;
  tree::Views& views_;
  const Archive archive_;
  tree::Catalog& catalog_;
  enum class Admission { kUnknown, kOpen, kRefused };
  std::atomic<Admission> admission_ = Admission::kUnknown;
};

}  // namespace unwindfs::upkeep
