// Draws a flame graph, for the page and for the SVG file, and follows the mouse and the keys in it.

import { rectangle, remembering, Shapes, svg } from "./dom.js";
import { FlameTree, invertedBoxes, uprightBoxes } from "./flame_tree.js";
import { bothSides, Comparison } from "./noise.js";
import { amountText, CHAR_WIDTH, counted, fittedLabel, percentText } from "./text.js";

/** @import { EventKind, Profile } from "./data.js" */
/** @import { Box, Boxes } from "./flame_tree.js" */
/** @import { Sums } from "./sums.js" */

// In pixels, as in flame_layout.h.
const ROW = 17;
const LEAST_WIDTH = 0.5;
// The graph ends a few rows after the last in which boxes that can be clicked fill a hundredth of
// the width. Towers of slivers would otherwise leave a nearly empty page.
const SOLID_WIDTH = 3;
const SPARE_ROWS = 3;

/**
 * @typedef {object} FlameView
 * @property {EventKind} event
 * @property {Sums} now
 * @property {Sums | null} base
 * @property {boolean} asShares
 * @property {boolean} showsBase Widths are the base's.
 * @property {boolean} hidesInlined
 * @property {boolean} foldsRecursion
 * @property {boolean} isInverted
 * @property {number[]} zoom The frames from the root to the box that fills the width.
 * @property {Uint8Array | null} isMatch By frame.
 * @property {number} chosen The name of the function to outline, or -1.
 * @property {number} width
 */

/** @typedef {{box: Box, x: number, width: number}} Placed */

/**
 * @typedef {object} FlameListener
 * @property {(box: Box | null, x: number, y: number) => void} point In the window's coordinates.
 * @property {(box: Box) => void} choose A click, or the space bar.
 * @property {(box: Box) => void} open A double click, or Enter.
 */

/** @param {Box} box */
export function pathTo(box) {
  const path = [];
  for (let at = box; at.parent; at = at.parent) path.push(at.frame);
  return path.reverse();
}

export class Flame {
  /** The boxes that are drawn, by depth. @type {Placed[][]} */
  #rows = [];
  /** @type {Placed | undefined} */
  #cursor;
  /** @type {{view: FlameView, tree: FlameTree, boxes: Boxes, side: number} | undefined} */
  #shown;
  /** @type {Comparison | null} */
  #comparison = null;
  #zoomDepth = 0;
  #outline = svg("path", { class: "cursor" });

  /**
   * @param {Profile} profile
   * @param {Element} element An SVG group or viewport, which this fills.
   * @param {boolean} growsDown
   * @param {FlameListener} listener
   */
  constructor(profile, element, growsDown, listener) {
    this.profile = profile;
    this.element = /** @type {SVGGraphicsElement} */ (element);
    this.growsDown = growsDown;
    this.listener = listener;
    this.treeOf = remembering(
      (/** @type {boolean} */ hidesInlined, /** @type {boolean} */ foldsRecursion) =>
        new FlameTree(profile, hidesInlined, foldsRecursion),
    );
    this.boxesOf = remembering(this.#makeBoxes.bind(this));
    this.#listen();
  }

  /**
   * @param {FlameTree} tree
   * @param {boolean} isInverted
   * @param {Sums} now
   * @param {Sums | null} base
   */
  #makeBoxes(tree, isInverted, now, base) {
    const make = isInverted ? invertedBoxes : uprightBoxes;
    return make(this.profile, tree, base ? [now, base] : [now]);
  }

  /**
   * Gives the height.
   * @param {FlameView} view
   */
  draw(view) {
    const tree = this.treeOf(view.hidesInlined, view.foldsRecursion);
    const boxes = this.boxesOf(tree, view.isInverted, view.now, view.base);
    const side = view.base && view.showsBase ? 1 : 0;
    this.#shown = { view, tree, boxes, side };
    const { rows, unseen, zoomDepth } = layOutBoxes(boxes, view, side);
    this.#zoomDepth = zoomDepth;
    this.#rows = rows;
    const drawn = rows.flat();
    const figures = view.base ? drawn.map(({ box }) => bothSides(box.sides[0], box.sides[1])) : [];
    this.#comparison =
      view.base && new Comparison(view.now.all, view.base.all, view.asShares, figures);

    const [fills, marks] = [new Shapes(), new Shapes()];
    const labels = svg("g", { class: "labels" });
    for (const placed of drawn) this.#paint(placed, view, side, fills, marks, labels);
    const leadsToMatch = view.isMatch && boxes.matcher(view.isMatch, side);
    for (const { box, x, width } of unseen) {
      const y = this.#top(box.depth);
      if (width >= LEAST_WIDTH) {
        const [tip, rise] = this.growsDown ? [y + 5, -5] : [y + ROW - 6, 5];
        marks.add("goes-on", `M${(x + width / 2).toFixed(1)} ${tip}l3 ${rise}h-6z`);
      }
      if (leadsToMatch?.(box)) marks.add("match sliver", rectangle(Math.floor(x), y, 1, ROW - 1));
    }
    this.element.replaceChildren(...fills.elements(), ...marks.elements(), labels, this.#outline);
    const path = this.#cursor ? pathTo(this.#cursor.box) : null;
    this.#mark(path ? this.#placedAt(path) : undefined);
    return (rows.length + 1) * ROW;
  }

  /** @param {number[]} path */
  #placedAt(path) {
    let placed = this.#rows[0][0];
    for (const frame of path) {
      const { box: parent } = placed;
      const row = this.#rows[parent.depth + 1] ?? [];
      const next = row.find(({ box }) => box.parent === parent && box.frame === frame);
      if (!next) return undefined;
      placed = next;
    }
    return placed;
  }

