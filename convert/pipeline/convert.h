// Converts a recording to a stack-free perf.data, in one pass. The same recording, options and
// binaries give the same bytes, whatever the number of threads.
#pragma once

#include <functional>

#include "convert/base/result.h"
#include "convert/binary/search.h"
#include "convert/perfdata/recording.h"
#include "convert/perfdata/recording_files.h"
#include "convert/perfdata/view_writer.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/report.h"
#include "convert/sanitize/origins.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::pipeline {

struct ConvertOptions {
  sanitize::ViewOptions view;
  binary::BinarySearch search;
  perf::OutputMode output_mode = perf::OutputMode::kFile;
  unsigned threads = 1;
  // Callchains to use in place of unwinding; no binary is opened. If they turn out to be another
  // recording's, the error is ErrorKind::kStale.
  const Unwinding* stored = nullptr;
  // The input is a view: its build ids are taken on trust, and its binaries are not looked for.
  bool trusts_build_ids = false;
  // Called often, by one thread at a time.
  std::function<void(perf::Progress)> on_progress;
};

struct Conversion {
  profile::Report report;
  Unwinding unwinding;  // With ConvertOptions::stored, only its binaries are filled in.
  sanitize::Origins origins;
  binary::RecordingFacts facts;
};

// After an error the output must be thrown away. Errors start with the recording's name. Regular
// files are mapped, so one that shrinks meanwhile raises SIGBUS: convert in a child process.
Result<Conversion> Convert(const perf::RecordingFiles& files, const ConvertOptions& options,
                           int output_fd);

}  // namespace unwindfs::pipeline
