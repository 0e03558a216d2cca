// Replacing stored callchains, which is safe only while the binaries that gave them are there.
#pragma once

#include <vector>

#include "convert/base/result.h"
#include "convert/binary/locator.h"
#include "convert/perfdata/recording_files.h"
#include "convert/pipeline/convert.h"
#include "convert/pipeline/unwinding.h"

namespace unwindfs::pipeline {

// Those that an unwinding used, and that cannot be found now.
std::vector<BinaryUse> GoneBinaries(std::vector<BinaryUse> binaries,
                                    const binary::BinaryLocator& locator);

// Converts by unwinding, in place of `options.stored`. The error is ErrorKind::kStale if a binary
// that those chains used is gone, or if the new ones come out worse.
Result<Conversion> UnwindAgain(const perf::RecordingFiles& files, const ConvertOptions& options,
                               int output_fd);

}  // namespace unwindfs::pipeline
