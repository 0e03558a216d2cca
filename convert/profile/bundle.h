// A bundle of any version, checked against its view.
#pragma once

#include <optional>

#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/profile/bundle_files.h"
#include "convert/profile/names.h"
#include "convert/profile/report.h"

namespace unwindfs::profile {

struct Bundle {
  std::optional<Report> report;  // Version 1 has none.
  EncodedNames names;
};

// False for a recording, which has no bundle whatever lies beside it.
bool IsView(const perf::Metadata& metadata);

// Nothing if the bundle is another view's. Errors name neither file.
Result<std::optional<Bundle>> MatchBundle(const BundleFiles& files, int view_fd);
// The same, but another view's bundle is an error.
Result<Bundle> OpenBundle(const BundleFiles& files, int view_fd);

}  // namespace unwindfs::profile
