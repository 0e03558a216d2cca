// The functions that rows of fates.cc name for the fields of attrs and for header features.
#pragma once

#include "convert/perfdata/metadata.h"
#include "convert/perfdata/tracing_data.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::sanitize {

class Fates;

struct AttrContext {
  const perf::Attr& recorded;
  const ViewOptions& options;
  const Fates& fates;
};

// "Describe" makes the attr tell the truth about the view's records.
using AttrRewrite = void(const AttrContext& context, perf::Attr& view);
AttrRewrite DescribeLayout, DescribeFlags, KeepBreakpointLength;

struct FeatureContext {
  const perf::Metadata& recorded;
  const perf::TracingData& tracing;  // The parsed form of the recording's tracing data.
  const ViewOptions& options;
};

using FeatureRewrite = void(perf::Feature feature, const FeatureContext& context,
                            perf::Metadata& view);
// The lists in tracing data are of kernel symbols, printk formats and process names.
FeatureRewrite KeepFormats, KeepFormatsAndLists;
FeatureRewrite DropAddressesFromEventNames, DropArguments, ReplaceHostname, KeepFirstTwoNumbers;

}  // namespace unwindfs::sanitize
