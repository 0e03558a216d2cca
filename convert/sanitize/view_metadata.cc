#include "convert/sanitize/view_metadata.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "convert/sanitize/fates.h"
#include "convert/sanitize/payload.h"

namespace unwindfs::sanitize {
namespace {

constexpr uint64_t kKnownAttrFlags = perf::kAttrDeferCallchain - 1;

uint64_t ViewFlags(const perf::Attr& attr, const ViewOptions& options, const Fates& fates) {
  uint64_t flags = attr.flags & kKnownAttrFlags;
  flags &= ~(perf::kAttrWriteBackward | perf::kAttrAuxOutput | perf::kAttrTextPoke);
  if (fates.Of(perf::RecordType::kNamespaces) == Fate::kRemove) flags &= ~perf::kAttrNamespaces;
  if (fates.Of(perf::RecordType::kCgroup) == Fate::kRemove) flags &= ~perf::kAttrCgroup;
  if (options.policy == Policy::kAnonymous) flags &= ~perf::kAttrMmapData;
  if (attr.Samples(perf::kSampleStackUser)) {
    flags &= ~perf::kAttrExcludeCallchainUser;
    if (!attr.Samples(perf::kSampleCallchain)) flags |= perf::kAttrExcludeCallchainKernel;
  }
  if (attr.Samples(perf::kSampleStackUser | perf::kSampleCallchain)) {
    if (options.callchains == CallchainFilter::kUser) flags |= perf::kAttrExcludeCallchainKernel;
    if (options.callchains == CallchainFilter::kKernel) flags |= perf::kAttrExcludeCallchainUser;
  }
  return flags;
}

perf::Attr ViewAttr(const perf::Attr& attr, const ViewOptions& options, const Fates& fates) {
  perf::Attr view;
  const auto copy = [&](AttrField field, auto... members) {
    if (fates.Of(field) == Fate::kKeep) ((view.*members = attr.*members), ...);
  };
  copy(AttrField::kTypeAndConfig, &perf::Attr::type, &perf::Attr::config);
  copy(AttrField::kPeriod, &perf::Attr::sample_period);
  copy(AttrField::kWakeup, &perf::Attr::wakeup);
  copy(AttrField::kBreakpointType, &perf::Attr::bp_type);
  copy(AttrField::kConfig1, &perf::Attr::config1);
  copy(AttrField::kConfig2, &perf::Attr::config2);
  copy(AttrField::kConfig3, &perf::Attr::config3);
  copy(AttrField::kRegisterMasks, &perf::Attr::sample_regs_user, &perf::Attr::sample_regs_intr);
  copy(AttrField::kStackSize, &perf::Attr::sample_stack_user);
  copy(AttrField::kClock, &perf::Attr::clockid);
  copy(AttrField::kMaxStack, &perf::Attr::sample_max_stack);
  copy(AttrField::kAuxSizes, &perf::Attr::aux_watermark, &perf::Attr::aux_sample_size);
  copy(AttrField::kSignalData, &perf::Attr::sig_data);
  if (attr.type == perf::kTypeBreakpoint) view.config2 = attr.config2;

  view.sample_type = attr.sample_type & ~fates.SampleBits(Fate::kRemove);
  if (attr.Samples(perf::kSampleStackUser)) view.sample_type |= perf::kSampleCallchain;
  view.read_format = attr.read_format;
  view.branch_sample_type = attr.branch_sample_type & perf::kBranchKnownBits;
  view.flags = ViewFlags(attr, options, fates);
  return view;
}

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

// "6.1" of "6.1.0-17-buildhost".
std::string FirstTwoNumbers(std::string_view version) {
  version = version.substr(0, version.find_first_not_of("0123456789."));
  return std::string(version.substr(0, version.find('.', version.find('.') + 1)));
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

// Else perf would print the zeros as if they had been recorded. It would also follow a dynamic
// field's offset of 0 to the common fields and take those for its text, on which its CTF export
// fails.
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
  if (options.policy == Policy::kAnonymous) {
    tracing.kallsyms.clear();
    tracing.printk_formats.clear();
    tracing.process_names.clear();
  }
  return perf::WriteTracingData(tracing);
}

}  // namespace

perf::Metadata MakeViewMetadata(const perf::Metadata& recorded, const perf::TracingData& tracing,
                                const ViewOptions& options, Disguise& disguise, Removed& removed) {
  const Fates fates(options.policy);
  const auto stays = [&](perf::Feature feature) {
    const bool is_removed = fates.Of(feature) == Fate::kRemove;
    if (is_removed)
      ++(feature > perf::Feature::kPmuCaps ? removed.unknown_features : removed.features);
    return !is_removed;
  };
  perf::Metadata view{.cmdline = {"perf", "record"}};
  for (const perf::Event& event : recorded.events) {
    perf::Event& copy =
        view.events.emplace_back(perf::Event{.attr = ViewAttr(event.attr, options, fates)});
    for (const uint64_t id : event.ids) copy.ids.push_back(disguise.EventId(id));
    copy.name = disguise.active() ? AnonymousEventName(event, copy.attr) : event.name;
  }
  for (const auto& [feature, text] : recorded.texts) {
    if (!stays(feature)) continue;
    if (fates.Of(feature) == Fate::kKeep) {
      view.texts[feature] = text;
    } else {
      view.texts[feature] = feature == perf::Feature::kHostname ? std::string(kAnonymousHostname)
                                                                : FirstTwoNumbers(text);
    }
  }
  for (const auto& [feature, table] : recorded.tables) {
    if (stays(feature)) view.tables[feature] = table;
  }
  if (recorded.clock && stays(perf::Feature::kClockData)) view.clock = recorded.clock;
  if (stays(perf::Feature::kTracingData))
    view.tracing_data = ViewTracingData(tracing, recorded, options);
  for (const perf::Feature feature : recorded.unread) stays(feature);
  return view;
}

}  // namespace unwindfs::sanitize
