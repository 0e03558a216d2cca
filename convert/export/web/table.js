// A table of rows as `top` has them. The arrow keys move in it, so it is one stop for Tab.

import { html } from "./dom.js";
import { bothSides, Comparison } from "./noise.js";
import { amountText, percentText } from "./text.js";

/** @import { EventKind } from "./data.js" */
/** @import { Row } from "./functions.js" */
/** @import { Sums } from "./sums.js" */

const ROW_PIXELS = 21;

/** @typedef {"self" | "total" | "self-change" | "total-change"} Column */

/**
 * @typedef {object} TableView
 * @property {Row[]} rows
 * @property {string} heading Of the names.
 * @property {(key: number) => [string[], string]} names As it is shown, split after each scope, and
 *   in full.
 * @property {Column[]} columns
 * @property {Column | "name"} sort
 * @property {boolean} isReversed
 * @property {EventKind} event
 * @property {Sums} now
 * @property {Comparison | null} comparison
 * @property {boolean} mayBeShort Totals leave out the middles of merged stacks.
 * @property {number} chosen A key.
 * @property {string} whenEmpty
 */

/** @type {Record<Column, string>} */
const COLUMN_HEADINGS = {
  self: "Self",
  total: "Total",
  "self-change": "Self +/−",
  "total-change": "Total +/−",
};

/**
 * @param {Row[]} rows
 * @param {Sums} now
 * @param {Sums | null} base
 * @param {boolean} asShares
 */
export function compareRows(rows, now, base, asShares) {
  if (!base) return null;
  const figures = [];
  for (const row of rows) {
    const self = bothSides(row.now.self, row.base.self);
    const total = bothSides(row.now.total, row.base.total);
    figures.push(self);
    if (total.weight !== self.weight) figures.push(total);
  }
  return new Comparison(now.all, base.all, asShares, figures);
}

/** @param {TableView} view */
function sortedRows({ rows, names, sort, isReversed, comparison }) {
  const sign = isReversed ? -1 : 1;
  if (sort === "name") {
    return rows.slice().sort((a, b) => (names(a.key)[1] < names(b.key)[1] ? -sign : sign));
  }
  const changes = sort.endsWith("-change") ? comparison : null;
  /**
   * @param {Row} row
   * @param {"self" | "total"} part
   */
  const size = ({ now, base }, part) =>
    changes ? Math.abs(changes.change(now[part], base[part])) : now[part].weight;
  const isSelf = sort.startsWith("self");
  return rows
    .map((row) => ({ row, self: size(row, "self"), total: size(row, "total") }))
    .sort((a, b) => {
      const [self, total] = [b.self - a.self, b.total - a.total];
      return sign * (isSelf ? self || total : total || self);
    })
    .map(({ row }) => row);
}

/**
 * @param {Row} row
 * @param {Column} column
 * @param {TableView} view
 */
function figureCell(row, column, { event, now: { all }, comparison, mayBeShort }) {
  const part = column.startsWith("self") ? "self" : "total";
  const [now, base] = [row.now[part], row.base[part]];
  if (!comparison || !column.endsWith("-change")) {
    const share = percentText(now.weight, all.weight);
    const cell = html(
      "td",
      { class: column, "data-weight": now.weight },
      (mayBeShort && part === "total" ? "≥ " : "") + amountText(now.weight, event),
      html("span", { class: "percent" }, share),
    );
    cell.style.setProperty("--share-width", share);
    return cell;
  }
  const change = comparison.change(now, base);
  const isNoise = comparison.isNoise(now, base);
  const size = comparison.asShares
    ? percentText(Math.abs(change), all.weight)
    : amountText(Math.abs(change), event);
  const before = `${amountText(base.weight, event)}, ${percentText(base.weight, comparison.allBase.weight)}`;
  return html(
    "td",
    {
      class: `${column} ${isNoise ? "noise" : change > 0 ? "grew" : "shrank"}`,
      "data-weight": base.weight,
      title: `Base: ${before}${isNoise ? ". The change is within sampling noise." : ""}`,
    },
    `${isNoise ? "~ " : ""}${change < 0 ? "−" : "+"}${size}`,
  );
}

export class Table {
  /** @type {TableView | undefined} */
  #view;
  /** @type {Row[]} */
  #sorted = [];
  #body = html("tbody");
  /** Asking the element would make the browser lay the page out. */
  #scrolled = 0;

