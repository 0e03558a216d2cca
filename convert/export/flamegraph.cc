// A flame graph in one SVG file. The frames that are wide enough to see are drawn here, so that it
// shows as a plain image too. All the stacks follow as data for the script, which draws by the same
// rules.
#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "convert/base/text.h"
#include "convert/export/captions.h"
#include "convert/export/event_files.h"
#include "convert/export/flame_stacks.h"
#include "convert/export/flamegraph_script.h"
#include "convert/profile/short_name.h"

namespace unwindfs::exports {
namespace {

// In pixels.
constexpr int kFlameWidth = 1200;
constexpr int kFlameRow = 17;
constexpr int kFlameMargin = 10;
constexpr int kFlameLine = 20;  // Of the heading.
constexpr int kFlameSpan = kFlameWidth - 2 * kFlameMargin;
constexpr double kFlameMinWidth = 0.5;
constexpr double kFlameCharWidth = 7.25;
// The picture ends a few rows above the last in which frames that can be clicked fill a hundredth
// of the width. Towers of slivers would otherwise leave a nearly empty page above it.
constexpr double kFlameSolidWidth = 3;
constexpr uint32_t kFlameSpareRows = 3;

using Rgb = std::array<int, 3>;

struct FlameColour {
  std::string_view legend;  // Empty for what the legend leaves out.
  Rgb darkest;
  Rgb lightest;
};

// By FrameKind.
constexpr std::array<FlameColour, 9> kFlameColours = {{
    {"user", {245, 140, 70}, {255, 195, 100}},
    {"kernel", {110, 160, 235}, {160, 200, 250}},
    {"inlined", {250, 228, 135}, {255, 242, 180}},
    {"JIT", {110, 195, 120}, {165, 225, 150}},
    {"no name", {200, 185, 175}, {222, 210, 200}},
    {"", {205, 208, 215}, {222, 225, 230}},
    {"blocked", {185, 160, 230}, {185, 160, 230}},
    {"preempted", {245, 130, 150}, {245, 130, 150}},
    {"", {170, 172, 178}, {170, 172, 178}},
}};
constexpr Rgb kFlameUnchanged = {232, 232, 232};
constexpr Rgb kFlameMore = {240, 85, 70};
constexpr Rgb kFlameLess = {80, 145, 240};

std::string MixedColour(const Rgb& from, const Rgb& to, double part) {
  std::string colour = "#";
  for (size_t channel = 0; channel < 3; ++channel) {
    colour +=
        fmt::format("{:02x}", std::lround(from[channel] + (to[channel] - from[channel]) * part));
  }
  return colour;
}

// A function has the same shade in every graph.
std::string ColourOf(std::string_view name, profile::FrameKind kind) {
  const FlameColour& range = kFlameColours[static_cast<size_t>(kind)];
  const auto shade = static_cast<double>(XXH3_64bits(name.data(), name.size()) % 256);
  return MixedColour(range.darkest, range.lightest, shade / 255);
}

// By the change relative to the frame, but paler for a small frame, whose change is often chance.
std::string ColourOfChange(double weight, double base, double whole) {
  const double change = (weight - base) / std::max(std::max(weight, base) + whole / 50, 1.0);
  return MixedColour(kFlameUnchanged, change > 0 ? kFlameMore : kFlameLess,
                     std::min(1.0, 1.8 * std::abs(change)));
}

std::vector<std::string> LabelParts(const profile::NamedFrame& frame) {
  // Only a compiler's names have scopes and arguments.
  if (frame.kind == profile::FrameKind::kJit || frame.kind == profile::FrameKind::kThread) {
    return {frame.name};
  }
  return profile::ShortNameParts(frame.name);
}

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// The function's own name with as many of its scopes as fit, or else the start of that name.
std::string FittedLabel(const std::vector<std::string>& parts, double width) {
  const int room = static_cast<int>((width - 6) / kFlameCharWidth);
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

class FlameWriter {
 public:
  FlameWriter(const ExportInput& input, TextOutput& out)
      : input_(input),
        event_(input.profile.events[input.event]),
        out_(out),
        stacks_(GatherFlameStacks(input)),
        boxes_(LayOutFlames(stacks_, kFlameMinWidth / kFlameSpan)),
        whole_(static_cast<double>(std::max<uint64_t>(boxes_[0].total.weight, 1))),
        notes_(WarningCaptions(input)) {
    if (!input.base) return;
    notes_.insert(notes_.begin(), "Base: " + TitleCaption(*input.base->profile, input.base->event));
  }

  void Print() {
    const uint32_t last_row = LastRow();
    const int64_t height = HeadingHeight() + (int64_t{last_row} + 1) * kFlameRow + 2 * kFlameMargin;
    out_.Print(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
        "width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\">\n<title>{2}</title>\n{3}"
        "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<g id=\"frames\">\n",
        kFlameWidth, height, XmlEscaped(SubjectCaption(input_.profile, input_.event)),
        kFlamegraphStyle);
    for (const FlameBox& box : boxes_) {
      const int64_t y = height - kFlameMargin - (int64_t{box.depth} + 1) * kFlameRow;
      if (box.depth <= last_row) PrintBox(box, y);
      if (box.depth == last_row + 1) {
        out_.Print("<path class=\"more\" d=\"M{:.1f} {}l3 5h-6z\"/>\n",
                   Left(box) + Width(box.total.weight) / 2, y + kFlameRow - 6);
      }
    }
    out_.Put("</g>\n");
    PrintHeading();
    out_.Put("<script><![CDATA[\n");
    PrintSettings();
    PrintFrames();
    PrintStacks();
    out_.Put(kFlamegraphScript);
    out_.Put("]]></script>\n</svg>\n");
  }

 private:
  double Width(uint64_t weight) const { return static_cast<double>(weight) * kFlameSpan / whole_; }
  double Left(const FlameBox& box) const { return kFlameMargin + Width(box.start); }
  int HeadingHeight() const { return 10 + (2 + static_cast<int>(notes_.size())) * kFlameLine; }

  uint32_t LastRow() const {
    std::vector<double> filled(boxes_.back().depth + 1);
    uint32_t last_solid = 0;
    for (const FlameBox& box : boxes_) {
      const double width = Width(box.total.weight);
      if (width >= kFlameSolidWidth) filled[box.depth] += width;
      if (filled[box.depth] >= kFlameSpan / 100.0) last_solid = box.depth;
    }
    return std::min(last_solid + kFlameSpareRows, boxes_.back().depth);
  }

  std::string Figures(const FlameBox& box) const {
    const auto weight = static_cast<double>(box.total.weight);
    std::string text;
    if (event_.kind != profile::EventKind::kMetric) {
      text = fmt::format("{} samples, ", box.total.samples);
    }
    text += fmt::format("{}, {:.2f}%", profile::FormatAmount(box.total.weight, event_.unit),
                        100 * weight / whole_);
    if (box.inferred == 0) return text;
    return fmt::format("{}; inferred in {:.0f}%", text,
                       std::ceil(100 * static_cast<double>(box.inferred) / weight));
  }

  void PrintBox(const FlameBox& box, int64_t y) {
    const profile::NamedFrame root{.name = "all", .kind = profile::FrameKind::kThread};
    const profile::NamedFrame& frame = box.depth == 0 ? root : stacks_.named.frames[box.frame];
    const double width = Width(box.total.weight);
    const std::string colour =
        input_.base ? ColourOfChange(static_cast<double>(box.total.weight),
                                     static_cast<double>(box.base) * input_.base->factor, whole_)
                    : ColourOf(frame.name, frame.kind);
    const auto print_rect = [&](double part, std::string_view fill) {
      out_.Print(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)", Left(box), y,
                 part > 3 ? part - 0.5 : part, kFlameRow - 1, fill);
    };
    out_.Print("<g><title>{} ({})</title>", XmlEscaped(frame.whole_name()), Figures(box));
    print_rect(width, colour);
    if (box.inferred > 0) print_rect(Width(box.inferred), "url(#inferred)");
    if (const std::string label = FittedLabel(LabelParts(frame), width); !label.empty()) {
      out_.Print(R"(<text x="{:.1f}" y="{}">{}</text>)", Left(box) + 3, y + kFlameRow - 4,
                 XmlEscaped(label));
    }
    out_.Put("</g>\n");
  }

  void PrintLegend() {
    int x = kFlameMargin;
    const auto print_swatch = [&](std::string_view fill) {
      out_.Print(R"(<rect x="{}" y="33" width="12" height="12" fill="{}"/>)", x, fill);
    };
    const auto add = [&](std::string_view legend, std::string_view fill) {
      print_swatch(fill);
      out_.Print("<text x=\"{}\" y=\"43\">{}</text>\n", x + 16, legend);
      x += 32 + static_cast<int>(kFlameCharWidth * static_cast<double>(legend.size()));
    };
    for (size_t index = 0; index < kFlameColours.size() && !input_.base; ++index) {
      const auto kind = static_cast<profile::FrameKind>(index);
      const std::string_view legend = kFlameColours[index].legend;
      if (!legend.empty() &&
          std::ranges::count(stacks_.named.frames, kind, &profile::NamedFrame::kind) > 0) {
        add(legend, ColourOf(legend, kind));
      }
    }
    if (std::ranges::any_of(stacks_.named.stacks,
                            [](const profile::NamedStack& stack) { return stack.inferred > 0; })) {
      print_swatch(MixedColour(kFlameColours[0].darkest, kFlameColours[0].lightest, 0));
      add("inferred", "url(#inferred)");
    }
    if (!input_.base) return;
    add("more", ColourOfChange(1, 0, 0));
    add("the same", ColourOfChange(1, 1, 0));
    add("less", ColourOfChange(0, 1, 0));
    out_.Print("<text id=\"comparing\" x=\"{}\" y=\"43\">Comparing {} with the base.</text>\n", x,
               input_.base->as_shares ? "shares" : "amounts");
  }

  void PrintHeading() {
    out_.Print(
        "<g id=\"bar\"><rect width=\"100%\" height=\"{}\" fill=\"#fff\" opacity=\"0.93\"/>\n",
        HeadingHeight());
    out_.Print("<text id=\"title\" x=\"{}\" y=\"22\">{}</text>\n", kFlameMargin,
               XmlEscaped(TitleCaption(input_.profile, input_.event)));
    PrintLegend();
    int y = 43;
    for (const std::string& note : notes_) {
      y += kFlameLine;
      out_.Print("<text class=\"note\" x=\"{}\" y=\"{}\">{}</text>\n", kFlameMargin, y,
                 XmlEscaped(note));
    }
    out_.Put("</g>\n");
  }

  void PrintSettings() {
    out_.Print(
        "const profile = {{\nheading: {}, row: {}, margin: {}, minWidth: {}, charWidth: {}, "
        "solidWidth: {}, spareRows: {}, isTime: {}, hasSamples: {},\n",
        HeadingHeight(), kFlameRow, kFlameMargin, kFlameMinWidth, kFlameCharWidth, kFlameSolidWidth,
        kFlameSpareRows, event_.unit == profile::Unit::kNanoseconds,
        event_.kind != profile::EventKind::kMetric);
    if (!input_.base) return;
    out_.Print("base: {{ firstStack: {}, asShares: {}, same: [{}], more: [{}], less: [{}] }},\n",
               stacks_.first_base_stack, input_.base->as_shares,
               absl::StrJoin(kFlameUnchanged, ","), absl::StrJoin(kFlameMore, ","),
               absl::StrJoin(kFlameLess, ","));
  }

  // libxml2, and so many viewers, refuse a text of more than 10 MB. A comment ends each part.
  void PutData(const std::string& text) {
    out_.Put(text);
    data_bytes_ += text.size();
    if (data_bytes_ < 4 << 20) return;
    out_.Put("]]><!-- --><![CDATA[");
    data_bytes_ = 0;
  }

  // Each is its whole name, the parts of its label if that is not the name, its colour and group,
  // and whether it is inlined.
  void PrintFrames() {
    out_.Put("frames: [");
    for (size_t index = 0; index < stacks_.named.frames.size(); ++index) {
      const profile::NamedFrame& frame = stacks_.named.frames[index];
      std::vector<std::string> parts = LabelParts(frame);
      if (parts[0] == frame.whole_name()) parts.clear();
      for (std::string& part : parts) part = JavaScriptString(part);
      PutData(fmt::format("[{},[{}],\"{}\",{},{:d}],", JavaScriptString(frame.whole_name()),
                          absl::StrJoin(parts, ","), ColourOf(frame.name, frame.kind).substr(1),
                          stacks_.groups[index], frame.kind == profile::FrameKind::kInlined));
    }
    out_.Put("],\n");
  }

  // Each is its samples and weight, where its inferred frames start and how many they are, how many
  // frames it shares with the stack before, and the number and the list of its others.
  void PrintStacks() {
    out_.Put("packedStacks: [");
    std::string text;
    const auto put = [&text](uint64_t number) {
      const fmt::format_int digits(number);
      text.append(digits.data(), digits.size()) += ',';
    };
    for (const profile::NamedStack& stack : stacks_.named.stacks) {
      text.clear();
      for (const uint64_t number : {stack.samples, stack.weight}) put(number);
      for (const uint32_t number :
           {stack.first_inferred, stack.inferred, stack.shared, stack.depth - stack.shared}) {
        put(number);
      }
      for (const uint32_t frame : stacks_.named.Row(stack).subspan(stack.shared)) put(frame);
      PutData(text);
    }
    out_.Put("]};");
  }

  const ExportInput& input_;
  const profile::EventTotals& event_;
  TextOutput& out_;
  FlameStacks stacks_;
  std::vector<FlameBox> boxes_;
  double whole_;
  std::vector<std::string> notes_;
  size_t data_bytes_ = 0;
};

}  // namespace

void PrintFlamegraph(const ExportInput& input, TextOutput& out) { FlameWriter(input, out).Print(); }

}  // namespace unwindfs::exports
