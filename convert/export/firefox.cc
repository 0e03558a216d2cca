// The Firefox Profiler's processed format, gzipped. Each thread has tables of its own, as columns.
// Those of stacks and of samples are by far the largest, and are written as they are worked out.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/base/text.h"
#include "convert/export/captions.h"
#include "convert/export/export.h"
#include "convert/export/gzip_output.h"
#include "convert/export/output.h"
#include "convert/profile/frame_labels.h"

namespace unwindfs::exports {
namespace {
namespace firefox {

using nlohmann::json;

// The viewer upgrades older profiles and refuses newer ones, so an old version opens everywhere.
constexpr int kProcessedVersion = 47;
constexpr int kGeckoVersion = 27;
constexpr int kLibraryResource = 1;
constexpr uint32_t kNoStack = UINT32_MAX;
// The viewer takes a sample for an instant, and ignores weights where it merges threads. So a wait
// is written as if the CPU event had gone on sampling it, as long as that adds no more samples than
// this.
constexpr uint64_t kMostPieces = 250'000;

enum Category : uint8_t { kOther, kUser, kKernel, kJit, kBlocked, kPreempted, kInferred };
constexpr std::array<std::pair<const char*, const char*>, 7> kCategories = {{
    {"Other", "grey"},
    {"User", "yellow"},
    {"Kernel", "orange"},
    {"JIT", "green"},
    {"Blocked", "lightblue"},
    {"Preempted", "red"},
    {"Inferred", "brown"},
}};

Category CategoryOf(const profile::Module& module) {
  if (module.task_state == profile::TaskState::kBlocked) return kBlocked;
  if (module.task_state == profile::TaskState::kPreempted) return kPreempted;
  if (module.task_state == profile::TaskState::kRunning) return kOther;
  if (module.in_kernel) return kKernel;
  return module.kind == process::FileKind::kAnonymous ? kJit : kUser;
}

double Milliseconds(uint64_t time_ns) {
  return static_cast<double>(static_cast<int64_t>(time_ns)) / 1e6;
}

struct TimedSample {
  uint64_t time_ns = 0;
  uint64_t weight = 0;
  uint32_t stack = kNoStack;
};

// A thread's samples, with their stacks as a tree of locations.
struct Timeline {
  struct Node {
    uint32_t caller = kNoStack;
    profile::LocationId location = 0;
    bool is_inferred = false;
  };

  void Add(const profile::LocatedSample& located, uint64_t piece_ns) {
    comm = located.comm;
    uint32_t stack = kNoStack;
    for (size_t depth = 0; depth < located.frames.size(); ++depth) {
      const Node node{stack, located.frames[located.frames.size() - 1 - depth],
                      depth < located.inferred};
      const auto [entry, is_new] =
          node_ids.try_emplace({node.caller, node.location, node.is_inferred}, nodes.size());
      if (is_new) nodes.push_back(node);
      stack = entry->second;
    }
    const uint64_t weight = located.sample.period;
    if (!located.is_span) return samples.push_back({located.sample.time_ns, weight, stack});
    const uint64_t pieces = std::clamp<uint64_t>(weight / piece_ns, 1, kMostPieces);
    for (uint64_t piece = 0, done = 0; piece < pieces; ++piece) {
      const uint64_t length = (weight - done) / (pieces - piece);
      samples.push_back({located.sample.time_ns + done + length / 2, length, stack});
      done += length;
    }
  }

  std::string comm;
  std::vector<TimedSample> samples;
  std::vector<Node> nodes;
  absl::flat_hash_map<std::tuple<uint32_t, profile::LocationId, bool>, uint32_t> node_ids;
};

// Writes one column of a table, and a comma after it.
class Column {
 public:
  Column(const char* name, TextOutput& out) : out_(out) { out_.Print(R"("{}":[)", name); }
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;
  ~Column() { out_.Put("],"); }

  void Add(double value) { AddText(fmt::to_string(value)); }
  void Add(std::unsigned_integral auto value) { AddText(fmt::format_int(value).c_str()); }
  void AddRowOf(uint32_t stack, const std::vector<uint32_t>& rows) {
    stack == kNoStack ? AddText("null") : Add(rows[stack]);
  }

 private:
  void AddText(std::string_view text) {
    out_.Put(std::exchange(separator_, ","));
    out_.Put(text);
  }

