// The files that a view's frames are in: their build ids for its table, and their lines in the
// report and the index.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "convert/perfdata/metadata.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/report.h"
#include "convert/sanitize/anonymizer.h"

namespace unwindfs::pipeline {

class Libraries {
 public:
  Libraries(sanitize::VerdictLookup verdict_of, sanitize::Anonymizer& anonymizer)
      : verdict_of_(std::move(verdict_of)), anonymizer_(anonymizer) {}

  // Looks the file's verdict up once, and keeps it for the index.
  const binary::BinaryVerdict& Verdict(const process::MappedFile& file) {
    return UseOf(file).verdict;
  }

  // Notes that a frame is in the file. Returns the entry that the view's table of build ids lacks.
  std::optional<perf::BuildIdEntry> NoteFrame(const process::MappedFile& file);
  // Likewise for a file that is only mapped: perf wants the kernel's build id even with no frames.
  std::optional<perf::BuildIdEntry> NoteMapping(const process::MappedFile& file);
  // A chain ends in a file that NoteFrame has been given.
  void CountStop(const process::MappedFile& file, Stop stop) { ++uses_[file.index]->stops[stop]; }

  std::vector<BinaryUse> Uses() const;
  std::vector<profile::LibraryReport> Reports() const;

 private:
  struct Use {
    const process::MappedFile* file;
    binary::BinaryVerdict verdict;
    bool has_frames = false;
    StopCounts stops;
  };

  Use& UseOf(const process::MappedFile& file);
  std::optional<perf::BuildIdEntry> List(const process::MappedFile& file, const BuildId& id);

  sanitize::VerdictLookup verdict_of_;
  sanitize::Anonymizer& anonymizer_;
  std::vector<std::unique_ptr<Use>> uses_;  // By MappedFile::index.
  std::set<std::string> listed_paths_;
};

}  // namespace unwindfs::pipeline
