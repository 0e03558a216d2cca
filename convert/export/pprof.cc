// pprof's profile.proto, gzipped. Ids count from 1, and strings are indexes into the string table.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <protozero/pbf_builder.hpp>
#include <set>

#include "convert/export/export.h"
#include "convert/export/go_wrappers.h"
#include "convert/export/gzip_output.h"
#include "convert/profile/frame_labels.h"
#include "convert/profile/merger.h"

namespace unwindfs::exports {
namespace {

namespace proto {

using Tag = protozero::pbf_tag_type;
enum class Profile : Tag {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kStringTable,
  kTimeNanos = 9,
  kDurationNanos,
  kPeriodType,
  kPeriod,
  kComment,
  kDefaultSampleType,
};
enum class ValueType : Tag { kType = 1, kUnit };
enum class Sample : Tag { kLocationId = 1, kValue, kLabel };
enum class Label : Tag { kKey = 1, kStr, kNum };
enum class Mapping : Tag {
  kId = 1,
  kMemoryStart,
  kMemoryLimit,
  kFileOffset,
  kFilename,
  kBuildId,
  kHasFunctions,
  kHasFilenames,
  kHasLineNumbers,
  kHasInlineFrames,
};
enum class Location : Tag { kId = 1, kMappingId, kAddress, kLine };
enum class Line : Tag { kFunctionId = 1, kLine };
enum class Function : Tag { kId = 1, kName, kSystemName, kFilename, kStartLine };

template <typename Message>
using Builder = protozero::pbf_builder<Message>;

}  // namespace proto

// A sample type.
struct PprofColumn {
  std::string name;
  profile::Unit unit = profile::Unit::kCount;
  size_t event = 0;
  bool counts_samples = false;
  std::optional<double> factor;  // On the event's weights.

  uint64_t ValueOf(const profile::Totals& totals) const {
    if (counts_samples) return totals.samples;
    return factor ? std::llround(static_cast<double>(totals.weight) * *factor) : totals.weight;
  }
};

class PprofEncoder {
 public:
  // The last column is the default one, since speedscope opens the last whatever the default is.
  // A location without labels is left out of the stacks.
  PprofEncoder(const profile::Profile& profile, std::vector<PprofColumn> columns,
               profile::FrameLabels labels)
      : profile_(profile),
        columns_(std::move(columns)),
        labels_(std::move(labels)),
        location_ids_(profile.table.locations.size()),
        mapping_ids_(profile.table.modules.size()),
        thread_labels_(profile.threads.size()) {}

  std::string Encode() && {
    bytes_.reserve(4 * profile_.frames.size() + 32 * profile_.stacks.size());
    AddSampleTypes();
    if (profile_.start_wall_ns) out_.add_int64(proto::Profile::kTimeNanos, *profile_.start_wall_ns);
    out_.add_uint64(proto::Profile::kDurationNanos, profile_.duration_ns());
    for (const profile::StackTotals& stack : profile_.stacks) {
      if (HasColumn(stack)) AddSample(stack);
    }
    AddMappings();
    for (const profile::LocationId location : locations_) AddLocation(location);
    for (uint32_t id = 0; id < strings_.size(); ++id) {
      out_.add_string(proto::Profile::kStringTable, strings_[id]);
    }
    return std::move(bytes_);
  }

 private:
  uint32_t Text(std::string_view text) { return strings_.Intern(text); }

  bool HasColumn(const profile::StackTotals& stack) const {
    return std::ranges::count(columns_, stack.event, &PprofColumn::event) > 0;
  }

  void AddValueType(proto::Profile field, const PprofColumn& column) {
    proto::Builder<proto::ValueType> type(out_, field);
    type.add_int64(proto::ValueType::kType, Text(column.name));
    type.add_int64(proto::ValueType::kUnit,
                   Text(column.unit == profile::Unit::kNanoseconds ? "nanoseconds" : "count"));
  }

