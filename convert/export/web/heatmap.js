// Activity over time, in which the reader selects ranges. Time runs down each column, and then on
// to the next.

import { byId, inputById, rectangle, Shapes, svg } from "./dom.js";
import { cellsText, changeState } from "./state.js";
import { amountText, periodText } from "./text.js";
import { showTooltip } from "./tooltip.js";

/** @import { EventKind } from "./data.js" */
/** @import { Cells } from "./state.js" */
/** @import { TimeGrid } from "./time_grid.js" */

const MAP_HEIGHT = 90;
const HEAT_LEVELS = 8;

export class Heatmap {
  #element = byId("heatmap");
  #marks = svg("g");
  #width = 0;
  /** @type {(cell: number) => string} */
  #amountAt = () => "";
  /** @type {Record<"range" | "base", Cells | null>} */
  #chosen = { range: null, base: null };
  #cursor = -1;
  /** Where a selection that is under way began. */
  #anchor = -1;
  /** @type {"range" | "base"} */
  #selecting = "range";

  /** @param {TimeGrid} grid */
  constructor(grid) {
    this.grid = grid;
    this.isRecorded = new Uint8Array(grid.timeline.cells);
    for (const [from, to] of grid.timeline.recorded) this.isRecorded.fill(1, from, to);
    this.#listenToPointer();
    this.#listenToKeys();
  }

