// Makes one MappedFile for each thing that a recording maps, and gives it its build id.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <string>
#include <tuple>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sideband.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::process {

FileKind KindOf(const perf::Mmap& mmap);

class FileTable {
 public:
  // True when a file that is already known has gained an id: see WithBuildId.
  bool AddBuildId(const perf::BuildIdEntry& entry);
  // The file, or its successor that has the build id since added for its path.
  const MappedFile* WithBuildId(const MappedFile& file);

  Result<const MappedFile*> Intern(const perf::Mmap& mmap);
  Result<const MappedFile*> Intern(const perf::Ksymbol& symbol);

 private:
  struct Path {
    BuildId table_id;
    bool has_conflicting_ids = false;
    // By all but the path.
    std::map<std::tuple<FileKind, BuildId, uint32_t, uint32_t, uint64_t, uint64_t>,
             const MappedFile*>
        files;
    const MappedFile* latest = nullptr;
  };

  const MappedFile* Intern(std::string_view path, MappedFile file);

  std::deque<MappedFile> files_;
  absl::flat_hash_map<std::string, Path> paths_;
};

}  // namespace unwindfs::process
