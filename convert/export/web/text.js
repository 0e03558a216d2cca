// How figures, times and names are written.

/** @import { EventKind, Timeline } from "./data.js" */

export const CHAR_WIDTH = 7.25;

/**
 * As FormatAmount does.
 * @param {number} weight
 * @param {Pick<EventKind, "isTime">} event
 */
export function amountText(weight, { isTime }) {
  if (weight < (isTime ? 1e3 : 1e5)) return Math.round(weight) + (isTime ? " ns" : "");
  let value = weight / 1000;
  let step = 0;
  for (; value >= 999.5 && step < 2; step++) value /= 1000;
  const digits = value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
  return `${digits} ${(isTime ? ["µs", "ms", "s"] : ["k", "M", "G"])[step]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percentText(part, whole, decimals = 1) {
  return `${((100 * part) / (whole || 1)).toFixed(decimals)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function durationText(ms) {
  /** @type {[number, string][]} */
  const units = [
    [172_800_000, "days"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [least, unit] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Number((ms / (unit === "days" ? least / 2 : least)).toFixed(2))} ${unit}`;
}

/** @param {number} ms */
export function dayOf(ms) {
  return Math.floor(ms / 86_400_000);
}

/**
 * A moment, as finely as a step of `stepMs` needs.
 * @param {Timeline} timeline
 * @param {number} ms
 * @param {number} stepMs
 */
export function momentText(timeline, ms, stepMs, withDate = false) {
  const decimals = [1000, 100, 10, 1].findIndex((size) => stepMs % size === 0);
  if (!timeline.isDated) return `${(ms / 1000).toFixed(decimals)} s`;
  const end = stepMs % 60_000 === 0 ? 16 : decimals === 0 ? 19 : 20 + decimals;
  const text = new Date(ms).toISOString().replace("T", " ");
  return text.slice(withDate ? 0 : 11, end);
}

/**
 * @param {Timeline} timeline
 * @param {number} from The first cell.
 * @param {number} to The cell after the last.
 */
export function periodText(timeline, from, to) {
  const { startMs, cellMs, isDated } = timeline;
  const [fromMs, toMs] = [startMs + from * cellMs, startMs + to * cellMs];
  const isOneDay = dayOf(fromMs) === dayOf(toMs);
  const last = momentText(timeline, toMs, cellMs, !isOneDay);
  return `${momentText(timeline, fromMs, cellMs, true)} – ${last}${isDated ? " UTC" : ""}`;
}

/**
 * The function's own name with as many of its scopes as fit, or else the start of that name.
 * @param {string[]} parts
 * @param {number} room In characters.
 */
export function fittedLabel(parts, room) {
  if (room < 3) return "";
  let label = Array.from(parts[parts.length - 1]);
  if (label.length > room) return `${label.slice(0, room - 1).join("")}…`;
  for (let first = parts.length - 1; first > 0; first--) {
    const longer = Array.from(parts[first - 1]).concat(label);
    if (longer.length + (first > 1 ? 1 : 0) > room) {
      return (label.length < room ? "…" : "") + label.join("");
    }
    label = longer;
  }
  return label.join("");
}
