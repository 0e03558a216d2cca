// Follows a view's tasks and mappings, and writes to another view those that a sample needs and
// that it lacks so far.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/sideband.h"
#include "convert/perfdata/view_writer.h"
#include "convert/process/process_table.h"

namespace unwindfs::profile {

class NeededRecords {
 public:
  NeededRecords(const perf::Metadata& metadata, perf::ViewWriter& writer)
      : metadata_(metadata), writer_(writer), processes_(metadata) {}

  // Takes each record that is not a sample. The kernel's own mappings are written at once.
  Result<> Follow(const perf::Record& record, const perf::Attr& attr);
  void WriteFor(const perf::Sample& sample, const perf::Attr& attr);
  void WriteName(const perf::SampleId& id, const perf::Attr& attr);

  // Whether the thread has had a sample since it got its present name.
  bool IsShown(uint32_t tid) const;
  const std::set<std::string>& paths() const { return paths_; }  // Of what samples were in.

 private:
  struct TaskName {
    std::string comm;
    bool is_written = false;
  };
  struct KeptMmap {
    perf::Mmap mmap;  // But for its path.
    std::string path;
  };
  struct WrittenProcess {
    std::map<RuntimeAddr, process::Mapping> mappings;  // By end.
    bool is_stale = false;                             // It has another program by now.
  };

  void FollowTask(const perf::Task& task, const perf::Attr& attr);
  void WriteMappingOf(uint64_t address, const perf::Sample& sample, const perf::Attr& attr);
  void WriteMappingBeforeExec(const perf::Sample& sample, const perf::Attr& attr);
  void WriteMapping(const process::Mapping& mapping, const perf::Sample& sample,
                    const perf::Attr& attr);
  void WriteMmap(perf::Mmap mmap, const perf::Sample& sample, const perf::Attr& attr);
  void ListBuildId(const std::string& path);

  const perf::Metadata& metadata_;
  perf::ViewWriter& writer_;
  process::ProcessTable processes_;
  absl::flat_hash_map<uint32_t, TaskName> names_;           // By tid.
  absl::flat_hash_map<uint32_t, KeptMmap> mmaps_;           // By Mapping::serial.
  absl::flat_hash_map<uint32_t, WrittenProcess> written_;   // By pid.
  std::map<std::pair<uint32_t, uint64_t>, KeptMmap> data_;  // By pid and start, until written.
  absl::flat_hash_map<uint64_t, std::string> cgroups_;      // Paths by id, until written.
  // By pid, until the new program has been seen to run.
  absl::flat_hash_map<uint32_t, process::Snapshot> code_before_exec_;
  std::set<std::string> paths_;
  std::set<std::string> listed_;
};

}  // namespace unwindfs::profile
