// Finds the binary that a recording mapped: the right one, or none. It opens only regular files,
// with the rights of the calling process. Any thread may call it.
#pragma once

#include <unistd.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "convert/binary/elf_file.h"
#include "convert/binary/host.h"
#include "convert/binary/live_mappings.h"
#include "convert/binary/search.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::binary {

struct LocatedBinary {
  BinaryVerdict verdict;
  // Set, and has_code(), when the status is kVerified or kUnverified.
  std::unique_ptr<ElfFile> elf;
};

// Whether this is one of the files in which `perf inject --jit` puts each compiled function.
bool IsJitDumpFile(const process::FileIdentity& identity);

class BinaryLocator {
 public:
  using FileFilter = std::function<bool(const ElfFile&)>;

  BinaryLocator(BinarySearch search, RecordingFacts facts, Host host = Host::Current());

  // Of several copies, gives the first that has unwind information, or else the first.
  LocatedBinary Locate(const process::MappedFile& file) const;

  // The same for a file on which a conversion gave its verdict, perhaps long ago. `pid` is a
  // process that mapped it, or 0; if that still runs, its root directory is searched too.
  LocatedBinary LocateAgain(const process::FileIdentity& identity, const BinaryVerdict& verdict,
                            uint32_t pid = 0) const;

  // The first separate debug file or other copy of `binary` that `accepts` is true of, or null. It
  // has the same build id, or the checksum in the binary's debuglink. Its addresses are the
  // binary's, but only the binary's segments can translate file offsets.
  std::unique_ptr<ElfFile> FindDebugFile(const process::FileIdentity& identity,
                                         const ElfFile& binary, const FileFilter& accepts,
                                         uint32_t pid = 0) const;

 private:
  LocatedBinary LocateById(const process::MappedFile& file, const BuildId& id) const;
  LocatedBinary LocateByInode(const process::MappedFile& file) const;
  LocatedBinary LocateOwnVdso(const process::MappedFile& file) const;
  std::vector<UniqueFd> OpenLiveFiles(const process::MappedFile& file) const;
  bool TrustsRecordedId(const process::MappedFile& file) const;
  std::unique_ptr<ElfFile> Download(const BuildId& id, Artifact artifact) const;

  BinarySearch search_;
  RecordingFacts facts_;
  Host host_;
  mutable std::mutex download_mutex_;
  mutable std::mutex live_mutex_;
  mutable LiveMappings live_{geteuid()};  // Unless the search has its own.
};

}  // namespace unwindfs::binary
