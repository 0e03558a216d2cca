// What the reader has chosen. It lives in the URL's fragment and nowhere else, so that Back and a
// copied link work. Whatever the fragment holds that makes no sense here counts as not chosen.

/** @import { Profile, Timeline } from "./data.js" */

/** @typedef {ReturnType<typeof readState>} State */
/** @typedef {[number, number]} Cells The first, and the one after the last. */

/**
 * @param {Timeline} timeline
 * @param {string} text Milliseconds from the timeline's start: "200-450".
 * @returns {Cells | null}
 */
function cellsOf({ cellMs, cells }, text) {
  const [, from, to] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  const first = Math.floor(Number(from) / cellMs);
  const end = Math.min(Math.ceil(Number(to) / cellMs), cells);
  return first < end ? [first, end] : null;
}

/**
 * @param {Timeline} timeline
 * @param {Cells} cells
 */
export function cellsText({ cellMs }, [from, to]) {
  return `${from * cellMs}-${to * cellMs}`;
}

/**
 * @param {Profile} profile
 * @param {Record<"host" | "cgroup" | "thread", string[]>} choices
 */
export function readState(profile, choices) {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @param {string} key */
  const field = (key) => fields.get(key) ?? "";
  /** @param {keyof choices} key */
  const choice = (key) => (choices[key].includes(field(key)) ? field(key) : "");
  const event = profile.events.findIndex(({ name }) => name === field("event"));
  const baseRange = cellsOf(profile.timeline, field("base"));
  // Two ranges are seldom of one length.
  const sharesByDefault = baseRange !== null || profile.base?.asShares === true;
  return {
    event: event < 0 ? profile.event : event,
    host: choice("host"),
    cgroup: choice("cgroup"),
    thread: choice("thread"),
    range: cellsOf(profile.timeline, field("range")),
    baseRange,
    asShares: field("compare") === "" ? sharesByDefault : field("compare") === "shares",
    showsBase: field("widths") === "base",
    search: field("search"),
    chosen: profile.names.indexOf(field("function")),
    sort: field("sort"),
    zoom: field("zoom") === "" ? [] : field("zoom").split(".").map(Number),
    foldsRecursion: field("recursion") !== "whole",
    hidesInlined: field("inlined") === "hidden",
    isInverted: field("graph") === "inverted",
  };
}

/**
 * @param {Record<string, string>} changes An empty value removes its field.
 * @param {boolean} isSameStep Back is to undo this together with the change before it.
 */
export function changeState(changes, isSameStep = false) {
  const fields = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries({ ...changes, all: "" })) {
    if (value === "") fields.delete(key);
    else fields.set(key, value);
  }
  // A browser scrolls to the top for an empty fragment.
  const fragment = `#${fields.toString() || "all"}`;
  if (isSameStep) location.replace(fragment);
  else location.hash = fragment;
}
