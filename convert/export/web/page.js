// The script of report.html. Controls only change the URL's fragment, and `draw` follows that.

import { loadProfile } from "./data.js";
import { Details } from "./details.js";
import { byId, html, inputById, remembering } from "./dom.js";
import { Flame, pathTo } from "./flame.js";
import { drawNotes, drawSelection, drawTitle, filterChoices } from "./heading.js";
import { Heatmap } from "./heatmap.js";
import { makeSelector } from "./selection.js";
import { changeState, readState } from "./state.js";
import { Table } from "./table.js";
import { percentText } from "./text.js";
import { TimeGrid } from "./time_grid.js";
import { showTooltip } from "./tooltip.js";

/** @import { Profile } from "./data.js" */
/** @import { Box } from "./flame_tree.js" */
/** @import { Selected } from "./selection.js" */
/** @import { State } from "./state.js" */
/** @import { Column } from "./table.js" */

const FILTERS = /** @type {const} */ (["host", "cgroup", "thread"]);

/** @type {[string, keyof State, (isOn: boolean) => Record<string, string>][]} */
const SWITCHES = [
  ["fold", "foldsRecursion", (isOn) => ({ recursion: isOn ? "" : "whole", zoom: "" })],
  ["hide-inlined", "hidesInlined", (isOn) => ({ inlined: isOn ? "hidden" : "", zoom: "" })],
  ["invert", "isInverted", (isOn) => ({ graph: isOn ? "inverted" : "", zoom: "" })],
  ["show-base", "showsBase", (isOn) => ({ widths: isOn ? "base" : "" })],
  ["shares", "asShares", (isOn) => ({ compare: isOn ? "shares" : "amounts" })],
];

