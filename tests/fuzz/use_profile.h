// Opens, exports and passes on bytes that may be a profile.
#pragma once

#include <cstdio>
#include <functional>
#include <span>
#include <string_view>

#include "convert/audit/audit.h"
#include "convert/base/check.h"
#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"

namespace unwindfs {

// Whatever its names hold, what is passed on must meet the policy.
inline void UseProfile(std::string_view bytes) {
  Result<profile::Profile> opened = OpenProfile(bytes);
  // What is left of a damaged one is the same perf.data each time, which would be converted and
  // named.
  if (!opened || !opened->damage.empty()) return;
  // One format for each input, since some take long to set up their compression.
  const std::span<const exports::Format> formats = exports::AllFormats();
  (void)exports::Export(formats[std::hash<std::string_view>()(bytes) % formats.size()], *opened, "",
                        OrDie(CreateMemoryFile()).get());
  for (const sanitize::Policy policy :
       {sanitize::Policy::kStandard, sanitize::Policy::kAnonymous}) {
    const Result<std::string> passed = TryProfileOf(bytes, {.view = {.policy = policy}});
    if (!passed) continue;
    const audit::AuditReport audit =
        OrDie(audit::AuditPerfData({.main = MemoryFileWith(*passed)}, {.policy = policy}));
    if (!audit.Passes()) std::fputs(audit::AuditTable(audit).c_str(), stderr);
    CHECK(audit.Passes());
  }
}

}  // namespace unwindfs