  TextOutput& out_;
  std::string_view separator_;
};

// A table with these columns, to which rows are added.
class Table {
 public:
  explicit Table(std::vector<const char*> names)
      : names_(std::move(names)), columns_(names_.size()) {}

  template <typename... Values>
  size_t Add(Values... values) {
    size_t column = 0;
    (columns_[column++].emplace_back(values), ...);
    return columns_[0].size() - 1;
  }

  json Take() {
    json table = {{"length", columns_[0].size()}};
    for (size_t at = 0; at < names_.size(); ++at) table[names_[at]] = std::move(columns_[at]);
    return table;
  }

 private:
  std::vector<const char*> names_;
  std::vector<json::array_t> columns_;
};

// The tables that a thread's stacks refer to. An index into `libs` is a module's.
class StackTables {
 public:
  StackTables(const profile::Profile& profile, const profile::FrameLabels& labels)
      : profile_(profile), labels_(labels) {}

  // Gives each node's row in the table of stacks: that of its innermost inlined frame.
  std::vector<uint32_t> WriteStacks(const std::vector<Timeline::Node>& nodes, TextOutput& out) {
    std::vector<uint32_t> rows;
    rows.reserve(nodes.size());
    uint32_t length = 0;
    for (const Timeline::Node& node : nodes) rows.push_back((length += DepthOf(node)) - 1);
    // `value_of` gives that of a node's first row, and `step` is added for each further one.
    const auto write = [&](const char* name, uint32_t step, const auto& value_of) {
      Column column(name, out);
      for (const Timeline::Node& node : nodes) {
        const size_t first = value_of(node);
        for (size_t depth = 0; depth < DepthOf(node); ++depth) column.Add(first + depth * step);
      }
    };
    out.Put(R"("stackTable":{)");
    write("frame", 1, [&](const auto& node) { return FramesAt(node.location, CategoryAt(node)); });
    write("category", 0, [&](const auto& node) { return size_t{CategoryAt(node)}; });
    write("subcategory", 0, [](const auto& /*node*/) { return size_t{0}; });
    {
      Column prefixes("prefix", out);
      for (size_t at = 0; at < nodes.size(); ++at) {
        prefixes.AddRowOf(nodes[at].caller, rows);
        for (uint32_t row = rows[at] + 1 - DepthOf(nodes[at]); row < rows[at]; ++row) {
          prefixes.Add(row);
        }
      }
    }
    out.Print(R"("length":{}}},)", length);
    return rows;
  }

  void MoveInto(json& thread) {
    thread["frameTable"] = frames_.Take();
    thread["funcTable"] = functions_.Take();
    thread["resourceTable"] = resources_.Take();
    thread["nativeSymbols"] = symbols_.Take();
    json& strings = thread["stringArray"];
    for (uint32_t id = 0; id < strings_.size(); ++id) strings.push_back(strings_[id]);
  }

 private:
  const profile::Module& ModuleAt(profile::LocationId location) const {
    return profile_.table.modules[profile_.table.locations[location].module];
  }
  Category CategoryAt(const Timeline::Node& node) const {
    return node.is_inferred ? kInferred : CategoryOf(ModuleAt(node.location));
  }
  uint32_t DepthOf(const Timeline::Node& node) const {
    return labels_.frames[node.location].size();
  }
  uint32_t Text(uint32_t label_string) { return strings_.Intern(labels_.strings[label_string]); }
  static json LineOrNull(uint32_t line) { return line == 0 ? json() : json(line); }

  // The first of its rows: the physical frame, which the inlined ones follow.
  size_t FramesAt(profile::LocationId location, Category category) {
    const auto [entry, is_new] = frame_ids_.try_emplace({location, category});
    if (!is_new) return entry->second;
    const profile::LabelGroup& labels = labels_.frames[location];
    const uint32_t module = profile_.table.locations[location].module;
    const size_t symbol = SymbolOf(module, labels.back());
    for (size_t depth = 0; depth < labels.size(); ++depth) {
      const profile::FrameLabel& label = labels[labels.size() - 1 - depth];
      const size_t row = frames_.Add(-1, depth, category, 0, FunctionOf(module, label), symbol,
                                     nullptr, nullptr, LineOrNull(label.line), nullptr);
      if (depth == 0) entry->second = row;
    }
    return entry->second;
  }

  size_t SymbolOf(uint32_t module, const profile::FrameLabel& label) {
    const auto [entry, is_new] = symbol_ids_.try_emplace({module, label.function});
    // The viewer tells symbols apart by address, and reads no code without a symbol server.
    if (is_new) entry->second = symbols_.Add(module, label.function, Text(label.function), nullptr);
    return entry->second;
  }

