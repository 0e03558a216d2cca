#include "convert/export/tree_data.h"

#include <absl/strings/escaping.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "convert/base/byte_writer.h"
#include "convert/export/captions.h"
#include "convert/profile/cgroup_label.h"

namespace unwindfs::exports {
namespace {

// Numbers some of a tree's strings afresh.
class UsedTexts {
 public:
  UsedTexts(const StackTree& tree, std::string_view first) : tree_(tree), texts_{first} {}

  uint32_t Of(uint32_t text) {
    const auto [entry, is_new] = numbers_.try_emplace(text, texts_.size());
    if (is_new) texts_.emplace_back(tree_.strings[text]);
    return entry->second;
  }
  uint32_t Find(uint32_t text) const { return numbers_.contains(text) ? numbers_.at(text) : 0; }
  const std::vector<std::string_view>& texts() const { return texts_; }

 private:
  const StackTree& tree_;
  std::vector<std::string_view> texts_;
  absl::flat_hash_map<uint32_t, uint32_t> numbers_;
};

std::string_view RoleOf(const TreeFrame& frame) {
  // By CodeKind, from the first that is no function.
  constexpr auto kRoles =
      std::to_array<std::string_view>({"running", "wait", "wait", "thread", "cut", "merged"});
  if (frame.is_function()) return "function";
  return kRoles.at(static_cast<size_t>(frame.kind) - static_cast<size_t>(CodeKind::kRunning));
}

class TreeEncoder {
 public:
  TreeEncoder(const StackTree& tree, const ArrangedTree& arranged, const ExportInput& input)
      : tree_(tree), arranged_(arranged), input_(input) {
    event_numbers_[input.event];
    for (uint32_t series = 0; series < tree.series.size(); ++series) {
      event_numbers_[tree.series[series].event];
    }
    size_t next = 0;
    for (auto& event : event_numbers_) event.second = next++;
  }

  ByteWriter Encode() && {
    WriteSites();
    WriteNodes();
    WriteTallies();
    const std::string header = Header().dump();
    ByteWriter all;
    all.Varint(header.size());
    all.Append(AsBytes(header));
    all.Append(columns_.bytes());
    return all;
  }

 private:
  using Json = nlohmann::json;

  void WriteSites() {
    const auto place = [this](uint32_t text) { return text == 0 ? 0 : places_.Of(text); };
    for (const TreeSite& site : arranged_.sites) columns_.Varint(site.frame);
    for (const TreeSite& site : arranged_.sites) columns_.Varint(place(site.file));
    for (const TreeSite& site : arranged_.sites) columns_.Varint(site.line);
    for (const TreeSite& site : arranged_.sites) columns_.Varint(place(site.binary));
    for (const TreeSite& site : arranged_.sites) columns_.Varint(site.is_inferred ? 1 : 0);
  }

  void WriteNodes() {
    const std::vector<TreeNode>& nodes = arranged_.nodes;
    for (uint32_t node = 1; node < nodes.size(); ++node) {
      uint32_t steps = 0;
      for (uint32_t at = node - 1; at != nodes[node].parent; at = nodes[at].parent) ++steps;
      columns_.Varint(steps);
    }
    for (const TreeNode& node : nodes) columns_.Varint(node.site);
  }

  void WriteTallies() {
    const std::vector<Tally>& tallies = arranged_.tallies;
    for (int64_t cell = 0; cell <= tree_.cells(); ++cell) {
      const auto first =
          std::ranges::lower_bound(tallies, tree_.first_cell() + cell, {}, &Tally::cell);
      columns_.Varint(first - tallies.begin());
    }
    for (const Tally& tally : tallies) columns_.Varint(tally.series);
    Tally last;
    for (const Tally& tally : tallies) {
      const bool follows = tally.cell == last.cell && tally.series == last.series;
      columns_.Varint(tally.node - (follows ? last.node : 0));
      last = tally;
    }
    for (const Tally& tally : tallies) columns_.Varint(tally.sum.samples);
    for (const Tally& tally : tallies) columns_.Varint(tally.sum.weight);
  }

  Json Frames() {
    Json frames = Json::array();
    for (const ArrangedFrame& frame : arranged_.frames) {
      std::vector<std::string> parts = LabelParts(tree_, frame);
      if (parts[0] == tree_.strings[frame.name]) parts.clear();
      frames.push_back({names_.Of(frame.name), tree_.strings[frame.signature], parts, RoleOf(frame),
                        frame.is_inlined, frame.group, StyleOf(tree_, frame)});
    }
    return frames;
  }

  Json Events() const {
    Json events = Json::array();
    std::set<std::string> taken;
    for (const auto& [index, number] : event_numbers_) {
      ExportInput one = input_;
      one.event = index;
      if (index != input_.event) one.nameless.clear();
      const profile::EventTotals& event = input_.profile.events[index];
      std::string name = event.name;
      while (!taken.insert(name).second) name += fmt::format("#{}", index + 1);
      events.push_back({{"name", name},
                        {"isTime", event.unit == profile::Unit::kNanoseconds},
                        {"hasSamples", event.kind != profile::EventKind::kMetric},
                        {"notes", WarningCaptions(one)}});
    }
    return events;
  }

