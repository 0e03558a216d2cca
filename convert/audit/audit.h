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
  bool is_pack = false;                        // Or a bundle, or a directory.
  // Distinct and sorted: of processes and threads, and the base names of the files that they
  // mapped.
  std::vector<std::string> task_names;
  std::vector<std::string> library_names;

  // False if the policy forbids something that was found: the command then exits with 1.
  bool Passes() const;
};
UNWINDFS_FIELDS(AuditReport, policy, samples, findings, environment_names, is_pack, task_names,
                library_names)

class Tally;

// Of `options` it heeds the policy and keep_payload. Reads files, pipes and directories, and a
// profile's trailer. A file that cannot be walked to its end is an error, which does not name it.
// `found_besides` is what the files that go with it reveal.
Result<AuditReport> AuditPerfData(const perf::RecordingFiles& files,
                                  const sanitize::ViewOptions& options,
                                  const Tally* found_besides = nullptr);

// Both end with a newline.
std::string AuditTable(const AuditReport& report);
std::string AuditJson(const AuditReport& report);

// What any file that is about to be sent reveals. It may come from a stranger: call this in the
// sandbox.
// `files.main` is a perf.data, with or without `files.bundle`; or a pack, a bundle, or a directory
// that holds the parts of one. Errors do not name `files.main`.
Result<AuditReport> Audit(const perf::RecordingFiles& files, const sanitize::ViewOptions& options);

}  // namespace unwindfs::audit