  size_t FunctionOf(uint32_t module, const profile::FrameLabel& label) {
    const auto [entry, is_new] = function_ids_.try_emplace({module, label.function, label.file});
    if (is_new) {
      entry->second = functions_.Add(Text(label.function), false, false, ResourceOf(module),
                                     label.file == 0 ? json() : json(Text(label.file)),
                                     LineOrNull(label.start_line), nullptr);
    }
    return entry->second;
  }

  size_t ResourceOf(uint32_t module) {
    const auto [entry, is_new] = resource_ids_.try_emplace(module);
    if (is_new) {
      const std::string path =
          profile::ModuleLabel(profile_.table.modules[module], profile_.report.policy);
      entry->second =
          resources_.Add(module, strings_.Intern(BaseName(path)), nullptr, kLibraryResource);
    }
    return entry->second;
  }

  const profile::Profile& profile_;
  const profile::FrameLabels& labels_;
  profile::StringTable strings_;
  Table frames_{{"address", "inlineDepth", "category", "subcategory", "func", "nativeSymbol",
                 "innerWindowID", "implementation", "line", "column"}};
  Table functions_{
      {"name", "isJS", "relevantForJS", "resource", "fileName", "lineNumber", "columnNumber"}};
  Table resources_{{"lib", "name", "host", "type"}};
  Table symbols_{{"libIndex", "address", "name", "functionSize"}};
  absl::flat_hash_map<std::pair<profile::LocationId, Category>, size_t> frame_ids_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, size_t> symbol_ids_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, size_t> function_ids_;
  absl::flat_hash_map<uint32_t, size_t> resource_ids_;
};

// The time that a sample of a CPU event stands for. 0 if that is not known.
double CpuMicroseconds(const profile::EventTotals& event, uint64_t weight) {
  if (event.kind != profile::EventKind::kCpu) return 0;
  return static_cast<double>(event.unit == profile::Unit::kNanoseconds ? weight
                                                                       : event.interval_ns) /
         1e3;
}

uint64_t IntervalNs(const profile::Profile& profile) {
  const std::optional<size_t> index = profile::CpuEvent(profile);
  if (!index || profile.events[*index].samples == 0) return 1'000'000;
  const profile::EventTotals& cpu = profile.events[*index];
  return std::max<uint64_t>(cpu.interval_ns != 0 ? cpu.interval_ns : cpu.weight / cpu.samples, 1);
}

void WriteSamples(const ExportInput& input, const Timeline& timeline,
                  const std::vector<uint32_t>& rows, TextOutput& out) {
  const profile::EventTotals& event = input.profile.events[input.event];
  const bool is_time = event.unit == profile::Unit::kNanoseconds;
  const auto write = [&](const char* name, const auto& add) {
    Column column(name, out);
    for (const TimedSample& sample : timeline.samples) add(column, sample);
  };
  out.Put(R"("samples":{)");
  write("stack", [&](Column& column, const auto& sample) { column.AddRowOf(sample.stack, rows); });
  write("time", [&](Column& column, const auto& sample) {
    column.Add(Milliseconds(sample.time_ns - input.profile.first_time_ns));
  });
  write("weight", [&](Column& column, const auto& sample) {
    is_time ? column.Add(Milliseconds(sample.weight)) : column.Add(sample.weight);
  });
  // With it the timeline is as high as the thread was busy, which would hide blocked time.
  if (CpuMicroseconds(event, 1) != 0) {
    write("threadCPUDelta", [&](Column& column, const auto& sample) {
      column.Add(CpuMicroseconds(event, sample.weight));
    });
  }
  out.Print(R"("weightType":"{}","length":{}}},)", is_time ? "tracing-ms" : "samples",
            timeline.samples.size());
}

json Meta(const ExportInput& input) {
  const profile::Profile& profile = input.profile;
  json categories = json::array();
  for (const auto& [name, colour] : kCategories) {
    categories.push_back({{"name", name}, {"color", colour}, {"subcategories", {"Other"}}});
  }
  return {{"version", kGeckoVersion},
          {"preprocessedProfileVersion", kProcessedVersion},
          {"product", fmt::format("{}: {}", SubjectCaption(profile, input.event),
                                  profile.events[input.event].name)},
          {"importedFrom", "unwindfs"},
          {"startTime", Milliseconds(profile.start_wall_ns.value_or(0))},
          {"interval", Milliseconds(IntervalNs(profile))},
          {"processType", 0},
          {"stackwalk", 1},
          {"symbolicated", true},
          {"categories", std::move(categories)},
          {"markerSchema", json::array()},
          {"sampleUnits", {{"time", "ms"}, {"eventDelay", "ms"}, {"threadCPUDelta", "\u00b5s"}}},
          {"usesOnlyOneStackType", true},
          {"sourceCodeIsNotOnSearchfox", true}};
}

json Libraries(const profile::Profile& profile) {
  json libraries = json::array();
  for (const profile::Module& module : profile.table.modules) {
    const std::string path = profile::ModuleLabel(module, profile.report.policy);
    libraries.push_back({{"name", BaseName(path)},
                         {"path", path},
                         {"debugName", BaseName(path)},
                         {"debugPath", path},
                         {"breakpadId", module.identity.build_id.Hex()},
                         {"codeId", module.identity.build_id.Hex()},
                         {"arch", nullptr}});
  }
  return libraries;
}

using Timelines = std::map<std::pair<uint32_t, uint32_t>, Timeline>;  // By pid and tid.

void WriteThread(const ExportInput& input, const profile::FrameLabels& labels,
                 const Timelines& timelines, const Timelines::value_type& entry, TextOutput& out) {
  const auto [pid, tid] = entry.first;
  const Timeline& timeline = entry.second;
  auto main = timelines.find({pid, pid});
  if (main == timelines.end()) main = timelines.lower_bound({pid, 0});
  StackTables tables(input.profile, labels);
  json thread = {
      {"name", timeline.comm},
      {"processName", main->second.comm},
      {"processType", "default"},
      {"pid", std::to_string(static_cast<int32_t>(pid))},
      {"tid", static_cast<int32_t>(tid)},
      {"isMainThread", pid == tid},
      {"processStartupTime", 0},
      {"processShutdownTime", nullptr},
      {"registerTime", 0},
      {"unregisterTime", nullptr},
      {"pausedRanges", json::array()},
      {"markers", Table({"name", "startTime", "endTime", "phase", "category", "data"}).Take()}};
  out.Put("{");
  WriteSamples(input, timeline, tables.WriteStacks(timeline.nodes, out), out);
  tables.MoveInto(thread);
  const std::string rest = thread.dump();
  out.Put({rest.data() + 1, rest.size() - 1});
}

}  // namespace firefox
}  // namespace

Result<> WriteFirefox(const ExportInput& asked, int fd) {
  ExportInput input = asked;
  if (!input.event_was_named) {
    // A timeline says most when it has no gaps.
    input.event =
        profile::ChooseEvent(input.profile, profile::kWallMetric)
            .value_or(
                profile::ChooseEvent(input.profile, profile::kOffCpuMetric).value_or(input.event));
  }
  const uint64_t piece_ns =
      std::max(firefox::IntervalNs(input.profile),
               input.profile.events[input.event].weight / firefox::kMostPieces);
  firefox::Timelines timelines;
  TRY(profile::WalkEvents(
      input.profile.view.get(), input.profile,
      [&](const profile::LocatedSample& located) -> Result<> {
        if (located.event == input.event) {
          timelines[{located.sample.pid, located.sample.tid}].Add(located, piece_ns);
        }
        return {};
      }));
  for (auto& entry : timelines) {
    entry.second.node_ids = {};
    std::ranges::stable_sort(entry.second.samples, {}, &firefox::TimedSample::time_ns);
  }
  // The viewer refuses a profile without a thread.
  if (timelines.empty()) timelines[{0, 0}].comm = "no samples";

  const profile::FrameLabels labels =
      profile::LabelFrames(input.profile, profile::LabelDetail::kSources);
  GzipStream gzip(fd, /*level=*/1);
  TextOutput out([&gzip](Bytes bytes) { return gzip.Write(bytes); });
  out.Print(R"({{"meta":{},"libs":{},"threads":)", firefox::Meta(input).dump(),
            firefox::Libraries(input.profile).dump());
  const char* separator = "[";
  for (const auto& entry : timelines) {
    out.Put(std::exchange(separator, ","));
    firefox::WriteThread(input, labels, timelines, entry, out);
  }
  out.Put("]}\n");
  TRY(out.Flush());
  return gzip.Finish();
}

}  // namespace unwindfs::exports
