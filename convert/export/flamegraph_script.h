// The style and the script of a flame graph. The script follows a `profile` that flamegraph.cc
// writes, and redraws the picture from it, so that zooming in brings out frames that were too
// narrow to draw. Names reach the page only through textContent.
#pragma once

#include <string_view>

namespace unwindfs::exports {

inline constexpr std::string_view kFlamegraphStyle = R"(
text { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1c1c1c; white-space: pre }
#title { font-size: 15px; font-weight: bold }
#frames g, #reset { cursor: pointer }
#frames g:hover rect { stroke: #000 }
#frames text { pointer-events: none }
#frames .outer rect { opacity: 0.5 }
#reset { fill: #0b57d0; text-decoration: underline }
input { box-sizing: border-box; width: 100%; height: 22px; font: 12px monospace }
)";

inline constexpr std::string_view kFlamegraphScript = R"js(
(() => {
  const { names, colours, nodes, top, row, margin, minWidth, charWidth } = profile;
  const svg = document.documentElement;
  const byId = id => document.getElementById(id);
  const make = (tag, parent, attributes = {}) => {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const key in attributes) element.setAttribute(key, attributes[key]);
    return element;
  };

  // The nodes are in preorder. Each is a name, a depth, and its own samples and weight.
  const count = nodes.length / 4;
  const parent = new Int32Array(count), end = new Int32Array(count);
  const start = new Float64Array(count), weight = new Float64Array(count);
  const samples = new Float64Array(count), path = [];
  for (let i = 0, x = 0; i < count; i++) {
    parent[i] = i > 0 ? path[nodes[4 * i + 1] - 1] : -1;
    path[nodes[4 * i + 1]] = i;
    start[i] = x;
    samples[i] = nodes[4 * i + 2];
    x += weight[i] = nodes[4 * i + 3];
    end[i] = i + 1;
  }
  for (let i = count - 1; i > 0; i--) {
    samples[parent[i]] += samples[i];
    weight[parent[i]] += weight[i];
    end[parent[i]] = Math.max(end[parent[i]], end[i]);
  }

  let zoomed = 0, height = 0, matches = null;
  const percent = part => (100 * part / (weight[0] || 1)).toFixed(2) + "%";
  const describe = i => `${names[nodes[4 * i]]} (${samples[i]} samples, ${percent(weight[i])})`;
  const isMatch = i => matches !== null && i > 0 && matches[nodes[4 * i]];

  function draw() {
    const width = Math.max(svg.getBoundingClientRect().width, 200);
    const scale = (width - 2 * margin) / (weight[zoomed] || 1);
    const boxes = [], marks = [];
    let deepest = 0;
    for (let i = parent[zoomed]; i >= 0; i = parent[i]) boxes.push([i, margin, width - 2 * margin]);
    for (let i = zoomed; i < end[zoomed]; ) {
      const x = margin + (start[i] - start[zoomed]) * scale, depth = nodes[4 * i + 1];
      if (i === zoomed || weight[i] * scale >= minWidth) {
        boxes.push([i, x, i === zoomed ? width - 2 * margin : weight[i] * scale]);
        deepest = Math.max(deepest, depth);
        i++;
        continue;
      }
      // A match among frames that are too narrow to draw still shows, as a sliver.
      for (let j = i; matches !== null && j < end[i]; j++) {
        if (isMatch(j)) { marks.push([Math.floor(x), depth]); break; }
      }
      i = end[i];
    }
    const below = height - scrollY;
    height = Math.max(top + (deepest + 2) * row + margin, innerHeight);
    svg.setAttribute("height", height);
    const yOf = depth => height - margin - (depth + 1) * row;

    const frames = byId("frames");
    frames.replaceChildren();
    for (const [i, x, w] of boxes) {
      const group = make("g", frames, { "data-node": i, class: i < zoomed ? "outer" : "" });
      const y = yOf(nodes[4 * i + 1]), name = Array.from(names[nodes[4 * i]]);
      make("title", group).textContent = describe(i);
      const fill = isMatch(i) ? "#e040fb" : "#" + colours.substr(6 * nodes[4 * i], 6);
      make("rect", group, { x, y, width: w > 3 ? w - 0.5 : w, height: row - 1, fill });
      const room = Math.floor((w - 6) / charWidth);
      if (room < 3) continue;
      make("text", group, { x: x + 3, y: y + row - 4 }).textContent =
          name.length <= room ? name.join("") : name.slice(0, room - 1).join("") + "\u2026";
    }
    const slivers = new Set(marks.map(([x, depth]) => `M${x} ${yOf(depth)}h1v${row - 1}h-1z`));
    make("path", frames, { d: [...slivers].join(""), fill: "#e040fb" });
    byId("reset").style.display = zoomed > 0 ? "" : "none";
    box.setAttribute("x", width - margin - 240);
    // The root stays where it was on the screen.
    scrollTo(0, below > 0 ? height - below : height);
  }

  function search(text) {
    let pattern = null;
    try { pattern = new RegExp(text, /[A-Z]/.test(text) ? "" : "i"); } catch { /* Take it literally. */ }
    matches = text === "" ? null : names.map(name => name.includes(text) || pattern?.test(name));
    let matched = 0;
    for (let i = 0; i < count; ) {
      if (isMatch(i)) matched += weight[i];
      i = isMatch(i) ? end[i] : i + 1;
    }
    byId("matched").textContent = text === "" ? "" : `Matched: ${percent(matched)}`;
    draw();
  }

  const box = make("foreignObject", byId("bar"), { y: 6, width: 240, height: 24 });
  const input = box.appendChild(document.createElementNS("http://www.w3.org/1999/xhtml", "input"));
  input.id = "search";
  input.placeholder = "Search (regular expression)";
  input.addEventListener("input", () => search(input.value));

  const nodeAt = event => event.target.closest("[data-node]")?.getAttribute("data-node");
  const zoom = node => { zoomed = node; draw(); };
  byId("frames").addEventListener("click", event => nodeAt(event) && zoom(+nodeAt(event)));
  byId("reset").addEventListener("click", () => zoom(0));
  svg.addEventListener("mouseover", event => {
    byId("details").textContent = nodeAt(event) ? describe(+nodeAt(event)) : "";
  });
  addEventListener("keydown", event => {
    if (event.key === "Escape") {
      zoomed = 0;
      search(input.value = "");
    } else if (event.target !== input && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      input.focus();
    }
  });
  addEventListener("scroll", () => byId("bar").setAttribute("transform", `translate(0 ${scrollY})`));
  addEventListener("resize", draw);
  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  draw();
})();
)js";

}  // namespace unwindfs::exports
