// Makes and opens whole profiles in the test's own process.
#pragma once

#include <string>
#include <string_view>

#include "convert/pipeline/convert.h"
#include "convert/profile/profile.h"

namespace unwindfs {

// The bytes of a recording's profile, or of a profile that is converted again. It is dated 2026.
Result<std::string> TryProfileOf(std::string_view input,
                                 const pipeline::ConvertOptions& options = {});
std::string ProfileOf(std::string_view input, const pipeline::ConvertOptions& options = {});
// As `convert` writes it.
std::string ProfileOfPath(const std::string& path, const pipeline::ConvertOptions& options = {});

// Any form but a recording. `bundle` is what lies beside it, if anything.
Result<profile::Profile> OpenProfile(std::string_view bytes, std::string_view bundle = "");
std::string ExportOf(std::string_view profile, std::string_view format);

}  // namespace unwindfs