  /**
   * @param {HTMLElement} element The box that scrolls.
   * @param {number} share Of the window's height, at most.
   * @param {((key: number) => void) | null} choose
   * @param {((column: string) => void) | null} sortBy
   */
  constructor(element, share, choose, sortBy) {
    this.element = element;
    this.share = share;
    this.sortBy = sortBy;
    /** @param {Event} event */
    const rowAt = ({ target }) => (target instanceof Element ? target.closest("[data-key]") : null);
    /** @param {Element | null} row */
    const pick = (row) => row && choose?.(Number(row.getAttribute("data-key")));
    element.addEventListener("click", (event) => pick(rowAt(event)));
    element.addEventListener("keydown", (event) => {
      const row = rowAt(event);
      if (!row || event.altKey) return;
      if (event.key === "Enter" || event.key === " ") pick(row);
      else if (event.key === "ArrowDown") this.#focus(row.nextElementSibling);
      else if (event.key === "ArrowUp") this.#focus(row.previousElementSibling);
      else return;
      event.preventDefault();
    });
    element.addEventListener("scroll", () => {
      this.#scrolled = element.scrollTop;
      if (element.scrollTop + 2 * element.clientHeight > element.scrollHeight) this.#extend(50);
    });
  }

  /** @param {Element | null | undefined} row */
  #focus(row) {
    if (row instanceof HTMLElement) row.focus();
  }

  /** @param {TableView} view */
  draw(view) {
    const { element } = this;
    const focused = element.contains(document.activeElement) ? document.activeElement : null;
    const last = this.#view;
    const isSame =
      last?.rows === view.rows && last.sort === view.sort && last.isReversed === view.isReversed;
    const shown = isSame ? this.#body.children.length : 0;
    this.#view = view;
    this.#sorted = sortedRows(view);
    this.#body = html("tbody");
    this.#extend(Math.max(shown, Math.ceil((innerHeight * this.share) / ROW_PIXELS)));
    const headings = [...view.columns, "name"].map((column) => this.#heading(column, view));
    element.replaceChildren(
      view.rows.length === 0
        ? html("p", { class: "empty" }, view.whenEmpty)
        : html("table", {}, html("thead", {}, html("tr", {}, ...headings)), this.#body),
    );
    if (this.#scrolled > 0) element.scrollTop = isSame ? this.#scrolled : 0;

    const start = this.#body.querySelector("[aria-current]") ?? this.#body.firstElementChild;
    start?.setAttribute("tabindex", "0");
    if (!focused) return;
    const mark = focused.hasAttribute("data-key") ? "data-key" : "data-sort";
    this.#focus(element.querySelector(`[${mark}="${focused.getAttribute(mark)}"]`) ?? start);
  }

  /**
   * @param {string} column
   * @param {TableView} view
   */
  #heading(column, view) {
    const text = column === "name" ? view.heading : COLUMN_HEADINGS[/** @type {Column} */ (column)];
    const heading = html("th", { class: column, scope: "col" });
    const { sortBy } = this;
    if (!sortBy) {
      heading.append(text);
      return heading;
    }
    const button = heading.appendChild(html("button", { "data-sort": column }, text));
    const isSorted = column === view.sort;
    button.addEventListener("click", () =>
      sortBy((isSorted && !view.isReversed ? "-" : "") + column),
    );
    const ascends = (column === "name") !== view.isReversed;
    if (isSorted) heading.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    return heading;
  }

  /** @param {number} count */
  #extend(count) {
    const view = this.#view;
    if (!view) return;
    const first = this.#body.children.length;
    for (const row of this.#sorted.slice(first, first + count)) {
      const [parts, whole] = view.names(row.key);
      // In a narrow column the scopes give way, and the function's own name stays.
      const scopes = html("span", { class: "scopes" }, parts.slice(0, -1).join(""));
      const shown = html(
        "div",
        { class: "parts" },
        scopes,
        html("span", {}, parts[parts.length - 1]),
      );
      const line = html(
        "tr",
        { "data-key": row.key, tabindex: -1 },
        ...view.columns.map((column) => figureCell(row, column, view)),
        html("td", { class: "name", title: whole }, shown),
      );
      if (row.key === view.chosen) line.setAttribute("aria-current", "true");
      this.#body.append(line);
    }
  }
}
