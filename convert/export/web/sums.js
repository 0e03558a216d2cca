// Adds up the tallies that a selection keeps: by stack, or by time.

/** @import { Profile } from "./data.js" */

/** @typedef {ReturnType<typeof makeFilter>} Filter */
/** @typedef {ReturnType<ReturnType<typeof makeSummer>>} Sums */

/**
 * The nodes of the threads' names.
 * @param {Profile} profile
 */
export function threadNodes({ nodes }) {
  const threads = [];
  for (let n = 1; n < nodes.count; n = nodes.end[n]) threads.push(n);
  return threads;
}

/**
 * An empty host, cgroup or thread stands for all.
 * @param {Profile} profile
 * @param {boolean} isBase
 * @param {number} event
 */
export function makeFilter(profile, isBase, event, host = "", cgroup = "", thread = "") {
  const { nodes, names, frames } = profile;
  const keeps = Uint8Array.from(profile.series, (series) =>
    Number(
      series.isBase === isBase &&
        series.event === event &&
        (host === "" || series.host === host) &&
        (cgroup === "" || series.cgroup === cgroup),
    ),
  );
  const first =
    thread === ""
      ? 0
      : threadNodes(profile).find((n) => names[frames[nodes.frame[n]].name] === thread);
  return {
    keeps,
    first: first ?? 0,
    end: first === undefined ? 0 : nodes.end[first],
    wholeTotals: host || cgroup || thread ? undefined : profile.wholeTotals[`${event},${isBase}`],
  };
}

/**
 * Adds each value to that of its parent, which has a lower number.
 * @param {Float64Array} values
 * @param {Int32Array} parent
 * @param {number} count
 */
export function addUpwards(values, parent, count) {
  for (let n = count - 1; n > 0; n--) values[parent[n]] += values[n];
}

/**
 * Gives the number of samples.
 * @param {Profile["tallies"]} tallies
 * @param {number} from
 * @param {number} to
 * @param {Filter} filter
 * @param {Uint8Array} isWait
 * @param {Float64Array[]} columns
 */
function addTallies(tallies, from, to, { keeps, first, end }, isWait, [self, samples, squares]) {
  const { node, series, weight: weights, samples: counts } = tallies;
  let all = 0;
  for (let i = from; i < to; i++) {
    const n = node[i];
    if (!keeps[series[i]] || n < first || n >= end) continue;
    const weight = weights[i];
    const each = counts[i] > 1 ? weight / counts[i] : weight;
    self[n] += weight;
    samples[n] += counts[i];
    all += counts[i];
    // A wait is measured and not sampled, so it is no less sure than a sample in each millisecond.
    squares[n] += weight * (isWait[n] && each > 1e6 ? 1e6 : each);
  }
  return all;
}

/**
 * Gives a function that sums a selection by node. `self`, `samples` and `squares` are of the stacks
 * that end there. Each result overwrites the one before, since fresh memory is slow to touch.
 * @param {Profile} profile
 */
export function makeSummer({ nodes, tallies }) {
  const columns = Array.from({ length: 5 }, () => new Float64Array(nodes.count));
  /**
   * @param {Filter} filter
   * @param {number} from The first cell, or -1 for everything.
   * @param {number} to The cell after the last.
   */
  return (filter, from = -1, to = -1) => sumStacks(nodes, tallies, columns, filter, from, to);
}

/**
 * @param {Profile["nodes"]} nodes
 * @param {Profile["tallies"]} tallies
 * @param {Float64Array[]} columns
 * @param {Filter} filter
 * @param {number} from
 * @param {number} to
 */
function sumStacks({ parent, isWait, count }, tallies, columns, filter, from, to) {
  const [self, samples, squares, total, totalSquares] = columns;
  for (const column of [self, samples, squares]) column.fill(0);
  const last = from < 0 ? tallies.count : tallies.starts[to];
  const allSamples = addTallies(
    tallies,
    from < 0 ? 0 : tallies.starts[from],
    last,
    filter,
    isWait,
    columns,
  );
  total.set(self);
  totalSquares.set(squares);
  addUpwards(total, parent, count);
  addUpwards(totalSquares, parent, count);
  const all = { weight: total[0], samples: allSamples, squares: totalSquares[0] };
  const wholeTotals = from < 0 ? filter.wholeTotals : undefined;
  return { self, samples, squares, total, totalSquares, all, wholeTotals };
}

/**
 * The weight in each cell.
 * @param {Profile} profile
 * @param {Filter} filter
 * @param {Uint8Array} [isCounted] By node.
 */
export function sumCells({ tallies, timeline }, { keeps, first, end }, isCounted) {
  const { starts, node, series, weight } = tallies;
  const cells = new Float64Array(timeline.cells);
  for (let cell = 0; cell < cells.length; cell++) {
    let sum = 0;
    for (let i = starts[cell]; i < starts[cell + 1]; i++) {
      const n = node[i];
      if (keeps[series[i]] && n >= first && n < end && (!isCounted || isCounted[n])) {
        sum += weight[i];
      }
    }
    cells[cell] = sum;
  }
  return cells;
}

/**
 * The weight of the stacks that have such a node, each counted once.
 * @param {Profile} profile
 * @param {Sums} sums
 * @param {Uint8Array} isWanted By site.
 */
export function weightThrough({ nodes }, { total }, isWanted) {
  let weight = 0;
  for (let n = 1; n < nodes.count; ) {
    const isFound = total[n] === 0 || isWanted[nodes.site[n]];
    if (isFound) weight += total[n];
    n = isFound ? nodes.end[n] : n + 1;
  }
  return weight;
}

/**
 * By site: whether its frame is such.
 * @param {Profile} profile
 * @param {(frame: number) => boolean} isSuch
 */
export function sitesWhere({ sites }, isSuch) {
  return new Uint8Array(sites.frame.map((frame) => Number(isSuch(frame))));
}
