// A flame graph in one SVG file. The frames that are wide enough to see are drawn here, so that it
// shows as a plain image too. The whole tree follows as data for the script.
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/flamegraph_script.h"
#include "convert/export/output.h"
#include "convert/profile/named_stacks.h"
#include "convert/profile/view_reader.h"

namespace unwindfs::exports {
namespace {

// In pixels.
constexpr int kFlameWidth = 1200;
constexpr int kFlameTop = 72;
constexpr int kFlameRow = 17;
constexpr int kFlameMargin = 10;
constexpr double kFlameMinWidth = 0.5;
constexpr double kFlameCharWidth = 7.25;

struct FlameColour {
  std::string_view legend;
  std::array<int, 3> darkest;
  std::array<int, 3> lightest;
};

// By FrameKind.
constexpr std::array<FlameColour, 6> kFlameColours = {{
    {"user", {245, 140, 70}, {255, 195, 100}},
    {"kernel", {110, 160, 235}, {160, 200, 250}},
    {"inlined", {250, 228, 135}, {255, 242, 180}},
    {"JIT", {110, 195, 120}, {165, 225, 150}},
    {"no name", {200, 185, 175}, {222, 210, 200}},
    {"thread", {205, 208, 215}, {222, 225, 230}},
}};

// A function has the same shade in every graph.
std::string ColourOf(std::string_view name, profile::FrameKind kind) {
  const FlameColour& range = kFlameColours[static_cast<size_t>(kind)];
  const int shade = XXH3_64bits(name.data(), name.size()) % 256;
  std::string colour;
  for (size_t channel = 0; channel < 3; ++channel) {
    const int spread = range.lightest[channel] - range.darkest[channel];
    colour += fmt::format("{:02x}", range.darkest[channel] + spread * shade / 255);
  }
  return colour;
}

struct FlameNode {
  uint32_t frame = 0;
  uint32_t depth = 0;
  uint64_t start = 0;  // The weight of all that is to its left.
  profile::Totals own;
  profile::Totals total;
};

// In preorder, from a root whose frame is `root_frame`.
std::vector<FlameNode> BuildFlameTree(const profile::NamedStacks& named, uint32_t root_frame) {
  std::vector<FlameNode> nodes = {{.frame = root_frame}};
  std::vector<size_t> path = {0};
  std::span<const uint32_t> previous;
  for (const profile::NamedStack& stack : named.stacks) {
    const std::span<const uint32_t> row = named.Row(stack);
    const size_t shared =
        std::mismatch(row.begin(), row.end(), previous.begin(), previous.end()).first - row.begin();
    path.resize(1 + shared);
    for (const uint32_t frame : row.subspan(shared)) {
      nodes.push_back({.frame = frame,
                       .depth = static_cast<uint32_t>(path.size()),
                       .start = nodes[0].total.weight});
      path.push_back(nodes.size() - 1);
    }
    nodes[path.back()].own = stack;
    for (const size_t node : path) {
      nodes[node].total.samples += stack.samples;
      nodes[node].total.weight += stack.weight;
    }
    previous = row;
  }
  return nodes;
}

// As much of the name as fits, cut between characters.
std::string FittedName(const std::string& name, double width) {
  const int room = static_cast<int>((width - 6) / kFlameCharWidth);
  if (room < 3) return "";
  size_t cut = 0;
  int characters = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if ((name[at] & 0xc0) == 0x80) continue;
    if (++characters == room) cut = at;
    if (characters > room) return name.substr(0, cut) + "\u2026";
  }
  return name;
}

void PrintFlameBar(const std::string& title, const std::vector<profile::NamedFrame>& frames,
                   TextOutput& out) {
  out.Print("<g id=\"bar\"><rect width=\"100%\" height=\"{}\" fill=\"#fff\" opacity=\"0.93\"/>\n",
            kFlameTop);
  out.Print("<text id=\"title\" x=\"{}\" y=\"22\">{}</text>\n", kFlameMargin, XmlEscaped(title));
  int x = kFlameMargin;
  for (const profile::FrameKind kind :
       {profile::FrameKind::kUser, profile::FrameKind::kInlined, profile::FrameKind::kKernel,
        profile::FrameKind::kJit, profile::FrameKind::kUnnamed}) {
    const auto has_kind = [kind](const profile::NamedFrame& frame) { return frame.kind == kind; };
    if (std::none_of(frames.begin(), frames.end(), has_kind)) continue;
    const std::string_view legend = kFlameColours[static_cast<size_t>(kind)].legend;
    out.Print(
        "<rect x=\"{}\" y=\"33\" width=\"12\" height=\"12\" fill=\"#{}\"/><text x=\"{}\" "
        "y=\"43\">{}</text>\n",
        x, ColourOf(legend, kind), x + 16, legend);
    x += 32 + static_cast<int>(kFlameCharWidth * legend.size());
  }
  out.Print("<text id=\"reset\" x=\"{}\" y=\"43\" style=\"display:none\">Reset zoom</text>\n", x);
  out.Print("<text id=\"matched\" x=\"{}\" y=\"43\"/>\n", x + 100);
  out.Print("<text id=\"details\" x=\"{}\" y=\"63\"/></g>\n", kFlameMargin);
}

void PrintFlameData(const std::vector<profile::NamedFrame>& frames,
                    const std::vector<FlameNode>& nodes, TextOutput& out) {
  out.Print(
      "const profile = {{\ntop: {}, row: {}, margin: {}, minWidth: {}, charWidth: {},\nnames: [",
      kFlameTop, kFlameRow, kFlameMargin, kFlameMinWidth, kFlameCharWidth);
  for (const profile::NamedFrame& frame : frames) out.Print("{},", JavaScriptString(frame.name));
  out.Put("],\ncolours: \"");
  for (const profile::NamedFrame& frame : frames) out.Put(ColourOf(frame.name, frame.kind));
  out.Put("\",\nnodes: [");
  for (size_t index = 0; index < nodes.size(); ++index) {
    const FlameNode& node = nodes[index];
    out.Print("{},{},{},{},", node.frame, node.depth, node.own.samples, node.own.weight);
    // libxml2, and so many viewers, refuse a text of more than 10 MB. A comment ends this one.
    if (index % 100'000 == 99'999) out.Put("]]><!-- --><![CDATA[");
  }
  out.Put("]};");
}

}  // namespace

