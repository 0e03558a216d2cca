// Opens what a command line names: an input, and the cache of a command that can do without one.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "index/cache.h"
#include "index/recording_id.h"

namespace unwindfs::cli {

// "-" is stdin. It gets the bundle at `bundle`, or if that is empty the one that an earlier release
// stored beside it, if any.
Result<perf::RecordingFiles> OpenInput(const std::string& operand, const std::string& bundle);

// For an input that was a profile already: warns if the options say where to find binaries.
void WarnOfUnusedSearch(const Config& config, const std::string& name);

// Nothing for what a cache should not keep: a pipe, a file without a name, a pack.
std::optional<index::RecordingPlace> PlaceOfInput(const perf::RecordingFiles& files);

// Null unless --cache was given.
Result<std::unique_ptr<index::Cache>> OpenOptionalCache(const Config& config);

// For when the command has delivered its result, so a failure is only a warning.
void MaintainOptionalCache(const Config& config, index::Cache* cache);

}  // namespace unwindfs::cli
