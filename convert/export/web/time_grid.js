// Lays the timeline's cells out in columns of a round length, which start at round times.

import { svg } from "./dom.js";
import { momentText } from "./text.js";

/** @import { Timeline } from "./data.js" */

const DAY_MS = 86_400_000;
const ROUND_MS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 20, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 20, 30].map((minutes) => minutes * 60_000),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3_600_000),
  ...[1, 2, 4, 8, 16, 32, 64, 128, 256, 512].map((days) => days * DAY_MS),
];

export class TimeGrid {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    const { cellMs, cells, startMs } = timeline;
    // Cells are about square in a map that is ten times as wide as it is high.
    /** @param {number} rows */
    const misfit = (rows) => Math.abs(Math.log((10 * rows * rows) / Math.max(cells, 1)));
    const counts = ROUND_MS.map((ms) => ms / cellMs).filter(Number.isInteger);
    this.timeline = timeline;
    this.rows = counts.reduce((best, rows) => (misfit(rows) < misfit(best) ? rows : best), 1);
    this.columnMs = this.rows * cellMs;
    /** The places in the first column that come before the first cell. */
    this.lead = (((startMs / cellMs) % this.rows) + this.rows) % this.rows;
    this.columns = Math.ceil((this.lead + cells) / this.rows);
  }

  /** @param {number} cell */
  columnOf(cell) {
    return Math.floor((cell + this.lead) / this.rows);
  }

  /** @param {number} cell */
  rowOf(cell) {
    return (cell + this.lead) % this.rows;
  }

  /** @param {number} cell */
  clamp(cell) {
    return Math.max(0, Math.min(cell, this.timeline.cells - 1));
  }

  /**
   * The first cell of a column, and the one after its last.
   * @param {number} column
   */
  cellsOf(column) {
    const first = column * this.rows - this.lead;
    return [Math.max(first, 0), Math.min(first + this.rows, this.timeline.cells)];
  }

  /**
   * @param {number} width
   * @param {number} y
   */
  axis(width, y) {
    const { timeline, columnMs } = this;
    const firstMs = timeline.startMs - this.lead * timeline.cellMs;
    const scale = width / (this.columns * columnMs);
    const step = ROUND_MS.find((ms) => ms % columnMs === 0 && ms * scale >= 90) ?? Infinity;
    const axis = svg("g", { class: "axis" });
    for (
      let ms = Math.ceil(firstMs / step) * step;
      (ms - firstMs) * scale < width - 70;
      ms += step
    ) {
      const x = Math.round((ms - firstMs) * scale) + 0.5;
      const text = momentText(timeline, ms, step, ms % DAY_MS === 0).replace(/ 00:00.*/, "");
      axis.append(
        svg("path", { class: "tick", d: `M${x} ${y}v12` }),
        svg("text", { x: x + 4, y: y + 13 }, text),
      );
    }
    return axis;
  }
}
