// Converts a recording to a stack-free perf.data, in one pass. The same recording, options and
// binaries give the same bytes, whatever the number of threads.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "convert/base/result.h"
#include "convert/binary/elf_file.h"
#include "convert/binary/search.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/recording_files.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/profile_id.h"
#include "convert/profile/report.h"
#include "convert/sanitize/origins.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::pipeline {

struct ConvertOptions {
  sanitize::ViewOptions view;
  binary::BinarySearch search;
  unsigned threads = 1;
  // Callchains to use in place of unwinding; no binary is opened. If they turn out to be another
  // recording's, the error is ErrorKind::kStale.
  const Unwinding* stored = nullptr;
  // Unwinds all the same. Each sample keeps its stored chain, which must be its own, unless the new
  // one is better.
  bool unwinds_again = false;
  // The input is a view: its build ids are taken on trust, and its binaries are not looked for.
  bool trusts_build_ids = false;
  int64_t ended_ns = 0;  // When the recording ended, if its file's times do not tell.
  // Called often, by one thread at a time.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
};

struct OpenedBinary {
  const binary::ElfFile* elf = nullptr;
  uint32_t pid = 0;  // The first process that mapped it.
};

// The binaries that a conversion opened, which stay mapped whatever becomes of their paths.
struct OpenedBinaries {
  std::shared_ptr<const void> owner;
  std::map<process::FileIdentity, OpenedBinary> files;
};

struct Conversion {
  profile::Report report;
  profile::ProfileId id;
  Unwinding unwinding;  // If nothing was unwound, only its binaries are filled in.
  sanitize::Origins origins;
  binary::RecordingFacts facts;
  OpenedBinaries opened;
  binary::BinarySearch search;  // The options', and what was held while a pipe was read.
  uint64_t last_record_ns = 0;
};

// After an error the output must be thrown away. Errors do not name the recording. Regular
// files are mapped, so one that shrinks meanwhile raises SIGBUS: convert in a child process.
Result<Conversion> Convert(const perf::RecordingFiles& files, const ConvertOptions& options,
                           int output_fd);

}  // namespace unwindfs::pipeline
