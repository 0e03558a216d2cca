// Whatever was recorded, each export's total weight for each event is what perf finds.
#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdint>
#include <regex>

#include <numeric>
#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/recording_builder.h"
#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

using WeightsByEvent = std::map<std::string, uint64_t>;

// Builds a recording of a few processes and threads, with events of every way to be weighed.
class WeighedRecording {
 public:
  explicit WeighedRecording(bool for_newest_perf) {
    Add("cpu-clock", {.sample_type = kDwarfLayout, .stack_size = 64});
    if (PickBelow(2) == 0) {
      Add("page-faults", {.config = 2, .sample_type = kFramePointerLayout & ~perf::kSamplePeriod});
    }
    if (PickBelow(4) > 0) AddGroup(for_newest_perf && PickBelow(3) > 0);
    if (PickBelow(2) == 0) {
      Add("cpu_atom/cycles/", {.type = perf::kTypeHardware,
                               .config = uint64_t{7} << 32,
                               .sample_type = kFramePointerLayout});
      Add("cpu_core/cycles/",
          {.type = perf::kTypeHardware, .config = uint64_t{4} << 32, .sample_type = kPlainLayout});
    }
    const bool has_payloads = for_newest_perf && PickBelow(3) > 0;
    Add("offcpu-time",
        {.config = 10,
         .sample_type = has_payloads ? kPlainLayout | perf::kSampleRaw : kFramePointerLayout});

    builder_.KernelMmap().Comm("app").Mmap("//anon", 0x1000, 0x1000);
    for (uint64_t left = 40 + PickBelow(100); left > 0; --left) Step();
    builder_.At(~uint64_t{0} << 32);
    for (uint64_t left = 1 + PickBelow(3); left > 0; --left) AddSample(events_.size() - 1);
  }

  std::string Build() const { return builder_.Build(); }

 private:
  void Add(const char* name, EventSpec event) {
    event.name = name;
    builder_.Event(events_.emplace_back(std::move(event)));
  }

  void AddGroup(bool is_inherited) {
    EventSpec event{.config = 1,
                    .sample_type = kFramePointerLayout | perf::kSampleRead,
                    .read_format = perf::kReadGroup | perf::kReadId};
    if (is_inherited) event.flags |= perf::kAttrInherit;
    Add("task-clock", event);
    event.config = 5;
    Add("minor-faults", event);
  }

  void Step() {
    const auto [pid, tid] = tasks_[PickBelow(tasks_.size())];
    builder_.Task(pid, tid);
    const uint64_t choice = PickBelow(20);
    const auto new_tid = static_cast<uint32_t>(kTestPid + tasks_.size());
    if (choice < 2) {
      tasks_.emplace_back(choice == 0 ? pid : new_tid, new_tid);
      builder_.Fork(tasks_.back().first, new_tid);
    } else if (choice == 2) {
      builder_.Comm(fmt::format("name{}", PickBelow(3)));
    } else if (choice == 3) {
      builder_.Lost(1 + PickBelow(9)).Round();
    } else {
      const size_t event = PickBelow(events_.size());
      AddSample(events_[event].name == "minor-faults" ? event - 1 : event, pid, tid);
    }
  }