// Escape undoes the first of these that is set.
const ESCAPABLE = ["search", "function", "zoom", "base", "range"];

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    const grid = new TimeGrid(profile.timeline);
    const heatmap = new Heatmap(grid);
    this.profile = profile;
    this.choices = filterChoices(profile);
    this.select = makeSelector(profile);
    this.heatmap = heatmap;
    this.drawHeatmap = remembering(heatmap.draw.bind(heatmap));
    this.details = new Details(profile, grid);
    this.table = new Table(
      byId("functions"),
      1,
      (key) => changeState({ function: profile.names[key] }),
      (sort) => changeState({ sort }),
    );
    this.flame = this.makeFlame();
    drawTitle(profile, grid, this.choices);
    this.fillControls();
    this.listenToControls();
    this.listenToKeys();
    addEventListener("hashchange", () => this.draw());
    addEventListener("resize", () => this.draw());
    byId("loading").remove();
    byId("page").hidden = false;
    this.draw();
  }

  makeFlame() {
    const { frames, names } = this.profile;
    const describe = remembering((/** @type {Box} */ box) => flame.describe(box));
    /** @param {Box} box */
    const functionOf = ({ frame }) =>
      frames[frame].role === "function" ? names[frames[frame].name] : "";
    /** @type {Flame} */
    const flame = new Flame(this.profile, byId("frames"), true, {
      point: (box, x, y) => showTooltip(box ? describe(box) : [], x, y),
      choose: (box) => changeState({ function: functionOf(box) }),
      open: (box) => changeState({ function: functionOf(box), zoom: pathTo(box).join(".") }),
    });
    return flame;
  }

  fillControls() {
    const { events, frames, sites, series } = this.profile;
    const units = new Map(series.map(({ cgroup, cgroupLabel }) => [cgroup, cgroupLabel]));
    /** @param {string} value */
    const option = (value, label = value) =>
      html("option", { value }, label === value ? value : `${label} (${value})`);
    byId("event").append(...events.map(({ name }) => option(name)));
    for (const filter of FILTERS) {
      const values = this.choices[filter];
      const all = values.length > 0 ? "all" : "not recorded";
      byId(filter).append(html("option", { value: "" }, all));
      for (const value of values)
        byId(filter).append(option(value, filter === "cgroup" ? units.get(value) : value));
      inputById(filter).disabled = values.length === 0;
    }
    const styles = new Set(frames.map(({ style }) => style.replace(/(-inlined|\d)$/, "")));
    if (frames.some((frame) => frame.isInlined)) styles.add("inlined");
    if (sites.isInferred.includes(1)) styles.add("inferred");
    for (const element of document.querySelectorAll("[data-needs]")) {
      element.toggleAttribute("hidden", !styles.has(element.getAttribute("data-needs") ?? ""));
    }
  }

  listenToControls() {
    for (const id of ["event", ...FILTERS]) {
      byId(id).addEventListener("change", () => changeState({ [id]: inputById(id).value }));
    }
    for (const [id, , changes] of SWITCHES) {
      byId(id).addEventListener("change", () => changeState(changes(inputById(id).checked)));
    }
    for (const field of ["range", "base", "zoom", "function"]) {
      byId(`clear-${field}`).addEventListener("click", () => changeState({ [field]: "" }));
    }
    const search = inputById("search");
    search.addEventListener("input", () => {
      const isSameSearch = readState(this.profile, this.choices).search !== "";
      changeState({ search: search.value }, isSameSearch && search.value !== "");
    });
    byId("open-help").addEventListener("click", () => this.help().showModal());
  }

  help() {
    return /** @type {HTMLDialogElement} */ (byId("help"));
  }

  listenToKeys() {
    addEventListener("keydown", (event) => {
      const isTyping = event.target === byId("search");
      if (this.help().open || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Escape") {
        const fields = new URLSearchParams(location.hash.slice(1));
        const field = ESCAPABLE.find((key) => fields.has(key));
        if (field) changeState({ [field]: "" });
      } else if (event.key === "/" && !isTyping) {
        inputById("search").select();
      } else if (event.key === "?" && !isTyping) {
        this.help().showModal();
      } else {
        return;
      }
      event.preventDefault();
    });
  }

  draw() {
    const { profile } = this;
    const state = readState(profile, this.choices);
    const selected = this.select(state);
    this.drawControls(state, selected);
    drawSelection(profile, state, selected);
    drawNotes(profile, selected);
    this.drawHeatmap(selected.cells, selected.event, byId("heatmap").clientWidth);
    this.heatmap.select(state.range, state.baseRange);
    const width = byId("frames").clientWidth;
    if (state.chosen >= 0) this.details.draw(state, selected);
    const height = this.flame.draw({ ...state, ...selected, width });
    byId("frames").setAttribute("height", String(height));
    this.drawTable(state, selected);
    document.body.setAttribute("data-drawn", location.hash);
  }

  /**
   * @param {State} state
   * @param {Selected} selected
   */
  drawControls(state, { event, base, isMatch, matched, now, merged }) {
    inputById("event").value = event.name;
    for (const filter of FILTERS) inputById(filter).value = state[filter];
    for (const [id, key] of SWITCHES) inputById(id).checked = state[key] === true;
    if (inputById("search").value !== state.search) inputById("search").value = state.search;
    byId("matched").textContent =
      isMatch && `${merged > 0 ? "≥ " : ""}${percentText(matched, now.all.weight)} matches`;
    byId("clear-zoom").hidden = state.zoom.length === 0;
    byId("details").hidden = state.chosen < 0;
    document.body.classList.toggle("compares", base !== null);
  }

  /**
   * @param {State} state
   * @param {Selected} selected
   */
  drawTable({ sort, chosen }, { found, rows, event, now, comparison, totalsMayBeShort }) {
    const { names, partsOfName } = this.profile;
    /** @type {Column[]} */
    const columns = comparison ? ["self-change", "total-change", "self"] : ["self", "total"];
    const named = [...columns, /** @type {const} */ ("name")].find(
      (column) => column === sort.replace(/^-/, ""),
    );
    this.table.draw({
      rows: found,
      heading: "Function",
      names: (key) => [partsOfName[key], names[key]],
      columns,
      sort: named ?? columns[0],
      isReversed: named !== undefined && sort.startsWith("-"),
      event,
      now,
      comparison,
      mayBeShort: totalsMayBeShort,
      chosen,
      whenEmpty:
        rows.length > 0 ? "No function matches the search" : "The selection has no samples",
    });
  }
}

loadProfile(byId("data").textContent).then(
  (profile) => new Page(profile),
  (error) => {
    byId("loading").textContent = `This file is damaged, or the browser is too old: ${error}`;
  },
);
