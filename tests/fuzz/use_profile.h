// Does all that can be done with bytes that may be a profile.
#pragma once

#include <cstdio>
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
  if (!opened) return;
  for (const exports::Format& format : exports::AllFormats()) {
    (void)exports::Export(format, *opened, "", OrDie(CreateMemoryFile()).get());
  }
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