  void AddSample(size_t event, uint32_t pid = kTestPid, uint32_t tid = kTestPid) {
    SampleSpec sample{.ip = 0x1000 + PickBelow(4), .period = 1 + PickBelow(1'000'000'000)};
    sample.callchain = {perf::kContextUser, sample.ip};
    // Some of these callers are outside the mapping.
    for (uint64_t left = PickBelow(4); left > 0; --left) {
      sample.callchain.push_back(0x1100 + 0x400 * PickBelow(5));
    }
    if ((events_[event].sample_type & perf::kSampleRead) != 0) {
      const bool is_inherited = (events_[event].flags & perf::kAttrInherit) != 0;
      std::vector<uint64_t>& counts = counts_[is_inherited ? tid : 0];
      counts.resize(2);
      counts[0] += sample.period;
      counts[1] += PickBelow(3);
      sample.counts = counts;
    }
    Pack payload;
    payload.U32(pid).U32(tid).Words({1 + PickBelow(1'000'000), sample.callchain.size()});
    sample.raw = payload.Words(sample.callchain).U64(0).str();
    builder_.On(event).Task(pid, tid).Sample(sample).On(0);
  }

  RecordingBuilder builder_;
  std::vector<EventSpec> events_;
  std::vector<std::pair<uint32_t, uint32_t>> tasks_ = {{kTestPid, kTestPid}};
  std::map<uint32_t, std::vector<uint64_t>> counts_;  // Of the group, by thread.
};

class Totals : public Exports {
 protected:
  void SetUp() override {
    for (const char* tool : {"perf", "go", "babeltrace2"}) REQUIRE_TOOL(tool);
  }

  // Of lines in which the pattern finds an event and a weight, in the groups of those numbers.
  static WeightsByEvent SumLines(const std::string& text, const char* pattern, int event,
                                 int weight) {
    WeightsByEvent sums;
    const std::regex expression(pattern);
    for (const std::string& line : SplitOn(text)) {
      std::smatch match;
      if (std::regex_search(line, match, expression))
        sums[match[event]] += std::stoull(match[weight]);
    }
    return sums;
  }
  static WeightsByEvent SumScript(const std::string& text) {
    return SumLines(text, R"((\d+) +(\S+): *$)", 2, 1);
  }

  // `go tool pprof -raw` lists the sample types, and then each sample's values.
  WeightsByEvent SumPprof(const std::string& file) const {
    const std::string raw = RunOrDie("go tool pprof -raw " + file);
    const std::vector<std::string> lines = SplitOn(raw.substr(raw.find("Samples:\n")));
    const std::vector<std::string> types = SplitOn(lines.at(1), ' ');
    WeightsByEvent sums;
    for (size_t at = 2; lines.at(at) != "Locations"; ++at) {
      std::istringstream values(lines[at]);
      uint64_t value = 0;
      for (size_t column = 0; column < types.size() && values >> value; ++column) {
        if (value > 0) sums[types[column].substr(0, types[column].rfind('/'))] += value;
      }
    }
    return sums;
  }

  uint64_t SumFolded(const std::string& options) {
    return SumLines(ExportedText("folded", options), R"(() (\d+)$)", 1, 2)[""];
  }

  // From the data of its script, whose last column is the tallies' weights.
  uint64_t SumDrawn(const std::string& format, const std::string& options) {
    const std::string data = RunOrDie(
        R"(sed -n 's/.* id="data">\([^<]*\)<.*/\1/p' )" + Export(format, "drawn", options) +
        " | base64 -d | perl -MCompress::Zlib -0777 -ne 'print uncompress($_)'");
    size_t at = 0;
    const auto next = [&] {
      uint64_t number = 0;
      for (int shift = 0;; shift += 7) {
        number |= uint64_t{data.at(at) & 0x7fU} << shift;
        if ((data[at++] & 0x80) == 0) return number;
      }
    };
    const size_t length = next();
    const ptrdiff_t tallies = nlohmann::json::parse(data.substr(at, length))["counts"]["tallies"];
    std::vector<uint64_t> numbers;
    for (at += length; at < data.size();) numbers.push_back(next());
    return std::accumulate(numbers.end() - tallies, numbers.end(), uint64_t{0});
  }

  uint64_t SumFirefox(const std::string& options) {
    const auto profile =
        nlohmann::json::parse(RunOrDie("zcat <" + Export("firefox", "firefox.gz", options)));
    uint64_t sum = 0;
    for (const nlohmann::json& thread : profile["threads"]) {
      const double scale = thread["samples"]["weightType"] == "tracing-ms" ? 1e6 : 1;
      for (const double weight : thread["samples"]["weight"]) sum += std::llround(weight * scale);
    }
    return sum;
  }

  void CheckAgainst(const std::string& perf, bool is_newest) {
    WriteFile(*this / "raw.data", WeighedRecording(is_newest).Build());
    const std::string options = PickBelow(2) == 0 ? "--policy=anonymous" : "--policy=standard";
    const std::string script = perf + " script -G -F period,event -i ";
    WeightsByEvent expected = SumScript(RunOrDie(script + "raw.data"));
    RC_ASSERT(expected.contains("offcpu-time"));

    RC_ASSERT(SumScript(RunOrDie(script + Export("perf", "view.data", options))) == expected);
    RC_ASSERT(SumScript(ExportedText("script", options)) == expected);
    // A trace has a field only if it was sampled, and without it every period here is 1.
    const std::string trace =
        RunOrDie("rm -rf ctf; " + UnwindfsPath() + " convert raw.data -o ctf --format ctf " +
                 options + " && babeltrace2 ctf | sed '/perf_ip/s/$/ perf_period = 1/'");
    RC_ASSERT(SumLines(trace, R"(^\S+ \S+ +(\S+): .*?perf_period = (\d+))", 1, 2) == expected);
    if (expected.contains("cpu-clock")) {
      RC_ASSERT(SumPprof(Export("cpu-pprof", "cpu.pprof", options + " --event=cpu-clock"))["cpu"] ==
                expected["cpu-clock"]);
    }

    for (const auto& [event, weight] : WeightsByEvent(expected)) {
      if (event.ends_with("/cycles/")) expected["cycles"] += weight;
    }
    WeightsByEvent columns = SumPprof(Export("pprof", "profile.pb.gz", options));
    for (const char* metric : {"off-cpu", "wall"}) columns.erase(metric);
    RC_ASSERT(columns == expected);
    for (const auto& [event, weight] : expected) {
      const std::string chosen = fmt::format("{} --event={}", options, event);
      RC_ASSERT(SumFolded(chosen) == weight);
      RC_ASSERT(SumDrawn("flamegraph", chosen) == weight);
      RC_ASSERT(SumDrawn("html", chosen) == weight);
      RC_ASSERT(SumFirefox(chosen) == weight);
    }
  }
};

TEST_F(Totals, OfEveryExportAreWhatPerfReports) {
  CheckSeededProperty(3, [this] { CheckAgainst("perf", false); });
}

TEST_F(Totals, OfEveryExportAreWhatTheNewestPerfReports) {
  REQUIRE_EXTRA_TOOL("perf");
  CheckSeededProperty(6, [this] { CheckAgainst(ExtraToolBin("perf") + "/perf", true); });
}

}  // namespace
}  // namespace unwindfs
