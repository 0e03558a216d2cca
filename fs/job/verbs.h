// What a worker can be told to do. Each verb has its Reply, which comes from a process that has
// parsed hostile files and is not trusted. Its inputs are numbered from 0, and the worker asks for
// them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "convert/audit/audit.h"
#include "convert/base/fields.h"
#include "convert/handover/perf_files.h"
#include "convert/pipeline/kept_profile.h"
#include "convert/profile/outline.h"
#include "convert/query/query.h"
#include "convert/sanitize/policy.h"
#include "convert/symbols/stored_names.h"

namespace unwindfs::job {

struct ResolveReply {
  profile::Form form = profile::Form::kRecording;  // Of the input.
  uint64_t samples = 0;
  uint64_t lost_samples = 0;
  bool salvaged = false;
  bool is_damaged = false;     // It was read as a recording, since its names cannot be used.
  bool has_lost_data = false;  // It was a profile with more than the options allow.
  bool has_looked_up_names = false;
  bool lacks_jit_names = false;
  std::string warning;
  symbols::StoredNames new_names;
  profile::Outline outline;
  std::optional<uint64_t> input_checksum;  // Its footer's, if the input is left as it is.
  bool found_no_names = false;
};
UNWINDFS_FIELDS(ResolveReply, form, samples, lost_samples, salvaged, is_damaged, has_lost_data,
                has_looked_up_names, lacks_jit_names, warning, new_names, outline, input_checksum,
                found_no_names)

// Writes the profile of input 0, from the order's callchains if it has some: pipeline::Resolve.
struct Resolve {
  using Reply = ResolveReply;
  sanitize::ViewOptions view;
  symbols::StoredNames names;
  uint64_t date_ns = 0;      // When the recording ended, if that was before its mtime.
  bool tries_again = false;  // To improve on those callchains and names.
  bool looks_up_names = true;
  bool returns_chains = false;
  bool drops_unsampled_tasks = false;
  std::optional<uint64_t> window_boot;
  bool may_leave_as_is = false;
};
UNWINDFS_FIELDS(Resolve, view, names, date_ns, tries_again, looks_up_names, returns_chains,
                drops_unsampled_tasks, window_boot, may_leave_as_is)

// Every export and table: query::Answer.
struct Answer {
  using Reply = query::Outcome;
  query::Query query;
};
UNWINDFS_FIELDS(Answer, query)

// Input 0 is the profile that was kept, and 1 the fresh one: pipeline::Join.
struct Join {
  using Reply = pipeline::Joined;
  std::optional<sanitize::ViewOptions> shown_as;
};
UNWINDFS_FIELDS(Join, shown_as)

struct Audit {
  using Reply = audit::AuditReport;
  sanitize::ViewOptions view;
};
UNWINDFS_FIELDS(Audit, view)

struct SurveyReply {
  std::map<uint32_t, profile::Outline> outlines;  // Of the inputs that are views.
};
UNWINDFS_FIELDS(SurveyReply, outlines)

struct Survey {
  using Reply = SurveyReply;
  uint32_t inputs = 0;
};
UNWINDFS_FIELDS(Survey, inputs)

struct GoneBinaries {
  std::vector<std::string> paths;
};
UNWINDFS_FIELDS(GoneBinaries, paths)

// Looks for the binaries that the order's callchains were unwound with.
struct SeekBinaries {
  using Reply = GoneBinaries;
};
inline auto FieldsOf(SeekBinaries& /*verb*/) { return std::tuple(); }

// Writes input 0, a profile, as perf is to read it: handover::WriteFilesForPerf.
struct HandOver {
  using Reply = handover::HandedOver;
};
inline auto FieldsOf(HandOver& /*verb*/) { return std::tuple(); }

using Verb = std::variant<Resolve, Answer, Join, Audit, Survey, SeekBinaries, HandOver>;

}  // namespace unwindfs::job
