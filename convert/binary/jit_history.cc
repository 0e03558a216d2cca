#include "convert/binary/jit_history.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "convert/base/log.h"
#include "convert/base/text.h"
#include "convert/binary/held_files.h"
#include "convert/binary/host.h"
#include "convert/binary/provenance.h"
#include "convert/binary/regular_file.h"
#include "convert/binary/search_paths.h"

namespace unwindfs::binary {
namespace {

// A later process with the same pid, as in a container that restarts, writes over the same inode.
// perf's own clock also counts from boot, and drifts from CLOCK_MONOTONIC by less than this allows.
bool StartsLongAfter(const JitDump& dump, uint64_t mapped_ns) {
  const uint64_t drift_ns = 2'000'000'000 + mapped_ns / 1000;
  return dump.is_monotonic() && mapped_ns != 0 && dump.first_time_ns() > mapped_ns &&
         dump.first_time_ns() - mapped_ns > drift_ns;
}

}  // namespace

JitHistory::JitHistory(std::span<const process::JitDumpMapping> mappings, uint32_t pid,
                       const BinarySearch& search, const RecordingFacts& facts) {
  std::set<process::FileIdentity> seen;
  for (const process::JitDumpMapping& mapping : mappings) {
    if (seen.insert(mapping.identity).second) Open(mapping, pid, search, facts);
  }
}

// Its owner can put anything at the path, so only the inode that was mapped will do, or a copy that
// the user has supplied.
void JitHistory::Open(const process::JitDumpMapping& mapping, uint32_t pid,
                      const BinarySearch& search, const RecordingFacts& facts) {
  const process::MappedFile file{
      .identity = mapping.identity, .first_pid = pid, .first_time_ns = mapping.time_ns};
  const Host host = Host::Current();
  const Provenance provenance(file, facts, host);
  const SearchPaths paths(search, mapping.identity.path, pid);
  const std::string key = fmt::format("dump {} {}", pid, mapping.identity.path);
  const auto take = [&](const UniqueFd& fd) {
    const std::optional<FileStamp> stamp = fd ? StampOf(fd.get()) : std::nullopt;
    if (!stamp || !provenance.IsSameInode(*stamp) || !Add(fd.get(), mapping)) return false;
    if (search.held) search.held->Keep(key, fd.get());
    return true;
  };
  if (search.held && take(search.held->Reopen(key))) return;
  for (const std::string& path : paths.Originals()) {
    if (take(OpenRegularFile(path))) return;
  }
  // The images of several containers may each have one. Their code is at different addresses.
  const size_t before = dumps_.size();
  for (const std::string& path : paths.Supplied()) {
    if (const UniqueFd fd = OpenRegularFile(path)) Add(fd.get(), mapping);
  }
  if (dumps_.size() > before) return;
  Log(LogLevel::kWarning,
      "the jitdump {} is missing, unreadable or another process's; if you have it, put it at that "
      "path under a --symfs",
      EscapedText(mapping.identity.path));
}

bool JitHistory::Add(int fd, const process::JitDumpMapping& mapping) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return false;
  const size_t size = status.st_size;
  void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) return false;
  std::shared_ptr<const void> memory(data, [size](void* mapped) { munmap(mapped, size); });
  std::optional<JitDump> dump = JitDump::Parse({static_cast<const uint8_t*>(data), size});
  if (!dump || (!mapping.is_monotonic && StartsLongAfter(*dump, mapping.time_ns))) return false;
  has_samples_clock_ = has_samples_clock_ && mapping.is_monotonic && dump->is_monotonic();
  dumps_.push_back({std::move(memory), std::move(*dump)});
  return true;
}

std::vector<LoadedJitCode> JitHistory::At(uint64_t address) const {
  std::vector<LoadedJitCode> loads;
  for (const OpenDump& open : dumps_) {
    for (const JitDump::Code* code : open.dump.CodeAt(address))
      loads.push_back({code->time_ns, &open.dump, code});
  }
  std::ranges::stable_sort(loads, {}, &LoadedJitCode::since_ns);
  if (has_samples_clock_ || loads.empty()) return loads;
  const JitDump::Code& last = *loads.back().code;
  const bool is_one_function = std::ranges::all_of(loads, [&last](const LoadedJitCode& load) {
    return load.code->name == last.name && load.code->start == last.start &&
           load.code->size == last.size;
  });
  if (!is_one_function) return {};
  return {{0, loads.back().dump, &last}};
}

}  // namespace unwindfs::binary
