// Where binaries are looked for, and what came of looking for one.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/binary_status.h"
#include "convert/base/build_id.h"
#include "convert/base/unique_fd.h"
#include "convert/process/jit_process.h"
#include "convert/process/lifetime.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

enum class Artifact { kExecutable, kDebugInfo };

class HeldFiles;

struct BinarySearch {
  std::string owner_home;  // Its .debug is searched.
  std::vector<std::string> buildid_dirs;
  std::vector<std::string> symfs;
  // Downloads from debuginfod, or gives no descriptor. Unset unless the user asked for it. Called
  // by one thread at a time.
  std::function<UniqueFd(const BuildId&, Artifact)> download;
  // Opens a running process's root directory, or gives no descriptor. It is for a sandbox that bars
  // the way through /proc/PID/root, which is taken when this is unset. Any thread may call it.
  std::function<UniqueFd(uint32_t pid)> open_process_root;
  // Does what LiveMappings::Open does, for the same sandbox. Any thread may call it.
  std::function<std::vector<UniqueFd>(const process::FileIdentity&, uint32_t pid)> open_live_files;
  // Those that were opened while the recording was being made. They come before any other.
  std::shared_ptr<HeldFiles> held;
};

// Evidence of when and where a recording was made.
struct RecordingFacts {
  std::string arch;  // These three are empty when the recording does not say.
  std::string hostname;
  std::string os_release;
  // Add this to a record's time to get the time of day, when the recording says so.
  std::optional<int64_t> wall_offset_ns;
  // Times of day, of the recording's file. For a pipe, both are when reading began.
  std::optional<int64_t> created_ns;
  int64_t modified_ns = 0;
  bool is_pipe = false;
  uint64_t last_sample_time_ns = 0;  // From the SAMPLE_TIME feature, if there is one.
  BuildId compat_vdso_id;            // The table's entry for "[vdso32]", if there is one.
  // By pid. Known only once the whole recording has been read.
  std::map<uint32_t, process::Lifetime> jit_processes;
  std::map<uint32_t, std::vector<process::JitDumpMapping>> jit_dumps;
};

struct BinaryVerdict {
  BinaryStatus status = BinaryStatus::kNotNeeded;
  // The recorded one if it can be trusted, or else that of the file that was used.
  BuildId build_id;
  std::string found_path;  // Empty unless a file was used.

  bool was_used() const {
    return status == BinaryStatus::kVerified || status == BinaryStatus::kUnverified;
  }
  bool operator==(const BinaryVerdict&) const = default;
};

}  // namespace unwindfs::binary
