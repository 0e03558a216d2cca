#include "convert/sanitize/header_rewrites.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "convert/sanitize/fates.h"
#include "convert/sanitize/payload.h"

namespace unwindfs::sanitize {
namespace {

constexpr uint64_t kKnownAttrFlags = perf::kAttrDeferCallchain - 1;

// An event's name is what the user typed, such as mem:0x7f12a000:w, and repeats its attr's fields.
std::string AnonymousEventName(const perf::Event& event, const perf::Attr& view) {
  const auto was_zeroed = [&](uint64_t value) {
    return value != 0 && ((value == event.attr.config1 && view.config1 == 0) ||
                          (value == event.attr.config2 && view.config2 == 0) ||
                          (value == event.attr.config3 && view.config3 == 0));
  };
  const auto is_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  std::string name;
  for (auto at = event.name.begin(); at != event.name.end();) {
    const auto end = std::max(at + 1, std::find_if_not(at, event.name.end(), is_word));
    const std::string word(at, end);
    // Short numbers are lengths and counts, since the first page is never mapped.
    const bool is_address =
        name.ends_with("mem:") ||
        (word.size() >= 4 && was_zeroed(std::strtoull(word.c_str(), nullptr, 0)));
    name += is_address ? "0x0" : word;
    at = end;
  }
  return name;
}

// perf writes the formats last, and refuses a whole file in which a tracepoint lacks one.
perf::TraceFormat StandInFormat(uint64_t id) {
  return {
      .id = id,
      .system = "unknown",
      .name = fmt::format("tracepoint_{}", id),
      .fields = {{.name = "common_type", .type = "unsigned short", .size = 2, .is_common = true},
                 {.name = "common_pid",
                  .type = "int",
                  .offset = 4,
                  .size = 4,
                  .is_signed = true,
                  .is_common = true}},
      .print_format = "\"[format not recorded]\""};
}

// Without this, perf would print a zeroed payload as if it had been recorded. It would also follow
// a dynamic field's offset of 0 to the common fields and take those for its text, on which its CTF
// export fails.
void DescribeAsZeroed(perf::TraceFormat& format) {
  format.print_format = "\"[payload removed]\"";
  for (perf::TraceField& field : format.fields) {
    if (!field.is_dynamic) continue;
    field.is_dynamic = field.is_relative = false;
    field.type = field.is_string ? "char" : "u32";
    field.array_length = field.is_string ? field.size : 0;
  }
}

// One for each tracepoint of the recording.
std::vector<perf::TraceFormat> ViewFormats(const perf::TracingData& tracing,
                                           const perf::Metadata& recorded,
                                           const ViewOptions& options) {
  std::map<uint64_t, bool> keeps_fields;
  for (const perf::Event& event : recorded.events) {
    if (event.attr.type != perf::kTypeTracepoint || event.attr.config > INT32_MAX) continue;
    keeps_fields[event.attr.config] |=
        PayloadFilter(event, tracing.Find(event.attr.config), options).keeps_fields();
  }
  std::vector<perf::TraceFormat> formats;
  for (const auto& [id, is_kept] : keeps_fields) {
    const perf::TraceFormat* format = tracing.Find(id);
    formats.push_back(format != nullptr ? *format : StandInFormat(id));
    if (format != nullptr && !is_kept) DescribeAsZeroed(formats.back());
  }
  return formats;
}

// Empty when there is no tracepoint.
Blob ViewTracingData(perf::TracingData tracing, const perf::Metadata& recorded,
                     const ViewOptions& options) {
  tracing.formats = ViewFormats(tracing, recorded, options);
  if (tracing.formats.empty()) return {};
  if (recorded.tracing_data.empty()) {
    tracing.version = "0.6";
    tracing.page_size = 4096;
    // It describes ftrace's own buffer. perf has no use for it, but will not take an empty one.
    tracing.header_page =
        "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
        "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n";
  }
  return perf::WriteTracingData(tracing);
}

}  // namespace

void DescribeLayout(const AttrContext& context, perf::Attr& view) {
  const perf::Attr& attr = context.recorded;
  view.sample_type = attr.sample_type;
  if (attr.Samples(perf::kSampleStackUser)) view.sample_type |= perf::kSampleCallchain;
  view.sample_type &= context.fates.sample_bits();
  view.read_format = attr.read_format;
  view.branch_sample_type = attr.branch_sample_type & perf::kBranchKnownBits;
  view.group_counts_branches = attr.group_counts_branches;
}

void DescribeFlags(const AttrContext& context, perf::Attr& view) {
  const auto& [attr, options, fates] = context;
  uint64_t flags = attr.flags & kKnownAttrFlags;
  flags &= ~(perf::kAttrWriteBackward | perf::kAttrAuxOutput | perf::kAttrTextPoke);
  if (fates.Of(perf::RecordType::kNamespaces).write == nullptr) flags &= ~perf::kAttrNamespaces;
  if (fates.Of(perf::RecordType::kCgroup).write == nullptr) flags &= ~perf::kAttrCgroup;
  if (!fates.Keeps(perf::kSampleAddr)) flags &= ~perf::kAttrMmapData;
  if (attr.Samples(perf::kSampleStackUser)) {
    flags &= ~perf::kAttrExcludeCallchainUser;
    if (!attr.Samples(perf::kSampleCallchain)) flags |= perf::kAttrExcludeCallchainKernel;
  }
  if (attr.Samples(perf::kSampleStackUser | perf::kSampleCallchain)) {
    if (options.callchains == CallchainFilter::kUser) flags |= perf::kAttrExcludeCallchainKernel;
    if (options.callchains == CallchainFilter::kKernel) flags |= perf::kAttrExcludeCallchainUser;
  }
  view.flags = flags;
}

void KeepBreakpointLength(const AttrContext& context, perf::Attr& view) {
  if (context.recorded.type == perf::kTypeBreakpoint) view.config2 = context.recorded.config2;
}

void KeepFormats(perf::Feature /*feature*/, const FeatureContext& context, perf::Metadata& view) {
  perf::TracingData tracing = context.tracing;
  tracing.kallsyms.clear();
  tracing.printk_formats.clear();
  tracing.process_names.clear();
  view.tracing_data = ViewTracingData(std::move(tracing), context.recorded, context.options);
}

void KeepFormatsAndLists(perf::Feature /*feature*/, const FeatureContext& context,
                         perf::Metadata& view) {
  view.tracing_data = ViewTracingData(context.tracing, context.recorded, context.options);
}

void DropAddressesFromEventNames(perf::Feature /*feature*/, const FeatureContext& context,
                                 perf::Metadata& view) {
  for (size_t i = 0; i < view.events.size(); ++i) {
    view.events[i].name = AnonymousEventName(context.recorded.events[i], view.events[i].attr);
  }
}

void DropArguments(perf::Feature /*feature*/, const FeatureContext& /*context*/,
                   perf::Metadata& view) {
  view.cmdline = {"perf", "record"};
}

void ReplaceHostname(perf::Feature feature, const FeatureContext& context, perf::Metadata& view) {
  if (context.recorded.texts.contains(feature)) view.texts[feature] = "anonymous";
}

// "6.1" of "6.1.0-17-buildhost".
void KeepFirstTwoNumbers(perf::Feature feature, const FeatureContext& context,
                         perf::Metadata& view) {
  if (!context.recorded.texts.contains(feature)) return;
  std::string_view version = context.recorded.Text(feature);
  version = version.substr(0, version.find_first_not_of("0123456789."));
  view.texts[feature] = version.substr(0, version.find('.', version.find('.') + 1));
}

}  // namespace unwindfs::sanitize
