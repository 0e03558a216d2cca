// A flame graph in one SVG file. The frames that are wide enough to see are drawn here, so that it
// shows as a plain image too. All the stacks follow as data for web/picture.js, which draws them as
// the page does.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/text.h"
#include "convert/export/captions.h"
#include "convert/export/export.h"
#include "convert/export/flame_layout.h"
#include "convert/export/output.h"
#include "convert/export/tree_data.h"
#include "convert/export/web_files.h"
#include "convert/profile/sampling_noise.h"

namespace unwindfs::exports {
namespace {

// In pixels.
constexpr int kFlameWidth = 1200;
constexpr int kFlameMargin = 10;
constexpr int kFlameLine = 20;  // Of the heading.
constexpr double kFlameCharWidth = 7.25;

struct FlameLegend {
  CodeKind kind;
  std::string_view text;
  std::string_view style;
};

constexpr auto kFlameLegends = std::to_array<FlameLegend>({
    {CodeKind::kProgram, "program", "program1"},
    {CodeKind::kLibrary, "library", "library1"},
    {CodeKind::kKernel, "kernel", "kernel1"},
    {CodeKind::kJit, "JIT", "jit1"},
    {CodeKind::kUnnamed, "no name", "unnamed1"},
    {CodeKind::kBlocked, "blocked", "blocked"},
    {CodeKind::kPreempted, "preempted", "preempted"},
});

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// The function's own name with as many of its scopes as fit, or else the start of that name.
std::string FittedLabel(const std::vector<std::string>& parts, int room) {
  if (room < 3) return "";
  std::string label = parts.back();
  auto length = std::ranges::count_if(label, StartsCharacter);
  if (length > room) {
    for (; length >= room; label.pop_back()) length -= StartsCharacter(label.back()) ? 1 : 0;
    return label + "\u2026";
  }
  for (size_t first = parts.size() - 1; first > 0; --first) {
    const auto longer = length + std::ranges::count_if(parts[first - 1], StartsCharacter);
    if (longer + (first > 1 ? 1 : 0) > room) return length < room ? "\u2026" + label : label;
    label.insert(0, parts[first - 1]);
    length = longer;
  }
  return label;
}

profile::TopRow RowOfBox(const FlameBox& box) { return {.now = box.now, .base = box.base}; }

class FlameWriter {
 public:
  FlameWriter(const ExportInput& input, const StackTree& tree, const TreeData& data,
              TextOutput& out)
      : input_(input),
        event_(input.profile.events[input.event]),
        tree_(tree),
        data_(data),
        out_(out),
        layout_(LayOutFlames(tree, data.arranged, kFlameWidth - 2 * kFlameMargin)),
        whole_(static_cast<double>(std::max<uint64_t>(layout_.boxes[0].now.total, 1))),
        notes_(WarningCaptions(input)) {
    if (tree.has_merged) {
      notes_.emplace_back(
          "To keep the file small, the middles of the thinnest stacks are [merged].");
    }
    if (!input.base) return;
    notes_.insert(notes_.begin(), "Base: " + TitleCaption(*input.base->profile, input.base->event));
    std::vector<profile::TopRow> rows;
    rows.reserve(layout_.boxes.size());
    for (const FlameBox& box : layout_.boxes) rows.push_back(RowOfBox(box));
    noise_.emplace(rows, rows[0], input.base->as_shares);
  }

  void Print() {
    const int64_t rows = int64_t{layout_.boxes.back().depth} + 2;
    out_.Print(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
        "width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\">\n<title>{2}</title>\n"
        "<style>\n{3}</style>\n<pattern id=\"inferred\" width=\"6\" height=\"6\" "
        "patternUnits=\"userSpaceOnUse\" patternTransform=\"rotate(45)\">"
        "<rect width=\"3\" height=\"6\" fill=\"#fff\" opacity=\"0.65\"/></pattern>\n"
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n"
        "<g id=\"frames\" transform=\"translate({4} {5})\">\n",
        kFlameWidth, HeadingHeight() + rows * kFlameRow + kFlameMargin,
        XmlEscaped(SubjectCaption(input_.profile, input_.event)), kPictureStyle, kFlameMargin,
        HeadingHeight());
    for (const FlameBox& box : layout_.boxes) PrintBox(box, (rows - 1 - box.depth) * kFlameRow);
    for (const FlameBox& box : layout_.too_deep) {
      out_.Print("<path class=\"goes-on\" d=\"M{:.1f} {}l3 5h-6z\"/>\n", box.x + box.width / 2,
                 kFlameRow - 6);
    }
    out_.Put("</g>\n");
    PrintHeading();
    out_.Print("<metadata id=\"data\">{}</metadata>\n<script><![CDATA[\n{}]]></script>\n</svg>\n",
               data_.base64, kPictureScript);
  }

 private:
  int HeadingHeight() const { return 10 + (2 + static_cast<int>(notes_.size())) * kFlameLine; }

