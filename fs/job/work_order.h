// What a worker is told, and what it answers. Both ends are the same executable, so the encoding
// has no version. The reply comes from a process that has parsed hostile files, and is not trusted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convert/symbols/stored_names.h"
#include "fs/job/artifact.h"
#include "fs/job/sandbox.h"
#include "index/unwinding_codec.h"

namespace unwindfs::job {

enum class Verb {
  kMake,   // The artifact of the spec.
  kAudit,  // Of a pack or a bundle, under the spec's options.
  kQuery,
};

// The worker receives descriptors in this order: the order, the reply, the output, the recording's
// main file or for an export the view, the recording's kallsyms, bundle and later bundle or none
// for each, and its parts.
struct WorkOrder {
  Verb verb = Verb::kMake;
  ArtifactSpec spec;
  Confinement confinement;
  std::vector<std::string> symfs;
  std::vector<std::string> buildid_dirs;
  bool debuginfod = false;
  unsigned threads = 1;
  uint32_t parts = 0;
  bool is_for_cache = false;  // If not, neither callchains nor a checksum come back.
  symbols::StoredNames names;
  std::string bundle_name;
  bool bundle_is_required = false;
  std::string query;           // A query::Query, as a protocol buffer.
  bool unwinds_again = false;  // In place of `stored`, if that does no worse.
  std::optional<index::UnwindingRef> stored;

  bool WantsChains() const {
    return is_for_cache && spec.Format().is_view() && (!stored || unwinds_again);
  }
};

struct WorkReply {
  std::optional<Error> error;  // It does not name the recording.
  uint64_t samples = 0;
  uint64_t lost_samples = 0;
  bool salvaged = false;
  std::string warning;
  symbols::StoredNames new_names;
  std::string outcome;                         // Of an audit or a query, as a protocol buffer.
  std::optional<index::UnwindingRef> unwound;  // If the order wants chains.
};

// What is read borrows from `bytes`.
Result<> WriteOrder(int fd, const WorkOrder& order);
Result<WorkOrder> ReadOrder(Bytes bytes);
Result<> WriteReply(int fd, const WorkReply& reply);
Result<WorkReply> ReadReply(Bytes bytes);

}  // namespace unwindfs::job
