// Opens what a command line names as an input, with the bundle that goes with it.
#pragma once

#include <optional>
#include <string>

#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "fs/config.h"
#include "index/recording_id.h"

namespace unwindfs::cli {

// "-" is stdin. The directory that a pack was unpacked to stands for its view.
Result<perf::RecordingFiles> OpenInput(const std::string& operand);

bool IsInMount(const std::string& directory);

// A mount makes a bundle when it is opened, which is work that perf never waits for.
enum class BundleSearch { kBeside, kAlsoInMount };

// Gives `files` the bundle at `named`, or if that is empty the one that its path leads to, if any.
Result<> FindBundle(const std::string& named, BundleSearch search, perf::RecordingFiles& files);

// Warns if the options say where to find binaries, and the input has its names already. True if so.
bool WarnOfUnusedSearch(const JobConfig& config, const perf::RecordingFiles& files);

// Nothing for what a cache should not keep: a pipe, a file without a name, a pack.
std::optional<index::RecordingPlace> PlaceOfInput(const perf::RecordingFiles& files);

}  // namespace unwindfs::cli
