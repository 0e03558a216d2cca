// What a perf.data reveals, raw or converted. The audit walks the bytes with parsers of its own and
// judges by their content alone, so a fault in the converter, or a forged mark, cannot hide a leak.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::audit {

class Tally;

struct AuditFinding {
  std::string kind;  // Such as "stack" or "host". A key of the JSON output.
  uint64_t count = 0;
  std::string unit;     // What `count` counts: "bytes", "addresses".
  std::string meaning;  // A few words for the table.
  bool forbidden = false;
};
UNWINDFS_FIELDS(AuditFinding, kind, count, unit, meaning, forbidden)

struct AuditReport {
  sanitize::Policy policy = sanitize::Policy::kStandard;
  uint64_t samples = 0;
  std::vector<AuditFinding> findings;          // Only the kinds that were found.
  std::vector<std::string> environment_names;  // Found in stacks. Never their values.
  bool is_pack = false;                        // A bundle was audited too, or alone.

  // False if the policy forbids something that was found: the command then exits with 1.
  bool Passes() const;
};
UNWINDFS_FIELDS(AuditReport, policy, samples, findings, environment_names, is_pack)

// Of `options` it heeds the policy and keep_payload. Reads files, pipes and directories. A file
// that cannot be walked to its end is an error, which starts with the recording's name.
Result<AuditReport> Audit(const perf::RecordingFiles& files, const sanitize::ViewOptions& options);
// The same, on top of what was found in the files that go with it. Errors do not name it.
Result<AuditReport> Audit(const perf::RecordingFiles& files, const sanitize::ViewOptions& options,
                          const Tally& found_besides);

// Both end with a newline.
std::string AuditTable(const AuditReport& report);
std::string AuditJson(const AuditReport& report);

}  // namespace unwindfs::audit
