// The files that a view's frames are in: their build ids for its table, and their lines in the
// report and the index.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "convert/perfdata/metadata.h"
#include "convert/pipeline/report.h"
#include "convert/pipeline/unwinding.h"
#include "convert/sanitize/disguise.h"

namespace unwindfs {

class Libraries {
 public:
  Libraries(Judge judge, Disguise& disguise) : judge_(std::move(judge)), disguise_(disguise) {}

  // Asks the judge once, and keeps the answer for the index.
  const BinaryVerdict& Verdict(const MappedFile& file) { return UseOf(file).verdict; }

  // These two give the entry that the view's table lacks, if any.
  // A frame is in the file.
  std::optional<BuildIdEntry> NoteFrame(const MappedFile& file);
  // The view maps the file. perf wants the kernel's build id even when no frame is in it.
  std::optional<BuildIdEntry> NoteMapping(const MappedFile& file);
  // A chain ends in a file that NoteFrame has been given.
  void CountStop(const MappedFile& file, Stop stop) { ++uses_[file.index]->stops[stop]; }

  std::vector<BinaryUse> Uses() const;
  std::vector<LibraryReport> Reports() const;

 private:
  struct Use {
    const MappedFile* file;
    BinaryVerdict verdict;
    bool has_frames = false;
    StopCounts stops;
  };

  Use& UseOf(const MappedFile& file);
  std::optional<BuildIdEntry> List(const MappedFile& file, const BuildId& id);

  Judge judge_;
  Disguise& disguise_;
  std::vector<std::unique_ptr<Use>> uses_;  // By MappedFile::index.
  std::set<std::string> listed_paths_;
};

}  // namespace unwindfs
