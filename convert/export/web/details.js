// All about the chosen function: its callers, its callees, its lines and its share over time.

import { byId, rectangle, remembering, Shapes, svg } from "./dom.js";
import { ChosenFunction } from "./functions.js";
import { changeState } from "./state.js";
import { sumCells } from "./sums.js";
import { compareRows, Table } from "./table.js";
import { amountText, percentText, periodText } from "./text.js";

/** @import { Profile } from "./data.js" */
/** @import { Selected } from "./selection.js" */
/** @import { State } from "./state.js" */
/** @import { Column } from "./table.js" */
/** @import { TimeGrid } from "./time_grid.js" */

export class Details {
  /**
   * @param {Profile} profile
   * @param {TimeGrid} grid
   */
  constructor(profile, grid) {
    this.profile = profile;
    this.grid = grid;
    /** @param {number} key */
    const choose = (key) => changeState({ function: profile.names[key] });
    this.tables = {
      callers: new Table(byId("callers"), 1 / 3, choose, null),
      callees: new Table(byId("callees"), 1 / 3, choose, null),
      lines: new Table(byId("lines"), 1 / 3, null, null),
    };
    this.functionOf = remembering(
      (/** @type {number} */ name) => new ChosenFunction(profile, name),
    );
    this.cellsOf = remembering(sumCells);
  }

  /**
   * @param {State} state
   * @param {Selected} selected
   */
  draw(state, selected) {
    const { names } = this.profile;
    const { rows, now, event } = selected;
    const chosen = this.functionOf(state.chosen);
    const figures = rows.find((row) => row.key === state.chosen)?.now;
    /** @param {number} weight */
    const text = (weight) =>
      `${amountText(weight, event)} (${percentText(weight, now.all.weight)})`;
    byId("chosen").textContent = byId("chosen").title = names[state.chosen];
    byId("chosen-figures").textContent =
      `self ${text(figures?.self.weight ?? 0)}, ` +
      `total ${selected.totalsMayBeShort ? "≥ " : ""}${text(figures?.total.weight ?? 0)}`;
    this.#drawShare(chosen, state, selected);
    this.#drawTable("callers", "Callers", "No callers", chosen, state, selected);
    this.#drawTable("callees", "Callees", "No callees", chosen, state, selected);
    const noLines = figures ? "No source lines are known" : "No samples in the selection";
    this.#drawTable("lines", "Lines", noLines, chosen, state, selected);
  }

  /**
   * @param {"callers" | "callees" | "lines"} kind
   * @param {string} heading
   * @param {string} whenEmpty
   * @param {ChosenFunction} chosen
   * @param {State} state
   * @param {Selected} selected
   */
  #drawTable(kind, heading, whenEmpty, chosen, state, { now, base, event, hasMerged }) {
    const { names, partsOfName } = this.profile;
    const rows = chosen.rows(kind, now, base);
    /** @type {Column[]} */
    const columns = base
      ? ["total-change", "total"]
      : kind === "lines"
        ? ["self", "total"]
        : ["total"];
    this.tables[kind].draw({
      rows,
      heading,
      whenEmpty,
      names(key) {
        if (kind !== "lines") return [partsOfName[key], names[key]];
        const line = chosen.lineNames[key];
        return [[line.slice(line.lastIndexOf("/") + 1)], line];
      },
      columns,
      sort: base ? "total-change" : "total",
      isReversed: false,
      event,
      now,
      comparison: compareRows(rows, now, base, state.asShares),
      mayBeShort: hasMerged,
      chosen: -1,
    });
  }

  /**
   * @param {ChosenFunction} chosen
   * @param {State} state
   * @param {Selected} selected
   */
  #drawShare(chosen, { range }, { filter, cells, event, merged }) {
    const { grid } = this;
    const own = this.cellsOf(this.profile, filter, chosen.isWithin);
    const steps = Array.from({ length: grid.columns }, (_, column) => {
      const [from, to] = grid.cellsOf(column);
      const [weight, all] = [own, cells].map((of) =>
        of.subarray(from, to).reduce((a, b) => a + b, 0),
      );
      return { from, to, weight, all, share: weight / (all || 1) };
    });
    const highest = Math.max(0, ...steps.map(({ share }) => share));
    const caveat = merged > 0 ? ", without [merged]" : "";
    byId("highest").textContent = `up to ${percentText(highest, 1)}${caveat}`;

    const chart = byId("share");
    const { width, height } = chart.getBoundingClientRect();
    const [step, floor] = [width / grid.columns, height - 18];
    const bars = new Shapes();
    const targets = steps.map(({ from, to, weight, all, share }, column) => {
      const tall = (floor * share) / (highest || 1);
      const isSelected = !range || (from < range[1] && range[0] < to);
      const shape = rectangle(column * step, floor - tall, step > 4 ? step - 1 : step, tall);
      bars.add(isSelected ? "bar" : "bar unselected", shape);
      const text = `${percentText(weight, all)}, ${amountText(weight, event)}`;
      return svg(
        "path",
        { class: "step", d: rectangle(column * step, 0, step, floor), "data-weight": weight },
        svg("title", {}, `${periodText(grid.timeline, from, to)}: ${text}`),
      );
    });
    chart.replaceChildren(...bars.elements(), grid.axis(width, floor + 2), ...targets);
  }
}