  std::string Description(const FlameBox& box) const {
    const TreeFrame& frame = data_.arranged.frames[box.frame];
    const auto weight = static_cast<double>(box.now.total);
    std::string text = tree_.strings[frame.signature != 0 ? frame.signature : frame.name] + " (";
    if (event_.kind != profile::EventKind::kMetric)
      text += fmt::format("{} samples, ", box.samples);
    text += fmt::format("{}, {:.2f}%", profile::FormatAmount(box.now.total, event_.unit),
                        100 * weight / whole_);
    if (box.inferred > 0) {
      text += fmt::format("; inferred in {:.0f}%",
                          std::ceil(100 * static_cast<double>(box.inferred) / weight));
    }
    text += box.is_folded ? "; recursion folded)" : ")";
    const TreeSite& site = data_.arranged.sites[box.site];
    return site.file == 0 ? text
                          : fmt::format("{} {}:{}", text, tree_.strings[site.file], site.line);
  }

  std::string Style(const FlameBox& box) const {
    if (!noise_ || !input_.base) return StyleOf(tree_, data_.arranged.frames[box.frame]);
    if (noise_->ExplainsTotal(RowOfBox(box))) return "same";
    const auto now = static_cast<double>(box.now.total);
    const double base = static_cast<double>(box.base.total) * input_.base->factor;
    const double size = std::max(now, base) + whole_ / 50;
    return fmt::format("{}{}", now > base ? "more" : "less",
                       std::min(3, static_cast<int>(6 * std::abs(now - base) / size)));
  }

  void PrintBox(const FlameBox& box, int64_t y) {
    const auto print_rect = [&](double width, std::string_view style) {
      out_.Print(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" class="{}"/>)", box.x, y,
                 width > 3 ? width - 0.5 : width, kFlameRow - 1, style);
    };
    out_.Print("<g><title>{}</title>", XmlEscaped(Description(box)));
    print_rect(box.width, Style(box));
    if (box.inferred > 0) {
      print_rect(box.width * static_cast<double>(box.inferred) / static_cast<double>(box.now.total),
                 "inferred");
    }
    const int room = static_cast<int>((box.width - 6) / kFlameCharWidth);
    const bool has_sign = box.is_folded && room > 4;
    const std::string label =
        FittedLabel(LabelParts(tree_, data_.arranged.frames[box.frame]), room - (has_sign ? 2 : 0));
    if (!label.empty()) {
      out_.Print(R"(<text x="{:.1f}" y="{}.5">{}{}</text>)", box.x + 3, y + kFlameRow - 5,
                 has_sign ? "\u21bb " : "", XmlEscaped(label));
    }
    out_.Put("</g>\n");
  }

  void PrintLegend() {
    int x = kFlameMargin;
    const auto print_swatch = [&](std::string_view style) {
      out_.Print(R"(<rect x="{}" y="33" width="12" height="12" class="{}"/>)", x, style);
    };
    const auto add = [&](std::string_view text, std::string_view style) {
      print_swatch(style);
      out_.Print("<text x=\"{}\" y=\"43\">{}</text>\n", x + 16, text);
      x += 32 + static_cast<int>(kFlameCharWidth * static_cast<double>(text.size()));
    };
    const std::vector<ArrangedFrame>& frames = data_.arranged.frames;
    if (!input_.base) {
      for (const auto& [kind, text, style] : kFlameLegends) {
        if (std::ranges::count(frames, kind, &TreeFrame::kind) > 0) add(text, style);
      }
      if (std::ranges::any_of(frames, &TreeFrame::is_inlined)) add("inlined", "program-inlined");
    }
    if (std::ranges::any_of(data_.arranged.sites, &TreeSite::is_inferred)) {
      print_swatch("program1");
      add("inferred", "inferred");
    }
    if (!input_.base) return;
    add("more", "more3");
    add("within noise", "same");
    add("less", "less3");
    out_.Print("<text id=\"comparing\" x=\"{}\" y=\"43\">Comparing {} with the base.</text>\n", x,
               input_.base->as_shares ? "shares" : "amounts");
  }

  void PrintHeading() {
    out_.Print(
        "<g id=\"bar\"><rect id=\"backdrop\" width=\"100%\" height=\"{}\" fill=\"#fff\" "
        "opacity=\"0.93\"/>\n<text id=\"title\" x=\"{}\" y=\"22\">{}</text>\n",
        HeadingHeight(), kFlameMargin, XmlEscaped(TitleCaption(input_.profile, input_.event)));
    PrintLegend();
    int y = 43;
    for (const std::string& note : notes_) {
      y += kFlameLine;
      out_.Print("<text class=\"note\" x=\"{}\" y=\"{}\">{}</text>\n", kFlameMargin, y,
                 XmlEscaped(note));
    }
    out_.Put("</g>\n");
  }

  const ExportInput& input_;
  const profile::EventTotals& event_;
  const StackTree& tree_;
  const TreeData& data_;
  TextOutput& out_;
  FlameLayout layout_;
  double whole_;
  std::vector<std::string> notes_;
  std::optional<profile::SamplingNoise> noise_;
};

}  // namespace

Result<> WriteFlamegraph(const ExportInput& input, int fd) {
  TextOutput out(fd);
  StackTree tree;
  tree.AddEvent(input.profile, input.event, input.event);
  if (input.base) tree.AddEvent(*input.base->profile, input.base->event, input.event, true);
  FlameWriter(input, tree, TRY(EncodeTree(tree, input)), out).Print();
  return out.Flush();
}

}  // namespace unwindfs::exports
