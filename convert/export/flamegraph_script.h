// The style and the script of a flame graph. The script follows a `profile` that flamegraph.cc
// writes, and redraws the picture from it, so that zooming in brings out frames that were too
// narrow to draw. Names reach the page only through textContent.
#pragma once

#include <string_view>

namespace unwindfs::exports {

inline constexpr std::string_view kFlamegraphStyle = R"svg(<style>
text, div, input, button { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1c1c1c; white-space: pre }
#title { font-size: 14px; font-weight: bold }
#frames g, label, button { cursor: pointer }
#frames g:hover rect { stroke: #000 }
#frames text { pointer-events: none }
#frames .outer rect { opacity: 0.5 }
.more { fill: #888 }
div { display: flex; align-items: center; gap: 16px }
label { display: flex; align-items: center }
#search { box-sizing: border-box; width: 240px; height: 22px }
</style>
<pattern id="inferred" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
<rect width="3" height="6" fill="#fff" opacity="0.65"/></pattern>
)svg";

inline constexpr std::string_view kFlamegraphScript = R"js(
(() => {
  const { packedStacks, base, heading, row, margin, minWidth, charWidth, solidWidth, spareRows } = profile;
  const frames = profile.frames.map(([name, parts, colour, group, isInlined]) =>
      ({ name, parts: parts.length > 0 ? parts : [name], colour, group, isInlined }));
  const top = heading + 46, found = "#e040fb";
  const svg = document.documentElement;
  const byId = id => document.getElementById(id);
  const make = (tag, parent, attributes = {}, space = svg.namespaceURI) => {
    const element = parent.appendChild(document.createElementNS(space, tag));
    for (const key in attributes) element.setAttribute(key, attributes[key]);
    return element;
  };
  const html = (tag, parent, attributes) => make(tag, parent, attributes, "http://www.w3.org/1999/xhtml");

  // An entry of a stack is twice its frame's number, plus 1 if it is inferred. Side 1 is the base.
  const stacks = [];
  for (let at = 0, previous = []; at < packedStacks.length; ) {
    const [samples, weight, firstInferred, inferred, shared, others] = packedStacks.slice(at, at += 6);
    previous = previous.slice(0, shared).concat(packedStacks.slice(at, at += others));
    const recorded = previous.map((frame, i) => 2 * frame + (i >= firstInferred && i < firstInferred + inferred));
    stacks.push({ samples, weight, recorded, side: base && stacks.length >= base.firstStack ? 1 : 0 });
  }

  // A node's figures are by side. Its children are worked out when it is first drawn.
  const newNode = parent => ({ parent, depth: parent ? parent.depth + 1 : 0, stacks: [], frame: [],
                               samples: [0, 0], weight: [0, 0], inferred: [0, 0], children: null });
  function add(node, stack) {
    node.stacks.push(stack);
    node.samples[stack.side] += stack.samples;
    node.weight[stack.side] += stack.weight;
  }
  function childrenOf(node) {
    if (node.children) return node.children;
    const byGroup = new Map();
    for (const stack of node.stacks) {
      if (node.depth >= stack.entries.length) continue;
      const entry = stack.entries[node.depth], frame = frames[entry >> 1];
      let child = byGroup.get(frame.group);
      if (!child) byGroup.set(frame.group, child = newNode(node));
      add(child, stack);
      child.frame[stack.side] = frame;
      if (entry & 1) child.inferred[stack.side] += stack.weight;
    }
    return node.children = [...byGroup].sort((a, b) => a[0] - b[0]).map(pair => pair[1]);
  }

  let root, zoomed, drawn = [], side = 0, height = 0;
  const isOn = id => byId(id)?.checked === true;
  const percent = (part, whole) => (100 * part / (whole || 1)).toFixed(2) + "%";
  function amount(weight) {
    if (weight < (profile.isTime ? 1e3 : 1e5)) return weight + (profile.isTime ? " ns" : "");
    let value = weight / 1000, step = 0;
    for (; value >= 999.5 && step < 2; step++) value /= 1000;
    return value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0) + " " +
           (profile.isTime ? ["\u00b5s", "ms", "s"] : ["k", "M", "G"])[step];
  }
  const scaledBase = node => node.weight[1] * (isOn("shares") ? root.weight[0] / (root.weight[1] || 1) : 1);

  function figures(node) {
    const own = of => `${amount(node.weight[of])}, ${percent(node.weight[of], root.weight[of])}`;
    let text = (profile.hasSamples ? `${node.samples[0]} samples, ` : "") + own(0);
    if (base) {
      const change = node.weight[0] / scaledBase(node) - 1;
      text += node.weight[1] === 0 ? "; new" : `; base ${own(1)}; ` +
          (node.weight[0] === 0 ? "gone" : `${change < 0 ? "" : "+"}${(100 * change || 0).toFixed(1)}%`);
    }
    const inferred = Math.ceil(100 * node.inferred[side] / node.weight[side]);
    return inferred > 0 ? `${text}; inferred in ${inferred}%` : text;
  }

  function colourOf(node) {
    if (node.frame[side].isMatch) return found;
    if (!base) return "#" + node.frame[0].colour;
    const [weight, before] = [node.weight[0], scaledBase(node)];
    const change = (weight - before) / Math.max(Math.max(weight, before) + root.weight[0] / 50, 1);
    const part = Math.min(1, 1.8 * Math.abs(change)), to = change > 0 ? base.more : base.less;
    return "#" + base.same.map((from, i) => Math.round(from + (to[i] - from) * part).toString(16)).join("");
  }

  const lengthOf = text => Array.from(text).length;
  function fitted(parts, width) {
    const room = Math.floor((width - 6) / charWidth);
    if (room < 3) return "";
    let label = parts.at(-1);
    if (lengthOf(label) > room) return Array.from(label).slice(0, room - 1).join("") + "\u2026";
    for (let first = parts.length - 1; first > 0; first--) {
      const longer = parts[first - 1] + label;
      if (lengthOf(longer) + (first > 1) > room) return lengthOf(label) < room ? "\u2026" + label : label;
      label = longer;
    }
    return label;
  }

  // Gives the boxes, callers first; the last row to draw; and where matches are out of sight.
  function layOut(span) {
    const scale = span / (zoomed.weight[side] || 1);
    const boxes = [{ node: zoomed, x: margin, width: span }], narrow = [], filled = [];
    let lastSolid = zoomed.depth;
    for (const box of boxes) {
      const depth = box.node.depth;
      if (box.width >= solidWidth) filled[depth] = (filled[depth] ?? 0) + box.width;
      if (filled[depth] >= span / 100) lastSolid = depth;
      let x = box.x;
      for (const node of childrenOf(box.node)) {
        const width = node.weight[side] * scale;
        (width >= minWidth ? boxes : narrow).push({ node, x, width });
        x += width;
      }
    }
    const lastRow = Math.min(lastSolid + spareRows, boxes.at(-1).node.depth);
    const hidden = narrow.concat(boxes.filter(box => box.node.depth === lastRow + 1));
    const holdsMatch = ({ node }) => node.stacks.some(stack => stack.side === side && stack.lastMatch >= node.depth - 1);
    for (let node = zoomed.parent; node; node = node.parent) boxes.push({ node, x: margin, width: span });
    return { boxes, lastRow, matches: search.value === "" ? [] : hidden.filter(holdsMatch) };
  }

  function draw() {
    while (zoomed.parent && zoomed.weight[side] === 0) zoomed = zoomed.parent;
    const span = Math.max(svg.getBoundingClientRect().width, 200) - 2 * margin;
    const { boxes, lastRow, matches } = layOut(span);
    const below = height - scrollY;
    height = top + (lastRow + 2) * row + margin;
    svg.setAttribute("height", height);
    const yOf = depth => height - margin - (depth + 1) * row;

    const picture = byId("frames");
    picture.replaceChildren();
    drawn = [];
    for (const { node, x, width } of boxes) {
      const y = yOf(node.depth);
      if (node.depth === lastRow + 1) make("path", picture, { class: "more", d: `M${x + width / 2} ${y + row - 6}l3 5h-6z` });
      if (node.depth > lastRow) continue;
      const isOuter = node.depth < zoomed.depth;
      const group = make("g", picture, { "data-node": drawn.push(node) - 1, class: isOuter ? "outer" : "" });
      make("title", group).textContent = `${node.frame[side].name} (${figures(node)})`;
      const paint = (part, fill) => make("rect", group, { x, y, width: part > 3 ? part - 0.5 : part, height: row - 1, fill });
      paint(width, colourOf(node));
      if (node.inferred[side] > 0) paint(width * node.inferred[side] / node.weight[side], "url(#inferred)");
      const label = fitted(node.frame[side].parts, width);
      if (label !== "") make("text", group, { x: x + 3, y: y + row - 4 }).textContent = label;
    }
    // A match among frames that are not drawn still shows, as a sliver.
    const slivers = new Set(matches.map(({ node, x }) =>
        `M${Math.floor(x)} ${yOf(Math.min(node.depth, lastRow + 1))}h1v${row - 1}h-1z`));
    make("path", picture, { id: "slivers", d: [...slivers].join(""), fill: found });
    byId("reset").style.display = zoomed === root ? "none" : "";
    if (base) {
      byId("comparing").textContent = `Comparing ${isOn("shares") ? "shares" : "amounts"} with the base.` +
                                      (side === 1 ? " Widths are the base's." : "");
    }
    // The root stays where it was on the screen.
    scrollTo(0, below > 0 ? height - below : height);
  }

  function findAndDraw() {
    const text = search.value;
    let pattern = null;
    try { pattern = new RegExp(text, /[A-Z]/.test(text) ? "" : "i"); } catch { /* Take it literally. */ }
    const holds = name => name.includes(text) || pattern?.test(name);
    for (const frame of frames) frame.isMatch = text !== "" && (holds(frame.name) || holds(frame.parts.join("")));
    side = isOn("base") ? 1 : 0;
    let matched = 0;
    for (const stack of text === "" ? [] : stacks) {
      stack.lastMatch = stack.entries.length - 1;
      while (stack.lastMatch >= 0 && !frames[stack.entries[stack.lastMatch] >> 1].isMatch) stack.lastMatch--;
      if (stack.lastMatch >= 0 && stack.side === side) matched += stack.weight;
    }
    byId("matched").textContent = text === "" ? "" : `Matched: ${percent(matched, root.weight[side])}`;
    draw();
  }

  function reshape() {
    const [hidesInlined, isInverted] = [isOn("hide-inlined"), isOn("invert")];
    zoomed = root = newNode(null);
    root.frame = [0, 1].map(() => ({ name: "all", parts: ["all"], colour: "d5d8de" }));
    for (const stack of stacks) {
      stack.entries = hidesInlined ? stack.recorded.filter(entry => !frames[entry >> 1].isInlined) : stack.recorded;
      if (isInverted) stack.entries = stack.entries.slice().reverse();
      add(root, stack);
    }
    findAndDraw();
  }

  const bar = byId("bar");
  bar.firstChild.setAttribute("height", top);
  const controls = html("div", make("foreignObject", bar, { x: margin, y: heading + 2, width: "100%", height: 24 }));
  const search = html("input", controls, { id: "search", placeholder: "Search (regular expression)" });
  search.addEventListener("input", findAndDraw);
  function addSwitch(id, text, action) {
    const label = html("label", controls), input = html("input", label, { id, type: "checkbox" });
    label.append(text);
    input.addEventListener("change", action);
    return input;
  }
  if (frames.some(frame => frame.isInlined)) addSwitch("hide-inlined", "Hide inlined", reshape);
  addSwitch("invert", "Invert", reshape);
  if (base) {
    addSwitch("base", "Show the base", findAndDraw);
    addSwitch("shares", "Compare shares", draw).checked = base.asShares;
  }
  html("button", controls, { id: "reset" }).append("Reset zoom");
  html("span", controls, { id: "matched" });
  const details = make("text", bar, { id: "details", x: margin, y: top - 6 });

  const nodeAt = event => drawn[event.target.closest("[data-node]")?.getAttribute("data-node")];
  const zoom = node => { zoomed = node; draw(); };
  byId("frames").addEventListener("click", event => nodeAt(event) && zoom(nodeAt(event)));
  byId("reset").addEventListener("click", () => zoom(root));
  svg.addEventListener("mouseover", event => {
    const node = nodeAt(event);
    if (!node) return details.replaceChildren();
    // The tooltip has room for any name. This line keeps the figures in sight.
    const { name, parts } = node.frame[side], tail = ` (${figures(node)})`;
    const width = svg.getBoundingClientRect().width - 2 * margin - tail.length * charWidth;
    details.textContent = (name.length * charWidth <= width ? name : fitted(parts, width)) + tail;
  });
  addEventListener("keydown", event => {
    if (event.key === "Escape") {
      zoomed = root;
      search.value = "";
      findAndDraw();
    } else if (event.target !== search && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      search.focus();
    }
  });
  addEventListener("scroll", () => bar.setAttribute("transform", `translate(0 ${scrollY})`));
  addEventListener("resize", draw);
  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  reshape();
})();
)js";

}  // namespace unwindfs::exports