  void AddSampleTypes() {
    for (const PprofColumn& column : columns_) {
      AddValueType(proto::Profile::kSampleType, column);
      const profile::EventTotals& event = profile_.events[column.event];
      if (column.counts_samples || event.kind == profile::EventKind::kMetric) continue;
      out_.add_int64(proto::Profile::kComment,
                     Text(fmt::format("{}: {} samples", event.name, event.samples)));
    }
    if (columns_.empty()) return;
    const PprofColumn& shown = columns_.back();
    const profile::Totals& totals = profile_.events[shown.event];
    out_.add_int64(proto::Profile::kDefaultSampleType, Text(shown.name));
    AddValueType(proto::Profile::kPeriodType, shown);
    out_.add_uint64(proto::Profile::kPeriod,
                    shown.ValueOf(totals) / std::max<uint64_t>(totals.samples, 1));
  }

  void AddSample(const profile::StackTotals& stack) {
    proto::Builder<proto::Sample> sample(out_, proto::Profile::kSample);
    numbers_.clear();
    for (const profile::LocationId frame : profile_.FramesOf(stack)) {
      if (labels_.frames[frame].empty()) continue;
      if (location_ids_[frame] == 0) {
        locations_.push_back(frame);
        location_ids_[frame] = locations_.size();
      }
      numbers_.push_back(location_ids_[frame]);
    }
    sample.add_packed_uint64(proto::Sample::kLocationId, numbers_.begin(), numbers_.end());
    numbers_.clear();
    const profile::Thread& thread = profile_.threads[stack.thread];
    for (const PprofColumn& column : columns_) {
      const uint64_t value = column.event == stack.event ? column.ValueOf(stack) : 0;
      numbers_.push_back(thread.is_base ? -value : value);
    }
    sample.add_packed_uint64(proto::Sample::kValue, numbers_.begin(), numbers_.end());

    std::vector<std::string>& labels = thread_labels_[stack.thread];
    if (labels.empty()) labels = EncodeLabels(thread);
    for (const std::string& label : labels) sample.add_message(proto::Sample::kLabel, label);
  }

  std::vector<std::string> EncodeLabels(const profile::Thread& thread) {
    std::vector<std::string> labels;
    const auto add_label = [&](std::string_view key, proto::Label field, int64_t value) {
      proto::Builder<proto::Label> label(labels.emplace_back());
      label.add_int64(proto::Label::kKey, Text(key));
      label.add_int64(field, value);
    };
    if (thread.is_base) add_label("pprof::base", proto::Label::kStr, Text("true"));
    add_label("comm", proto::Label::kStr, Text(thread.comm));
    if (!thread.host.empty()) add_label("host", proto::Label::kStr, Text(thread.host));
    if (!thread.cgroup.empty()) add_label("cgroup", proto::Label::kStr, Text(thread.cgroup));
    add_label("pid", proto::Label::kNum, static_cast<int32_t>(thread.pid));
    add_label("tid", proto::Label::kNum, static_cast<int32_t>(thread.tid));
    return labels;
  }

  // pprof takes the first mapping for the main program, so the heaviest program goes first.
  std::vector<uint32_t> MappingOrder() const {
    const std::vector<profile::Module>& modules = profile_.table.modules;
    std::vector<uint64_t> roots(modules.size());
    for (const profile::StackTotals& stack : profile_.stacks) {
      if (stack.depth == 0) continue;
      const uint32_t root = profile_.table.locations[profile_.FramesOf(stack).back()].module;
      if (modules[root].kind == process::FileKind::kFile) roots[root] += stack.samples;
    }
    std::set<uint32_t> used;
    for (const profile::LocationId location : locations_) {
      const uint32_t index = profile_.table.locations[location].module;
      if (!modules[index].is_unknown() && modules[index].task_state == profile::TaskState::kNone) {
        used.insert(index);
      }
    }
    std::vector<uint32_t> order(used.begin(), used.end());
    const auto rank = [&](uint32_t index) {
      return std::pair(modules[index].kind == process::FileKind::kFile &&
                           modules[index].identity.path.find(".so") == std::string::npos,
                       roots[index]);
    };
    std::stable_sort(order.begin(), order.end(),
                     [&](uint32_t a, uint32_t b) { return rank(a) > rank(b); });
    return order;
  }

