// What a worker is told, and what it answers. Both ends are the same executable, so the encoding
// has no version.
#pragma once

#include <optional>

#include "convert/base/result.h"
#include "fs/config.h"
#include "fs/job/sandbox.h"
#include "fs/job/verbs.h"
#include "index/unwinding_codec.h"

namespace unwindfs::job {

// The worker receives three descriptors: the order, the reply and the output.
struct WorkOrder {
  Confinement confinement;
  JobConfig config;
  bool wants_checksum = false;  // Of the output, for the cache.
  Verb verb;
  std::optional<index::UnwindingRef> stored;
};

struct WorkReply {
  std::optional<Error> error;  // It does not name the input.
  std::string_view outcome;    // The verb's Reply, as a protocol buffer.
  std::optional<index::UnwindingRef> unwound;
};

// What is read borrows from `bytes`.
Result<> WriteOrder(int fd, const WorkOrder& order);
Result<WorkOrder> ReadOrder(Bytes bytes);
Result<> WriteReply(int fd, const WorkReply& reply);
Result<WorkReply> ReadReply(Bytes bytes);

}  // namespace unwindfs::job
