#include "convert/export/stack_tree.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "convert/base/demangle.h"
#include "convert/base/text.h"
#include "convert/profile/frame_labels.h"

namespace unwindfs::exports {
namespace {

// Tells a program's own code from its libraries', and from the rest.

// A library that is linked or inlined into the program is known by its sources or by its names.
constexpr auto kLibrarySources = std::to_array<std::string_view>(
    {"/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/go/", "/usr/share/go",
     "/include/c++/", "/rustc/", "/.cargo/registry/", "/pkg/mod/", "/vendor/", "/third_party/"});
constexpr auto kLibraryScopes = std::to_array<std::string_view>(
    {"std::", "__gnu_cxx::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "runtime."});

bool IsLibraryCode(std::string_view binary, std::string_view source, std::string_view function) {
  const auto is_in_source = [source](std::string_view part) {
    return source.find(part) != std::string_view::npos;
  };
  const auto is_scope = [function](std::string_view scope) { return function.starts_with(scope); };
  return binary.ends_with(".so") || binary.find(".so.") != std::string_view::npos ||
         binary == "[vdso]" || std::ranges::any_of(kLibrarySources, is_in_source) ||
         std::ranges::any_of(kLibraryScopes, is_scope);
}

// `strings` are those of the label.
CodeKind KindOfCode(const profile::Module& module, const profile::FrameLabel& label,
                    const profile::StringTable& strings) {
  if (module.task_state == profile::TaskState::kRunning) return CodeKind::kRunning;
  if (module.task_state == profile::TaskState::kBlocked) return CodeKind::kBlocked;
  if (module.task_state == profile::TaskState::kPreempted) return CodeKind::kPreempted;
  if (module.in_kernel) return CodeKind::kKernel;
  if (module.kind == process::FileKind::kAnonymous) return CodeKind::kJit;
  if (label.kind == profile::FrameKind::kUnnamed) return CodeKind::kUnnamed;
  return IsLibraryCode(BaseName(module.identity.path), strings[label.file], strings[label.function])
             ? CodeKind::kLibrary
             : CodeKind::kProgram;
}

// Any two times within it can be subtracted.
constexpr int64_t kFarthestTreeNs = (int64_t{1} << 62) - 1;
constexpr int64_t kMostCells = 4400;

}  // namespace

class StackTree::ProfileAdder {
 public:
  ProfileAdder(StackTree& tree, const profile::Profile& profile, bool is_base)
      : tree_(tree),
        profile_(profile),
        is_base_(is_base),
        labels_(profile::LabelFrames(profile, profile::LabelDetail::kSources,
                                     profile::NamelessCode::kByFunction)),
        texts_(labels_.strings.size()),
        sites_(2 * profile.table.locations.size()),
        cut_(tree.SiteNamed("[cut short]", CodeKind::kCut)) {}

  void Add(const std::vector<std::optional<size_t>>& event_of, bool with_times) {
    std::vector<std::optional<Tally>> stacks;
    stacks.reserve(profile_.stacks.size());
    for (const profile::StackTotals& stack : profile_.stacks) {
      const std::optional<size_t> event = event_of[stack.event];
      stacks.push_back(event ? std::optional(AddStack(stack, *event)) : std::nullopt);
    }
    if (with_times && CoverTimes()) {
      for (const profile::SampleEntry& sample : profile_.samples) {
        if (const std::optional<Tally>& stack = stacks[sample.stack]) AddSample(sample, *stack);
      }
      return;
    }
    for (const std::optional<Tally>& stack : stacks) {
      if (stack) tree_.Append(*stack);
    }
  }

 private:
  using Sites = absl::InlinedVector<uint32_t, 2>;

  uint32_t Text(uint32_t label_text) {
    uint32_t& text = texts_[label_text];
    if (text == 0) text = tree_.strings.Intern(labels_.strings[label_text]);
    return text;
  }

  uint32_t SignatureOf(const profile::FrameLabel& label) {
    const std::string& symbol = labels_.strings[label.symbol];
    const auto [entry, is_new] = tree_.signatures_.try_emplace(symbol);
    if (is_new) entry->second = tree_.strings.Intern(EscapedText(DemangleSignature(symbol)));
    return entry->second == Text(label.function) ? 0 : entry->second;
  }

  // Outermost first.
  const Sites& SitesOf(profile::LocationId location, bool is_inferred) {
    Sites& found = sites_[2 * location + (is_inferred ? 1 : 0)];
    if (!found.empty()) return found;
    const profile::Module& module =
        profile_.table.modules[profile_.table.locations[location].module];
    const bool is_file = module.kind != process::FileKind::kAnonymous;
    const uint32_t binary =
        is_file ? tree_.strings.Intern(EscapedText(BaseName(module.identity.path))) : 0;
    const profile::LabelGroup& labels = labels_.frames[location];
    for (auto label = labels.rbegin(); label != labels.rend(); ++label) {
      const CodeKind kind = KindOfCode(module, *label, labels_.strings);
      const uint32_t frame = tree_.frames.Of({Text(label->function), SignatureOf(*label), kind,
                                              label->kind == profile::FrameKind::kInlined});
      found.push_back(tree_.sites.Of({frame, Text(label->file), label->line, binary, is_inferred}));
    }
    return found;
  }

  // A stack mostly begins as the one before it did, and that part needs no look-ups.
  void Descend(uint32_t site) {
    ++depth_;
    if (depth_ < path_.size() && tree_.nodes[path_[depth_]].site == site) return;
    path_.resize(depth_);
    path_.push_back(tree_.ChildOf(path_.back(), site));
  }

  Tally AddStack(const profile::StackTotals& stack, uint32_t event) {
    const profile::Thread& thread = profile_.threads[stack.thread];
    depth_ = 0;
    Descend(tree_.SiteNamed(thread.comm, CodeKind::kThread));
    if (stack.is_cut) Descend(cut_);
    const std::span<const profile::LocationId> locations = profile_.FramesOf(stack);
    for (size_t outer = 0; outer < locations.size(); ++outer) {
      const profile::LocationId location = locations[locations.size() - 1 - outer];
      for (const uint32_t site : SitesOf(location, outer < stack.inferred)) Descend(site);
    }
    const TreeSeries own = {event, tree_.strings.Intern(thread.host),
                            tree_.strings.Intern(thread.cgroup), is_base_};
    AddToWholeTotals(stack, tree_.whole_totals[{event, is_base_}]);
    return {Tally::kNoTime, tree_.series.Of(own), path_[depth_], {stack.samples, stack.weight}};
  }

  void AddToWholeTotals(const profile::StackTotals& stack, std::vector<uint64_t>& totals) {
    totals.resize(tree_.strings.size());
    counted_for_.resize(tree_.strings.size());
    for (size_t depth = 1; depth <= depth_; ++depth) {
      const TreeFrame& frame = tree_.FrameAt(path_[depth]);
      if (frame.is_function() && std::exchange(counted_for_[frame.name], &stack) != &stack) {
        totals[frame.name] += stack.weight;
      }
    }
  }

  int64_t TreeTime(__int128 time_ns) const {
    const __int128 offset_ns =
        profile_.start_wall_ns
            ? __int128{*profile_.start_wall_ns} - profile_.first_time_ns
            : -__int128{profile_.metadata.first_sample_ns.value_or(profile_.first_time_ns)};
    return static_cast<int64_t>(
        std::clamp<__int128>(time_ns + offset_ns, -kFarthestTreeNs, kFarthestTreeNs));
  }

  // The last moment of a wait, and the only one of any other sample.
  int64_t LastTime(const profile::SampleEntry& sample) const {
    const bool is_span = profile_.metrics.uses_switch_records && sample.weight > 0 &&
                         profile::IsOffCpu(profile_.StateOf(profile_.stacks[sample.stack]));
    return TreeTime(__int128{sample.time_ns} + (is_span ? sample.weight - 1 : 0));
  }

  // False if its samples have no place on the tree's timeline.
  bool CoverTimes() {
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;
    if (profile_.first_time_ns != 0) {
      first_ns = TreeTime(profile_.first_time_ns);
      last_ns = TreeTime(profile_.last_time_ns);
    }
    for (const profile::SampleEntry& sample : profile_.samples) {
      if (sample.time_ns == 0) continue;
      first_ns = std::min(first_ns, TreeTime(sample.time_ns));
      last_ns = std::max(last_ns, LastTime(sample));
    }
    if (first_ns > last_ns || (tree_.is_dated && !profile_.start_wall_ns)) return false;
    if (profile_.start_wall_ns && !std::exchange(tree_.is_dated, true)) {
      for (Tally& tally : tree_.tallies) tally.cell = Tally::kNoTime;
      tree_.recorded.clear();
      tree_.first_ns_ = INT64_MAX;
      tree_.last_ns_ = INT64_MIN;
      tree_.cell_ms = 1;
    }
    tree_.Cover(first_ns, last_ns);
    if (const profile::Report& report = profile_.report;
        tree_.is_dated && report.window_to_ns != 0) {
      first_ns = std::min<__int128>(first_ns, report.window_from_ns);
      last_ns = std::max(last_ns, static_cast<int64_t>(report.window_to_ns - 1));
    }
    for (const auto& [from_ns, to_ns] : profile::WithoutGaps(
             first_ns, std::min(last_ns, INT64_MAX - 1) + 1, profile_.report.gaps)) {
      tree_.recorded.emplace_back(from_ns, to_ns - 1);
    }
    return true;
  }

  // A wait is shared out among the cells that it lasts through.
  void AddSample(const profile::SampleEntry& sample, Tally tally) {
    tally.sum = {1, sample.weight};
    if (sample.time_ns == 0) return tree_.Append(tally);
    int64_t from_ns = TreeTime(sample.time_ns);
    const int64_t last_cell = tree_.CellOf(LastTime(sample));
    for (tally.cell = tree_.CellOf(from_ns); tally.cell < last_cell; ++tally.cell) {
      const int64_t to_ns = (tally.cell + 1) * tree_.cell_ms * 1'000'000;
      const uint64_t part = to_ns - std::exchange(from_ns, to_ns);
      tree_.Append({tally.cell, tally.series, tally.node, {tally.sum.samples, part}});
      tally.sum = {0, tally.sum.weight - part};
    }
    tree_.Append(tally);
  }

  StackTree& tree_;
  const profile::Profile& profile_;
  const bool is_base_;
  const profile::FrameLabels labels_;
  std::vector<uint32_t> texts_;  // By the labels' own numbers.
  std::vector<Sites> sites_;     // By location, as proven and as inferred.
  const uint32_t cut_;
  std::vector<uint32_t> path_ = {0};  // The nodes of the last stack, by depth.
  size_t depth_ = 0;
  std::vector<const profile::StackTotals*> counted_for_;  // By name.
};

StackTree::StackTree(TreeLimits given) : limits(given) {
  // No thread can have this frame, so it is the root's alone.
  sites.Of({frames.Of({.name = strings.Intern("all"), .signature = strings.Intern("all")})});
}

void StackTree::Add(const profile::Profile& profile,
                    const std::vector<std::optional<size_t>>& event_of, bool is_base) {
  // With this much slack, fitting takes no longer than adding did.
  if (nodes.size() > 4 * limits.nodes || merged_tallies_ > 2 * limits.tallies) Fit();
  ProfileAdder(*this, profile, is_base).Add(event_of, !is_base);
  profiles += is_base ? 0 : 1;
}

void StackTree::AddEmpty(const profile::Profile& profile) {
  ++profiles;
  if (!is_dated || profile.report.window_to_ns == 0) return;
  recorded.emplace_back(static_cast<int64_t>(profile.report.window_from_ns),
                        static_cast<int64_t>(profile.report.window_to_ns - 1));
}

void StackTree::AddEvent(const profile::Profile& profile, size_t event, size_t as, bool is_base) {
  std::vector<std::optional<size_t>> event_of(profile.events.size());
  event_of[event] = as;
  ProfileAdder(*this, profile, is_base).Add(event_of, false);
}

uint32_t StackTree::SiteNamed(std::string_view name, CodeKind kind) {
  return sites.Of({frames.Of({.name = strings.Intern(name), .kind = kind})});
}

uint32_t StackTree::ChildOf(uint32_t parent, uint32_t site) {
  const auto [entry, is_new] = children_.try_emplace(uint64_t{parent} << 32 | site, nodes.size());
  if (is_new) nodes.push_back({parent, site});
  return entry->second;
}

void StackTree::Append(const Tally& tally) {
  tallies.push_back(tally);
  if (tallies.size() < merged_tallies_ + std::max(merged_tallies_ / 2, limits.tallies)) return;
  MergeTallies(tallies);
  merged_tallies_ = tallies.size();
}

int64_t StackTree::CellOf(int64_t time_ns) const {
  const int64_t cell_ns = cell_ms * 1'000'000;
  return time_ns / cell_ns - (time_ns % cell_ns < 0 ? 1 : 0);
}

void StackTree::Cover(int64_t first_ns, int64_t last_ns) {
  first_ns_ = std::min(first_ns_, first_ns);
  last_ns_ = std::max(last_ns_, last_ns);
  while (cells() > kMostCells) Coarsen();
}

void MergeTallies(std::vector<Tally>& tallies) {
  const auto is_before = [](const Tally& a, const Tally& b) {
    if (a.cell != b.cell) return a.cell < b.cell;
    return a.series != b.series ? a.series < b.series : a.node < b.node;
  };
  std::sort(tallies.begin(), tallies.end(), is_before);
  size_t kept = 0;
  for (const Tally& tally : tallies) {
    if (kept == 0 || is_before(tallies[kept - 1], tally)) {
      tallies[kept++] = tally;
      continue;
    }
    tallies[kept - 1].sum.samples += tally.sum.samples;
    tallies[kept - 1].sum.weight += tally.sum.weight;
  }
  tallies.resize(kept);
}

}  // namespace unwindfs::exports