  /**
   * @param {Float64Array} weights By cell.
   * @param {EventKind} event
   * @param {number} width
   */
  draw(weights, event, width) {
    this.#width = width;
    this.#amountAt = (cell) => amountText(weights[cell], event);
    // A few extreme cells must not leave all the others pale, nor a steady load make them all dark.
    const busy = weights.filter((weight) => weight > 0).sort();
    const hottest = Math.max(busy[Math.floor(busy.length * 0.99)], 2 * busy[busy.length >> 1]) || 0;
    const shapes = new Shapes();
    weights.forEach((weight, cell) => {
      const level = weight && Math.max(1, Math.round(HEAT_LEVELS * Math.min(weight / hottest, 1)));
      if (level > 0 || this.isRecorded[cell]) shapes.add(`heat${level}`, this.#shape(cell, 1));
    });
    const axis = this.grid.axis(width, MAP_HEIGHT + 2);
    this.#element.replaceChildren(...shapes.elements(), axis, this.#marks);
    byId("hottest").textContent = amountText(hottest, event);
    this.#drawMarks();
  }

  /**
   * @param {Cells | null} range
   * @param {Cells | null} base
   */
  select(range, base) {
    this.#chosen = { range, base };
    this.#drawMarks();
  }

  /** @param {number} column */
  #left(column) {
    return Math.round((column * this.#width) / this.grid.columns);
  }

  /** @param {number} row */
  #top(row) {
    return Math.round((row * MAP_HEIGHT) / this.grid.rows);
  }

  /**
   * @param {number} cell
   * @param {number} gap
   */
  #shape(cell, gap) {
    const [column, row] = [this.grid.columnOf(cell), this.grid.rowOf(cell)];
    const [x, y] = [this.#left(column), this.#top(row)];
    const [width, height] = [this.#left(column + 1) - x, this.#top(row + 1) - y];
    const space = Math.min(width, height) >= 4 ? gap : 0;
    return rectangle(x, y, width - space, height - space);
  }

  /** @param {Cells} cells */
  #outline([from, to]) {
    const { grid } = this;
    const [first, last] = [grid.columnOf(from), grid.columnOf(to - 1)];
    const [start, end] = [this.#top(grid.rowOf(from)), this.#top(grid.rowOf(to - 1) + 1)];
    const [x0, x1, x2, x3] = [first, first + 1, last, last + 1].map((at) => this.#left(at));
    if (first === last) return rectangle(x0, start, x1 - x0, end - start);
    return `M${x0} ${start}H${x1}V0H${x3}V${end}H${x2}V${MAP_HEIGHT}H${x0}z`;
  }

  /** @returns {Cells} */
  #pending() {
    const ends = [this.#cursor, this.#anchor < 0 ? this.#cursor : this.#anchor];
    return [Math.min(...ends), Math.max(...ends) + 1];
  }

  #drawMarks() {
    const chosen = { ...this.#chosen };
    if (this.#anchor >= 0) chosen[this.#selecting] = this.#pending();
    const [range, base] = [chosen.range, chosen.base].map((cells) =>
      cells ? this.#outline(cells) : "",
    );
    const veil = range && rectangle(0, 0, this.#width, MAP_HEIGHT) + range + base;
    this.#marks.replaceChildren(
      svg("path", { class: "veil", d: veil }),
      svg("path", { class: "base-range", d: base }),
      svg("path", { class: "range", d: range }),
      svg("path", { class: "cell", d: this.#cursor < 0 ? "" : this.#shape(this.#cursor, 0) }),
    );
  }

  /** @param {number} cell -1 for none. */
  #point(cell) {
    this.#cursor = cell;
    this.#drawMarks();
    if (cell < 0) return showTooltip([]);
    const amount = this.isRecorded[cell] ? this.#amountAt(cell) : "not recorded";
    const { left, top } = this.#element.getBoundingClientRect();
    showTooltip(
      [periodText(this.grid.timeline, ...this.#pending()), this.#anchor < 0 ? amount : ""],
      left + this.#left(this.grid.columnOf(cell)),
      top + MAP_HEIGHT,
    );
  }

  /** @param {boolean} asBase */
  #begin(asBase) {
    this.#anchor = this.#cursor;
    this.#selecting = asBase || inputById("pick-base").checked ? "base" : "range";
  }

  #finish() {
    this.#chosen[this.#selecting] = this.#pending();
    changeState({ [this.#selecting]: cellsText(this.grid.timeline, this.#pending()) });
    inputById("pick-base").checked = false;
    this.#anchor = -1;
  }

  #listenToPointer() {
    const element = this.#element;
    /** @param {PointerEvent} event */
    const cellAt = ({ clientX, clientY }) => {
      const { rows, columns, lead } = this.grid;
      const { left, top } = element.getBoundingClientRect();
      const column = Math.floor(((clientX - left) * columns) / this.#width);
      const row = Math.floor(((clientY - top) * rows) / MAP_HEIGHT);
      return this.grid.clamp(column * rows + Math.max(0, Math.min(row, rows - 1)) - lead);
    };
    element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      element.setPointerCapture(event.pointerId);
      this.#cursor = cellAt(event);
      this.#begin(event.shiftKey);
      this.#point(this.#cursor);
    });
    element.addEventListener("pointermove", (event) => this.#point(cellAt(event)));
    element.addEventListener("pointerup", () => {
      if (this.#anchor >= 0) this.#finish();
    });
    for (const type of ["pointerleave", "pointercancel", "blur"]) {
      element.addEventListener(type, () => {
        this.#anchor = -1;
        this.#point(-1);
      });
    }
  }

  #listenToKeys() {
    const { rows, timeline } = this.grid;
    /** @type {Record<string, number>} */
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      ArrowLeft: -rows,
      ArrowRight: rows,
      PageUp: -10 * rows,
      PageDown: 10 * rows,
      Home: -timeline.cells,
      End: timeline.cells,
    };
    this.#element.addEventListener("focus", () => {
      if (this.#cursor < 0) this.#point(this.#chosen.range?.[0] ?? 0);
    });
    this.#element.addEventListener("keydown", (event) => {
      const isBase = event.key.toLowerCase() === "b";
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      this.#cursor = Math.max(this.#cursor, 0);
      if (event.key in steps) {
        if (!event.shiftKey) this.#anchor = -1;
        else if (this.#anchor < 0) this.#begin(false);
        this.#point(this.grid.clamp(this.#cursor + steps[event.key]));
      } else if (event.key === "Enter" || event.key === " " || isBase) {
        this.#selecting = isBase || inputById("pick-base").checked ? "base" : "range";
        this.#finish();
      } else {
        return;
      }
      event.preventDefault();
    });
  }
}