  Json Series() const {
    Json all = Json::array();
    for (uint32_t number = 0; number < tree_.series.size(); ++number) {
      const TreeSeries& series = tree_.series[number];
      all.push_back({{"event", event_numbers_.at(series.event)},
                     {"host", tree_.strings[series.host]},
                     {"cgroup", tree_.strings[series.cgroup]},
                     {"cgroupLabel", profile::CgroupLabel(tree_.strings[series.cgroup])},
                     {"isBase", series.is_base}});
    }
    return all;
  }

  Json Timeline() const {
    std::set<std::pair<int64_t, int64_t>> recorded;
    for (const auto& [first_ns, last_ns] : tree_.recorded) {
      const int64_t from = std::max<int64_t>(tree_.CellOf(first_ns) - tree_.first_cell(), 0);
      const int64_t to = std::min(tree_.CellOf(last_ns) - tree_.first_cell() + 1, tree_.cells());
      if (from < to) recorded.emplace(from, to);
    }
    return {{"isDated", tree_.is_dated},
            {"startMs", tree_.first_cell() * tree_.cell_ms},
            {"cellMs", tree_.cell_ms},
            {"cells", tree_.cells()},
            {"recorded", recorded}};
  }

  Json WholeTotals() const {
    Json all = Json::object();
    if (!tree_.has_merged) return all;
    for (const auto& [side, totals] : tree_.whole_totals) {
      Json& pairs = all[fmt::format("{},{}", event_numbers_.at(side.first), side.second)];
      pairs = Json::array();
      for (uint32_t text = 0; text < totals.size(); ++text) {
        if (totals[text] > 0 && names_.Find(text) != 0) {
          pairs.push_back({names_.Find(text), totals[text]});
        }
      }
    }
    return all;
  }

  std::vector<std::string> Notes() const {
    std::vector<std::string> notes;
    if (tree_.is_coarser) notes.emplace_back("Time is coarser than usual, to keep the file small.");
    const auto has_no_time = [this](const Tally& tally) {
      return tally.cell == Tally::kNoTime && !tree_.series[tally.series].is_base;
    };
    if (std::ranges::any_of(arranged_.tallies, has_no_time)) {
      notes.emplace_back(tree_.cells() == 0
                             ? "The samples have no times."
                             : "Some samples have no time of day, and so are in no range.");
    }
    if (!tree_.is_dated && tree_.recorded.size() > 1) {
      notes.emplace_back("The profiles have no dates, so time counts from the start of each.");
    }
    return notes;
  }

  Json Header() {
    Json header = {{"frames", Frames()}};
    header.update({{"names", names_.texts()},
                   {"places", places_.texts()},
                   {"events", Events()},
                   {"event", event_numbers_.at(input_.event)},
                   {"series", Series()},
                   {"timeline", Timeline()},
                   {"base", input_.base ? Json{{"asShares", input_.base->as_shares}} : Json()},
                   {"profiles", tree_.profiles},
                   {"notes", Notes()},
                   {"wholeTotals", WholeTotals()},
                   {"counts",
                    {{"sites", arranged_.sites.size()},
                     {"nodes", arranged_.nodes.size()},
                     {"tallies", arranged_.tallies.size()}}}});
    return header;
  }

  const StackTree& tree_;
  const ArrangedTree& arranged_;
  const ExportInput& input_;
  UsedTexts names_{tree_, "[no stack]"};
  UsedTexts places_{tree_, ""};
  std::map<size_t, size_t> event_numbers_;  // Of those that the page has.
  ByteWriter columns_;
};

// The audit makes a pack's files again on another machine. zlib's output is the same in each of its
// releases, and libdeflate's is not.
Result<std::string> DeflatedBase64(Bytes bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size, bytes.data(), bytes.size(), 4) !=
      Z_OK) {
    return FailWith(ENOMEM, "cannot compress the stacks");
  }
  packed.resize(size);
  return absl::Base64Escape(packed);
}

}  // namespace

Result<TreeData> EncodeTree(StackTree& tree, const ExportInput& input) {
  tree.FitCellsToSamples(input.event);
  tree.Fit();
  for (;;) {
    TreeData data{.arranged = Arrange(tree)};
    data.base64 = TRY(DeflatedBase64(TreeEncoder(tree, data.arranged, input).Encode().bytes()));
    if (data.base64.size() <= tree.limits.data_bytes) return data;
    const double part = 0.95 * static_cast<double>(tree.limits.data_bytes) /
                        static_cast<double>(data.base64.size());
    const auto lowered = [part](size_t size) {
      return static_cast<size_t>(static_cast<double>(size) * part);
    };
    tree.limits.nodes = lowered(tree.nodes.size());
    tree.limits.tallies = lowered(tree.tallies.size());
    tree.Fit();
    const bool is_smaller = tree.nodes.size() < data.arranged.nodes.size() ||
                            tree.tallies.size() < data.arranged.tallies.size();
    if (!is_smaller) {
      return Fail(
          "these profiles have too many hosts, cgroups or events for one page: select fewer");
    }
  }
}

}  // namespace unwindfs::exports
