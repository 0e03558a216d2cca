// The rows that `top` would print: of functions, and of one function's callers, callees and lines.

/** @import { Profile } from "./data.js" */
/** @import { Weights } from "./noise.js" */
/** @import { Sums } from "./sums.js" */

/** @typedef {{self: Weights, total: Weights}} Figures */
/** @typedef {{key: number, now: Figures, base: Figures}} Row */

class RowSums {
  /** @param {number} keys */
  constructor(keys) {
    this.self = new Float64Array(keys);
    this.selfSquares = new Float64Array(keys);
    this.total = new Float64Array(keys);
    this.totalSquares = new Float64Array(keys);
  }

  /** @param {number} key */
  figures(key) {
    return {
      self: { weight: this.self[key], squares: this.selfSquares[key] },
      total: { weight: this.total[key], squares: this.totalSquares[key] },
    };
  }
}

/**
 * @param {RowSums} now
 * @param {RowSums} base
 */
export function joinRows(now, base) {
  /** @type {Row[]} */
  const rows = [];
  for (let key = 0; key < now.total.length; key++) {
    if (now.total[key] > 0 || base.total[key] > 0) {
      rows.push({ key, now: now.figures(key), base: base.figures(key) });
    }
  }
  return rows;
}

/**
 * By name.
 * @param {Profile} profile
 * @param {Sums | null} sums
 * @param {boolean} takesWholeTotals
 */
export function sumFunctions({ nodes, names }, sums, takesWholeTotals) {
  const rows = new RowSums(names.length);
  if (!sums) return rows;
  const { name, owner, isOutermost } = nodes;
  const { self, squares, total, totalSquares } = sums;
  for (let n = 1; n < nodes.count; n++) {
    if (total[n] === 0) continue;
    if (isOutermost[n]) {
      rows.total[name[n]] += total[n];
      rows.totalSquares[name[n]] += totalSquares[n];
    }
    if (self[n] === 0) continue;
    const key = owner[n] === 0 ? 0 : name[owner[n]];
    rows.self[key] += self[n];
    rows.selfSquares[key] += squares[n];
  }
  rows.total[0] = rows.self[0];
  rows.totalSquares[0] = rows.selfSquares[0];
  if (!takesWholeTotals) return rows;
  for (const [key, weight] of sums.wholeTotals ?? []) {
    rows.totalSquares[key] += ((weight - rows.total[key]) * sums.all.squares) / sums.all.weight;
    rows.total[key] = weight;
  }
  return rows;
}

/**
 * Sums some nodes by a key. A stack counts once for each key, however often it recurses.
 * @param {Profile} profile
 * @param {Sums | null} sums
 * @param {number} keys
 * @param {[number, number][]} keyed Nodes, in order, and their keys.
 */
function sumKeyed({ nodes }, sums, keys, keyed) {
  const rows = new RowSums(keys);
  if (!sums) return rows;
  const until = new Int32Array(keys);
  for (const [n, key] of keyed) {
    if (sums.total[n] === 0) continue;
    if (n >= until[key]) {
      until[key] = nodes.end[n];
      rows.total[key] += sums.total[n];
      rows.totalSquares[key] += sums.totalSquares[n];
    }
    // What a thread was doing is a node below the function that did it.
    for (let below = n; below < nodes.end[n]; below = below === n ? n + 1 : nodes.end[below]) {
      if (nodes.owner[below] !== n) continue;
      rows.self[key] += sums.self[below];
      rows.selfSquares[key] += sums.squares[below];
    }
  }
  return rows;
}

/** Where one function is in the tree, whatever the selection. */
export class ChosenFunction {
  /**
   * @param {Profile} profile
   * @param {number} name
   */
  constructor(profile, name) {
    const { nodes, frames, sites, places } = profile;
    this.profile = profile;
    this.name = name;
    /** Nodes, each with the name of its caller. @type {[number, number][]} */
    this.callers = [];
    /** The nodes that it calls, each with its own name. @type {[number, number][]} */
    this.callees = [];
    /** Nodes, each with its place in `lineNames`. @type {[number, number][]} */
    this.lines = [];
    /** By node: whether its stack has the function. */
    this.isWithin = new Uint8Array(nodes.count);
    /** @type {Map<string, number>} */
    const lineKeys = new Map();
    const lineOfSite = new Int32Array(sites.line.length).fill(-1);

    for (let n = 1; n < nodes.count; n++) {
      const above = nodes.parent[n];
      const isOwn = nodes.name[n] === name;
      if (isOwn || this.isWithin[above]) this.isWithin[n] = 1;
      // As in `top`, a function that calls itself is no caller of its own.
      const isWithinOwn = nodes.name[above] === name;
      if (isWithinOwn && !isOwn && this.#isCall(n)) {
        this.callees.push([n, frames[nodes.frame[n]].name]);
      }
      if (!isOwn) continue;
      if (!isWithinOwn && this.#isCall(above))
        this.callers.push([n, frames[nodes.frame[above]].name]);
      const site = nodes.site[n];
      if (sites.file[site] === 0) continue;
      if (lineOfSite[site] < 0) {
        const line = `${places[sites.file[site]]}:${sites.line[site]}`;
        if (!lineKeys.has(line)) lineKeys.set(line, lineKeys.size);
        lineOfSite[site] = lineKeys.get(line) ?? 0;
      }
      this.lines.push([n, lineOfSite[site]]);
    }
    this.lineNames = Array.from(lineKeys.keys());
  }

  /** @param {number} n */
  #isCall(n) {
    const { nodes, frames } = this.profile;
    return nodes.name[n] >= 0 || frames[nodes.frame[n]].role === "merged";
  }

  /**
   * @param {"callers" | "callees" | "lines"} kind
   * @param {Sums} now
   * @param {Sums | null} base
   */
  rows(kind, now, base) {
    const keys = (kind === "lines" ? this.lineNames : this.profile.names).length;
    return joinRows(
      sumKeyed(this.profile, now, keys, this[kind]),
      sumKeyed(this.profile, base, keys, this[kind]),
    );
  }
}
