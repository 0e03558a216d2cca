#include "convert/export/rows.h"

#include <fmt/chrono.h>
#include <xxhash.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "convert/export/export.h"
#include "convert/profile/selection.h"
#include "convert/profile/time_steps.h"

namespace unwindfs::exports {
namespace {

constexpr int64_t kRowStepNs = int64_t{60} * 1'000'000'000;

std::string JsonOrNull(const std::string& text) {
  return text.empty() ? "null" : nlohmann::json(text).dump();
}

// The rows of one event. Threads of one name are one, and so are the lines of a function.
class EventRows {
 public:
  EventRows(const profile::Profile& profile, size_t event, profile::StackSumsBuilder& builder)
      : event_(profile.events[event]), host_(JsonOrNull(profile::HostOf(profile))) {
    // The mtime of a profile's file is not its own, so one that has no date gets no times.
    const profile::SampleTimes times(profile.metadata,
                                     static_cast<int64_t>(profile.report.modified_ns));
    builder.Add(profile, event, times, profile.start_wall_ns ? kRowStepNs : 0);
    sums_ = builder.Take();

    std::vector<uint32_t> functions;
    std::vector<size_t> lengths = {0};  // Of `functions`, at each depth.
    auto entry = sums_.entries.begin();
    for (uint32_t index = 0; index < sums_.nodes.size(); ++index) {
      if (const auto [frame, depth] = sums_.nodes[index]; depth > 0) {
        lengths.resize(depth);
        functions.resize(lengths.back());
        if (sums_.frames[frame].kind != profile::StackSums::Kind::kTaskState) {
          functions.push_back(sums_.frames[frame].function);
        }
        lengths.push_back(functions.size());
      }
      for (; entry != sums_.entries.end() && entry->node == index; ++entry) {
        const profile::Thread& thread = sums_.tasks[sums_.threads[entry->thread].task];
        profile::Totals& totals = rows_[{entry->time_ns, thread.cgroup, thread.comm, functions}];
        totals.samples += entry->sum.samples;
        totals.weight += entry->sum.weight;
      }
    }
  }

  // Each line from its second key on.
  void ForEach(const std::function<void(std::string_view)>& take) const {
    const std::string event = JsonOrNull(event_.name);
    std::vector<std::string> quoted(sums_.strings.size());
    std::string line;
    for (const auto& [key, totals] : rows_) {
      const auto& [time_ns, cgroup, comm, functions] = key;
      line = fmt::format(
          R"("time":{},"host":{},"cgroup":{},"comm":{},"event":{},"unit":"{}","stack":[)",
          time_ns == 0 ? "null"
                       : fmt::format("\"{:%FT%TZ}\"", fmt::gmtime(time_ns / 1'000'000'000)),
          host_, JsonOrNull(std::string(cgroup)), JsonOrNull(std::string(comm)), event,
          event_.unit == profile::Unit::kNanoseconds ? "nanoseconds" : "count");
      for (const uint32_t function : functions) {
        std::string& name = quoted[function];
        if (name.empty()) name = nlohmann::json(sums_.strings[function]).dump();
        line.append(name) += ',';
      }
      if (functions.empty()) line += R"("[no stack]",)";
      line.back() = ']';
      take(line += fmt::format(",\"samples\":{},\"weight\":{}}}\n", totals.samples, totals.weight));
    }
  }

 private:
  // A time, a cgroup, a thread name and a stack. In this order, neighbours compress well.
  using Key = std::tuple<int64_t, std::string_view, std::string_view, std::vector<uint32_t>>;

  const profile::EventTotals& event_;
  std::string host_;
  profile::StackSums sums_;
  std::map<Key, profile::Totals> rows_;
};

}  // namespace

RowWriter::RowWriter(int fd)
    : gzip_(fd), out_([this](Bytes bytes) { return gzip_.Write(bytes); }) {}

Result<profile::Totals> RowWriter::Add(const profile::Profile& profile,
                                       std::optional<size_t> event) {
  // A wait has a row in each minute that it lasts.
  if (profile.metrics.has_off_cpu && profile.duration_ns() / kRowStepNs > profile::kMaxSteps) {
    return Fail(
        "a profile's waits span over {} minutes, which is the limit for rows: select a part with "
        "--from and --to",
        profile::kMaxSteps);
  }
  const std::vector<profile::Totals> selected = profile::SelectedTotals(profile);
  std::vector<size_t> events;
  profile::Totals written;
  bool is_whole = true;
  for (size_t index = 0; index < selected.size(); ++index) {
    // The event of one kind of core is part of that of them all.
    const bool is_usual = !profile.hybrid_of.contains(index);
    const bool is_wanted = event ? index == *event : is_usual;
    const profile::Totals has = is_wanted ? selected[index] : profile::Totals();
    const profile::Totals all =
        is_usual ? static_cast<const profile::Totals&>(profile.events[index]) : profile::Totals();
    is_whole &= has.samples == all.samples && has.weight == all.weight;
    if (has.samples > 0) events.push_back(index);
    written.samples += has.samples;
    written.weight += has.weight;
  }

  // A part must not pass for the whole, or for another part, when rows are loaded.
  uint64_t part = profile.id.selection;
  for (size_t at = 0; !is_whole && at < events.size(); ++at) {
    EventRows(profile, events[at], builder_).ForEach([&part](std::string_view line) {
      part = XXH3_64bits_withSeed(line.data(), line.size(), part) | 1;
    });
  }
  const std::string start =
      fmt::format(R"({{"profile":"{:016x}{:016x}{}",)", profile.id.shape, profile.id.origin,
                  part != 0 ? fmt::format("-{:016x}", part) : "");
  for (const size_t index : events) {
    EventRows(profile, index, builder_).ForEach([&](std::string_view line) {
      out_.Put(start);
      out_.Put(line);
    });
  }
  return out_.status().map([&written] { return written; });
}

Result<> RowWriter::Finish() {
  TRY(out_.Flush());
  return gzip_.Finish();
}

Result<> WriteRows(const ExportInput& input, int fd) {
  TRY(profile::ReadSamples(input.profile, profile::ProfileDetail::kSamples));
  RowWriter writer(fd);
  TRY(writer.Add(input.profile, std::nullopt));
  return writer.Finish();
}

}  // namespace unwindfs::exports
