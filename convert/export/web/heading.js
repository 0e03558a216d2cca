// The words at the top of the page: whose profile it is, what is selected, and what to know of it.

import { byId, html } from "./dom.js";
import { threadNodes } from "./sums.js";
import { amountText, counted, dayOf, durationText, percentText, periodText } from "./text.js";

/** @import { Profile, Timeline } from "./data.js" */
/** @import { Selected } from "./selection.js" */
/** @import { Cells, State } from "./state.js" */
/** @import { Sums } from "./sums.js" */
/** @import { TimeGrid } from "./time_grid.js" */

/**
 * What the filters offer, busiest first. `own` is without the base.
 * @param {Profile} profile
 */
export function filterChoices(profile) {
  const { tallies, nodes, series, frames, names } = profile;
  const bySeries = new Float64Array(series.length);
  const byNode = new Float64Array(nodes.count);
  const isOwn = new Uint8Array(nodes.count); // It has samples that are not the base's.
  for (let i = 0; i < tallies.count; i++) {
    const { event, isBase } = series[tallies.series[i]];
    if (!isBase) isOwn[tallies.node[i]] = 1;
    if (event !== profile.event || isBase) continue;
    bySeries[tallies.series[i]] += tallies.weight[i];
    byNode[tallies.node[i]] += tallies.weight[i];
  }
  for (let n = nodes.count - 1; n > 0; n--) {
    byNode[nodes.parent[n]] += byNode[n];
    isOwn[nodes.parent[n]] |= isOwn[n];
  }
  /** @param {[string, number][]} weights */
  const ranked = (weights) => {
    /** @type {Map<string, number>} */
    const sums = new Map();
    for (const [name, weight] of weights) sums.set(name, (sums.get(name) ?? 0) + weight);
    sums.delete("");
    return Array.from(sums)
      .sort((a, b) => b[1] - a[1])
      .map(([name]) => name);
  };
  /** @param {number[]} threads */
  const rankedThreads = (threads) =>
    ranked(threads.map((n) => [names[frames[nodes.frame[n]].name], byNode[n]]));
  return {
    host: ranked(series.map(({ host }, i) => [host, bySeries[i]])),
    cgroup: ranked(series.map(({ cgroup }, i) => [cgroup, bySeries[i]])),
    thread: rankedThreads(threadNodes(profile)),
    own: {
      host: ranked(series.map(({ host, isBase }, i) => [isBase ? "" : host, bySeries[i]])),
      thread: rankedThreads(threadNodes(profile).filter((n) => isOwn[n])),
    },
  };
}

/**
 * @param {Profile} profile
 * @param {TimeGrid} grid
 * @param {ReturnType<typeof filterChoices>} choices
 */
export function drawTitle({ timeline, profiles }, grid, { own: { host, thread } }) {
  // The idle task is no program, however much of a quiet host it fills.
  const busiest = thread.find((name) => !/^swapper(\/\d+)?$/.test(name)) ?? thread[0] ?? "nothing";
  const others = thread.length > 1 ? ` and ${thread.length - 1} more` : "";
  const where = host.length > 1 ? ` on ${host.length} hosts` : host.length ? ` on ${host[0]}` : "";
  document.title = byId("title").textContent = busiest + others + where;
  const period = timeline.cells > 0 ? periodText(timeline, 0, timeline.cells) : "";
  const count = profiles > 1 ? counted(profiles, "profile") : "";
  byId("subtitle").textContent = [period, count].filter(Boolean).join(" · ");
  byId("scale").textContent =
    `a cell is ${durationText(timeline.cellMs)}` +
    (grid.rows > 1 ? `, a column ${durationText(grid.columnMs)}` : "");
  byId("activity").hidden = timeline.cells === 0;
  byId("trend").hidden = timeline.cells === 0;
}

/**
 * The options that make `top` select the same time.
 * @param {Timeline} timeline
 * @param {Cells} cells
 * @param {string} prefix
 */
function optionsFor({ startMs, cellMs, isDated }, cells, prefix) {
  const [from, to] = cells.map((cell) => {
    const ms = startMs + cell * cellMs;
    return isDated ? new Date(ms).toISOString().replace(".000", "") : `+${Math.max(ms, 0)}ms`;
  });
  return `--${prefix}from ${from} --${prefix}to ${to}`;
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @param {Selected} selected
 */
export function drawSelection({ timeline }, { range, baseRange }, { now, base, event }) {
  const { startMs, cellMs } = timeline;
  const isOneDay = dayOf(startMs) === dayOf(startMs + timeline.cells * cellMs - 1);
  const needless = isOneDay ? /^\S+ (?=\d+:[^-]*$)| UTC$/g : / UTC$/;
  /**
   * @param {string} id
   * @param {Sums} sums
   * @param {Cells | null} cells
   * @param {string} otherwise
   */
  const describe = (id, { all }, cells, otherwise) => {
    const when = cells ? periodText(timeline, ...cells).replace(needless, "") : otherwise;
    const samples = event.hasSamples ? ` in ${counted(all.samples, "sample")}` : "";
    const text = byId(`${id}-text`);
    text.replaceChildren(`${when}: `, html("b", {}, amountText(all.weight, event)), samples);
    text.title = cells ? optionsFor(timeline, cells, id === "base" ? "base-" : "") : "";
    text.setAttribute("data-weight", String(all.weight));
    byId(`clear-${id}`).hidden = !cells;
  };
  describe("range", now, range, "All");
  if (base) describe("base", base, baseRange, "the --base profiles");
  byId("base").hidden = !base;
  byId("hint").hidden = range !== null || base !== null;
}

/**
 * @param {Profile} profile
 * @param {Selected} selected
 */
export function drawNotes(profile, selected) {
  const { now, base, event, cut, inferred, merged, hasMerged, totalsMayBeShort } = selected;
  /** @param {number} weight */
  const share = (weight) =>
    weight < now.all.weight / 1000 ? "Under 0.1%" : percentText(weight, now.all.weight);
  const notes = [...profile.notes, ...event.notes];
  if (cut > 0) notes.push(`${share(cut)} is in stacks that are cut short of their root.`);
  if (inferred > 0) notes.push(`${share(inferred)} has inferred callers, which are striped.`);
  if (hasMerged) {
    const part = merged > 0 ? share(merged) : "Some of the base";
    const short = base ? "Totals and their changes" : "Totals marked ≥";
    const marked = totalsMayBeShort ? ` ${short} leave those out.` : "";
    notes.push(`${part} is in thin stacks whose middle frames are [merged].${marked}`);
  }
  byId("notes").replaceChildren(...notes.map((note) => html("li", {}, note)));
}