  void AddMappings() {
    std::vector<bool> has_lines(profile_.table.modules.size());
    for (const profile::Location& location : profile_.table.locations) {
      if (location.names && location.names->source.line != 0) has_lines[location.module] = true;
    }
    uint64_t id = 0;
    for (const uint32_t index : MappingOrder()) {
      mapping_ids_[index] = ++id;
      const profile::Module& module = profile_.table.modules[index];
      proto::Builder<proto::Mapping> mapping(out_, proto::Profile::kMapping);
      mapping.add_uint64(proto::Mapping::kId, id);
      mapping.add_uint64(proto::Mapping::kMemoryStart, module.start);
      mapping.add_uint64(proto::Mapping::kMemoryLimit, module.end);
      if (module.kind != process::FileKind::kAnonymous) {
        mapping.add_uint64(proto::Mapping::kFileOffset, module.start_offset);
      }
      mapping.add_int64(proto::Mapping::kFilename,
                        Text(profile::ModuleLabel(module, profile_.report.policy)));
      mapping.add_int64(proto::Mapping::kBuildId, Text(module.identity.build_id.Hex()));
      // Or pprof would name the frames again, from whatever is at that path on the reader's side.
      mapping.add_bool(proto::Mapping::kHasFunctions, true);
      mapping.add_bool(proto::Mapping::kHasFilenames, has_lines[index]);
      mapping.add_bool(proto::Mapping::kHasLineNumbers, has_lines[index]);
      mapping.add_bool(proto::Mapping::kHasInlineFrames, has_lines[index]);
    }
  }

  uint64_t FunctionId(const profile::FrameLabel& label) {
    const auto [entry, is_new] = functions_.try_emplace(
        {label.function, label.symbol, label.file, label.start_line}, functions_.size() + 1);
    if (is_new) {
      proto::Builder<proto::Function> function(out_, proto::Profile::kFunction);
      function.add_uint64(proto::Function::kId, entry->second);
      function.add_int64(proto::Function::kName, Text(labels_.strings[label.function]));
      // Where the two are equal, pprof cuts whatever is in brackets out of the name.
      if (label.symbol != label.function) {
        function.add_int64(proto::Function::kSystemName, Text(labels_.strings[label.symbol]));
      }
      function.add_int64(proto::Function::kFilename, Text(labels_.strings[label.file]));
      function.add_int64(proto::Function::kStartLine, label.start_line);
    }
    return entry->second;
  }

  void AddLocation(profile::LocationId id) {
    const profile::LabelGroup& frames = labels_.frames[id];
    numbers_.clear();
    for (const profile::FrameLabel& label : frames) numbers_.push_back(FunctionId(label));

    const profile::Location& place = profile_.table.locations[id];
    const profile::Module& module = profile_.table.modules[place.module];
    proto::Builder<proto::Location> location(out_, proto::Profile::kLocation);
    location.add_uint64(proto::Location::kId, location_ids_[id]);
    location.add_uint64(proto::Location::kMappingId, mapping_ids_[place.module]);
    location.add_uint64(proto::Location::kAddress, module.AddressOf(place.offset));
    for (size_t index = 0; index < frames.size(); ++index) {
      proto::Builder<proto::Line> line(location, proto::Location::kLine);
      line.add_uint64(proto::Line::kFunctionId, numbers_[index]);
      line.add_int64(proto::Line::kLine, frames[index].line);
    }
  }

