// What stays of a RAW payload. It keeps its size, and every byte that is not copied from an
// allowed field is zero.
#pragma once

#include <string_view>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::sanitize {

// Whether the tracepoint is known to hold no data of the profiled programs.
bool IsHarmlessTracepoint(std::string_view system, std::string_view name);

class PayloadFilter {
 public:
  // `format` is the event's, when it is a tracepoint whose format was recorded.
  PayloadFilter(const perf::Event& event, const perf::TraceFormat* format,
                const ViewOptions& options);

  bool keeps_fields() const { return !fields_.empty(); }

  // Returns how many of the bytes were not copied.
  size_t Apply(Bytes payload, Anonymizer& anonymizer, Blob& out) const;

 private:
  std::vector<perf::TraceField> fields_;
  bool is_tracepoint_ = false;
  bool is_requested_ = false;  // By keep-payload.
};

}  // namespace unwindfs::sanitize