  /** @param {number} depth */
  #top(depth) {
    return (this.growsDown ? depth : this.#rows.length - depth) * ROW;
  }

  /**
   * @param {Placed} placed
   * @param {FlameView} view
   * @param {number} side
   * @param {Shapes} fills
   * @param {Shapes} marks
   * @param {Element} labels
   */
  #paint({ box, x, width }, view, side, fills, marks, labels) {
    const frame = this.profile.frames[box.frame];
    const y = this.#top(box.depth);
    /** @param {number} part */
    const shape = (part) => rectangle(x, y, part > 3 ? part - 0.5 : part, ROW - 1);
    const outline = shape(width);
    const { weight, inferred } = box.sides[side];
    const style = view.isMatch?.[box.frame] ? "match" : (this.#styleOfChange(box) ?? frame.style);
    fills.add(box.depth < this.#zoomDepth ? `${style} outer` : style, outline);
    if (inferred > 0) marks.add("inferred", shape((width * inferred) / weight));
    if (frame.role === "function" && frame.name === view.chosen) marks.add("chosen", outline);
    const room = Math.floor((width - 6) / CHAR_WIDTH);
    const sign = box.isFolded && room > 4 ? "↻ " : "";
    const label = fittedLabel(frame.parts, room - sign.length);
    if (label === "") return;
    labels.append(svg("text", { x: (x + 3).toFixed(1), y: y + ROW - 4.5 }, sign + label));
  }

  /**
   * Stronger for a larger change relative to the box, and paler for a narrow box.
   * @param {Box} box
   */
  #styleOfChange({ sides: [now, base] }) {
    const comparison = this.#comparison;
    if (!comparison) return null;
    if (comparison.isNoise(now, base)) return "same";
    const change = comparison.change(now, base);
    const size = Math.max(now.weight, now.weight - change) + comparison.allNow.weight / 50;
    const strength = Math.min(3, Math.floor((6 * Math.abs(change)) / size));
    return `${change > 0 ? "more" : "less"}${strength}`;
  }

  /**
   * Its whole name, its figures, and where its code is.
   * @param {Box} box
   */
  describe(box) {
    if (!this.#shown) return [];
    const { view, side, boxes } = this.#shown;
    const [now, base] = box.sides;
    /** @param {number} of */
    const own = (of) =>
      `${amountText(box.sides[of].weight, view.event)}, ` +
      percentText(box.sides[of].weight, boxes.root.sides[of].weight, 2);
    let figures = (view.event.hasSamples ? `${counted(now.samples, "sample")}, ` : "") + own(0);
    if (this.#comparison) {
      const change = this.#comparison.change(now, base);
      const size = `${change < 0 ? "" : "+"}${percentText(change, now.weight - change)}`;
      figures +=
        base.weight === 0 ? "; new" : `; base ${own(1)}; ${now.weight > 0 ? size : "gone"}`;
      if (this.#comparison.isNoise(now, base)) figures += ", within noise";
    }
    const { inferred, weight } = box.sides[side];
    if (inferred > 0) figures += `; inferred in ${Math.ceil((100 * inferred) / weight)}%`;
    if (box.isFolded) figures += "; recursion folded";
    return [this.profile.frames[box.frame].wholeName, figures, this.#whereIs(box)];
  }

  /**
   * The line that has most of its weight, or else its binary.
   * @param {Box} box
   */
  #whereIs(box) {
    const { nodes, sites, frames, places } = this.profile;
    if (!this.#shown || frames[box.frame].role !== "function") return "";
    const { view, tree, boxes, side } = this.#shown;
    const { total } = side === 1 && view.base ? view.base : view.now;
    const isOwn = new Uint8Array(tree.count);
    for (const spot of boxes.spots(box)) isOwn[spot] = 1;
    /** @type {Map<number, number>} */
    const weights = new Map();
    for (let n = 1; n < nodes.count; n++) {
      if (!isOwn[tree.spotOf[n]] || frames[nodes.frame[n]].group !== box.frame) continue;
      weights.set(nodes.site[n], (weights.get(nodes.site[n]) ?? 0) + total[n]);
    }
    const [site] = Array.from(weights).reduce((a, b) => (b[1] > a[1] ? b : a), [0, -1]);
    const line = sites.file[site] === 0 ? "" : `${places[sites.file[site]]}:${sites.line[site]} `;
    const binary = sites.binary[site] === 0 ? "" : `in ${places[sites.binary[site]]}`;
    return `${line}${frames[sites.frame[site]].isInlined ? "inlined " : ""}${binary}`.trim();
  }

  /** @param {Placed | undefined} placed */
  #mark(placed) {
    this.#cursor = placed;
    const shape = placed && rectangle(placed.x, this.#top(placed.box.depth), placed.width, ROW - 1);
    this.#outline.setAttribute("d", shape ?? "");
  }

  /** @param {MouseEvent} event */
  #under(event) {
    const toOwn = this.element.getScreenCTM()?.inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toOwn);
    const row = Math.floor(y / ROW);
    const boxes = this.#rows[this.growsDown ? row : this.#rows.length - row];
    return boxes?.find((placed) => placed.x <= x && x < placed.x + placed.width);
  }

  /**
   * @param {Placed} from
   * @param {string} key
   */
  #beside(from, key) {
    const { depth, parent } = from.box;
    const row = this.#rows[depth];
    if (key === "ArrowLeft") return row[row.indexOf(from) - 1];
    if (key === "ArrowRight") return row[row.indexOf(from) + 1];
    if ((key === "ArrowDown") !== this.growsDown) {
      return this.#rows[depth - 1]?.find(({ box }) => box === parent);
    }
    const callees = this.#rows[depth + 1]?.filter(({ box }) => box.parent === from.box);
    return callees?.sort((a, b) => b.width - a.width)[0];
  }