  const profile::Profile& profile_;
  std::vector<PprofColumn> columns_;
  profile::FrameLabels labels_;
  profile::StringTable strings_;
  std::string bytes_;
  proto::Builder<proto::Profile> out_{bytes_};
  // Parca wants each kind of id in sequence. 0 is for what is not in the file.
  std::vector<profile::LocationId> locations_;
  std::vector<uint32_t> location_ids_;
  std::vector<uint64_t> mapping_ids_;
  std::vector<std::vector<std::string>> thread_labels_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t, uint32_t>, uint64_t> functions_;
  std::vector<uint64_t> numbers_;
};

// As `pprof -diff_base` has it: the samples of both, and those of the base marked and negative. The
// two have the same events.
profile::Profile WithBase(const profile::Profile& profile, const ExportBase& base) {
  std::vector<std::optional<size_t>> same(profile.events.size());
  std::iota(same.begin(), same.end(), size_t{0});
  profile::ProfileMerger merger;
  merger.SetEvents(profile.events);
  merger.Add(profile, same);
  merger.Add(*base.profile, same, /*is_base=*/true);
  profile::Profile both = merger.Take();
  for (profile::StackTotals& stack : both.stacks) {
    if (!base.as_shares || !both.threads[stack.thread].is_base) continue;
    // Each event has its own total.
    stack.weight = std::llround(
        static_cast<double>(stack.weight) *
        static_cast<double>(profile.events[stack.event].weight) /
        static_cast<double>(std::max<uint64_t>(base.profile->events[stack.event].weight, 1)));
  }
  return both;
}

}  // namespace

Result<> WritePprof(const ExportInput& input, int fd) {
  std::vector<PprofColumn> columns;
  std::set<std::string> used;
  for (size_t index = 0; index < input.profile.events.size(); ++index) {
    const profile::EventTotals& event = input.profile.events[index];
    if (index != input.event && (input.event_was_named || event.is_empty_dummy())) continue;
    const bool is_new = used.insert(event.name).second;
    columns.push_back(
        {is_new ? event.name : fmt::format("{}#{}", event.name, index + 1), event.unit, index});
  }
  std::stable_partition(columns.begin(), columns.end(),
                        [&](const PprofColumn& column) { return column.event != input.event; });
  const profile::Profile both =
      input.base ? WithBase(input.profile, *input.base) : profile::Profile();
  const profile::Profile& shown = input.base ? both : input.profile;
  profile::FrameLabels labels = profile::LabelFrames(shown, profile::LabelDetail::kSources);
  return WriteGzipped(fd, PprofEncoder(shown, std::move(columns), std::move(labels)).Encode());
}

// As Go's own CPU profiles are.
Result<> WriteCpuPprof(const ExportInput& input, int fd) {
  const size_t index =
      input.event_was_named ? input.event : profile::CpuEvent(input.profile).value_or(input.event);
  const profile::EventTotals& event = input.profile.events[index];
  PprofColumn time{"cpu", profile::Unit::kNanoseconds, index};
  if (!event.tells_cpu_time()) {
    return Fail(
        "'{}' does not tell CPU time; record cpu-clock, task-clock, or cycles at a frequency (-F)",
        event.name);
  }
  if (event.unit != profile::Unit::kNanoseconds) {
    // The samples tell how long it ran in all, and the cycles where.
    time.factor = static_cast<double>(event.samples) * static_cast<double>(event.interval_ns) /
                  static_cast<double>(std::max<uint64_t>(event.weight, 1));
  }
  const PprofColumn samples{.name = "samples", .event = index, .counts_samples = true};
  profile::FrameLabels labels = profile::LabelFrames(input.profile, profile::LabelDetail::kSources);
  RemoveGoWrappers(input.profile, labels);
  return WriteGzipped(fd, PprofEncoder(input.profile, {samples, time}, std::move(labels)).Encode());
}

}  // namespace unwindfs::exports
