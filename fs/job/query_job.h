// Has a sandboxed worker answer a query. The worker opens nothing: it asks for each input's files.
#pragma once

#include <functional>

#include "convert/query/query.h"
#include "fs/config.h"
#include "fs/job/worker_process.h"

namespace unwindfs::job {

// No descriptor if there is no such part. The input and the part are valid ones.
using InputOpener = std::function<UniqueFd(uint32_t input, query::InputPart part)>;

// The outcome's texts are printable, and its failures are of the query's inputs.
Result<query::Outcome> QueryInWorker(WorkerProcess worker, const JobConfig& config,
                                     const query::Query& query, const InputOpener& open,
                                     int output_fd);

}  // namespace unwindfs::job