Result<> WriteFlamegraph(const ExportInput& input, int fd) {
  profile::NamedStacks named =
      profile::NameStacks(input.profile, input.event, profile::FrameKinds::kDistinct);
  named.frames.push_back({"all", profile::FrameKind::kThread});
  const std::vector<FlameNode> nodes = BuildFlameTree(named, named.frames.size() - 1);
  const profile::Totals all = nodes[0].total;
  const double unit = 1.0 / static_cast<double>(std::max<uint64_t>(all.weight, 1));
  const double scale = (kFlameWidth - 2 * kFlameMargin) * unit;
  const auto is_visible = [scale](const FlameNode& node) {
    return node.total.weight * scale >= kFlameMinWidth;
  };
  uint32_t deepest = 0;
  for (const FlameNode& node : nodes) {
    if (is_visible(node)) deepest = std::max(deepest, node.depth);
  }
  const int64_t height = kFlameTop + (int64_t{deepest} + 1) * kFlameRow + kFlameMargin;

  TextOutput out(fd);
  out.Print(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
      "width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\">\n<style>{2}</style>\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n<g id=\"frames\">\n",
      kFlameWidth, height, kFlamegraphStyle);
  for (const FlameNode& node : nodes) {
    if (!is_visible(node)) continue;
    const profile::NamedFrame& frame = named.frames[node.frame];
    const double x = kFlameMargin + node.start * scale;
    const double width = node.total.weight * scale;
    const int64_t y = height - kFlameMargin - (int64_t{node.depth} + 1) * kFlameRow;
    out.Print("<g><title>{} ({} samples, {:.2f}%)</title>", XmlEscaped(frame.name),
              node.total.samples, 100 * unit * node.total.weight);
    out.Print(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="#{}"/>)", x, y,
              width > 3 ? width - 0.5 : width, kFlameRow - 1, ColourOf(frame.name, frame.kind));
    if (const std::string text = FittedName(frame.name, width); !text.empty()) {
      out.Print(R"(<text x="{:.1f}" y="{}">{}</text>)", x + 3, y + kFlameRow - 4, XmlEscaped(text));
    }
    out.Put("</g>\n");
  }
  out.Put("</g>\n");
  PrintFlameBar(
      fmt::format("{}: {} samples", profile::EventName(input.profile.metadata.events[input.event]),
                  all.samples),
      named.frames, out);
  out.Put("<script><![CDATA[\n");
  PrintFlameData(named.frames, nodes, out);
  out.Put(kFlamegraphScript);
  out.Put("]]></script>\n</svg>\n");
  return out.Flush();
}

}  // namespace unwindfs::exports
