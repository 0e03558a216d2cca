#include "fs/job/query_job.h"

#include <unistd.h>

#include "convert/base/proto.h"
#include "convert/base/text.h"
#include "fs/job/supervisor.h"

namespace unwindfs::job {
namespace {

Result<> MakeTrustworthy(const query::Query& query, query::Outcome& outcome) {
  for (query::InputFailure& failure : outcome.failures) {
    if (failure.input >= query.inputs.size()) return Fail("bad reply from the worker");
    failure.message = PrintableLine(failure.message);
  }
  for (query::Side* side : {&outcome.now, &outcome.base}) {
    if (!side->unselected) continue;
    for (std::string& task : side->unselected->tasks) task = EscapedText(task);
    for (std::string& event : side->unselected->events) event = EscapedText(event);
  }
  for (std::string* text : {&outcome.event, &outcome.loss}) *text = EscapedText(*text);
  for (profile::TopRow& row : outcome.rows) row.name = EscapedText(row.name);
  return {};
}

}  // namespace

Result<query::Outcome> QueryInWorker(WorkerProcess worker, const JobConfig& config,
                                     const query::Query& query, const InputOpener& open,
                                     int output_fd) {
  const WorkOrder order{.verb = Verb::kQuery,
                        .confinement = {.owner = LookUpOwner(geteuid()),
                                        .parent = getpid(),
                                        .memory_bytes = config.memory_bytes},
                        .threads = config.threads,
                        .query = EncodeProto(query)};
  const perf::RecordingFiles no_files{.name = "reading profiles"};
  const JobRequest request{.files = &no_files};
  const auto open_input = [&](uint32_t input, uint8_t part) {
    const bool is_valid = input < query.inputs.size() &&
                          part <= static_cast<uint8_t>(query::InputPart::kResolvedBundle);
    return is_valid ? open(input, static_cast<query::InputPart>(part)) : UniqueFd();
  };
  const Answer answer = TRY(Supervise(
      worker,
      {.order = order, .request = request, .output_fd = output_fd, .open_input = open_input}));
  query::Outcome outcome = TRY(DecodeProto<query::Outcome>(AsBytes(answer.reply.outcome)));
  TRY(MakeTrustworthy(query, outcome));
  return outcome;
}

}  // namespace unwindfs::job