  /** @param {Placed} placed */
  #visit(placed) {
    this.#mark(placed);
    this.#outline.scrollIntoView({ block: "nearest" });
    const { left, bottom } = this.#outline.getBoundingClientRect();
    this.listener.point(placed.box, left, bottom);
  }

  #listen() {
    const { element, listener } = this;
    const leave = () => {
      this.#mark(undefined);
      listener.point(null, 0, 0);
    };
    element.addEventListener("mousemove", (event) => {
      const placed = this.#under(event);
      this.#mark(placed);
      listener.point(placed?.box ?? null, event.clientX, event.clientY);
    });
    element.addEventListener("mouseleave", leave);
    element.addEventListener("blur", leave);
    element.addEventListener("focus", () => this.#cursor || this.#visit(this.#rows[0][0]));
    // The first click can move what is under the pointer, so the second counts wherever it lands.
    /** @type {Box | undefined} */
    let clicked;
    /** @param {MouseEvent} event */
    const takeSecondClick = (event) => {
      if (event.detail !== 2) clicked = undefined;
      if (!clicked) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.type === "mousedown") listener.open(clicked);
    };
    addEventListener("mousedown", takeSecondClick, true);
    addEventListener("click", takeSecondClick, true);
    element.addEventListener("click", (event) => {
      clicked = this.#under(event)?.box;
      if (clicked) listener.choose(clicked);
    });
    element.addEventListener("keydown", (event) => {
      const from = this.#cursor ?? this.#rows[0][0];
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === "Enter") listener.open(from.box);
      else if (event.key === " ") listener.choose(from.box);
      else if (event.key.startsWith("Arrow")) this.#visit(this.#beside(from, event.key) ?? from);
      else return;
      event.preventDefault();
    });
  }
}

/**
 * Gives the boxes to draw by depth, and the nearest of those that are too narrow or too deep.
 * @param {Boxes} boxes
 * @param {FlameView} view
 * @param {number} side
 */
function layOutBoxes(boxes, { zoom, width: span, isMatch }, side) {
  /** @param {Box} box */
  const weightOf = (box) => box.sides[side].weight;
  let zoomed = boxes.root;
  const rows = [[{ box: zoomed, x: 0, width: span }]];
  for (const frame of zoom) {
    const box = boxes.children(zoomed).find((child) => child.frame === frame);
    if (!box || weightOf(box) === 0) break;
    zoomed = box;
    rows.push([{ box, x: 0, width: span }]);
  }

  const scale = span / (weightOf(zoomed) || 1);
  /** @type {Placed[]} */
  const narrow = [];
  let lastSolid = zoomed.depth;
  for (let row = rows[zoomed.depth]; row.length > 0; ) {
    const callers = row;
    let filled = 0;
    row = [];
    for (const caller of callers) {
      let { x } = caller;
      for (const box of boxes.children(caller.box).sort((a, b) => a.frame - b.frame)) {
        const width = weightOf(box) * scale;
        if (width >= LEAST_WIDTH) row.push({ box, x, width });
        else if (isMatch) narrow.push({ box, x, width });
        if (width >= SOLID_WIDTH) filled += width;
        x += width;
      }
    }
    if (filled >= span / 100) lastSolid = rows.length;
    if (row.length > 0) rows.push(row);
    // No later row is fuller.
    if (rows.length > lastSolid + SPARE_ROWS + 1) break;
  }
  const [deep = []] = rows.splice(lastSolid + SPARE_ROWS + 1);
  return { rows, unseen: narrow.concat(deep), zoomDepth: zoomed.depth };
}
