// Works out the figures of what the reader has selected, and only those that have changed.

import { remembering } from "./dom.js";
import { joinRows, sumFunctions } from "./functions.js";
import { matchFrames } from "./search.js";
import { makeFilter, makeSummer, sitesWhere, sumCells, weightThrough } from "./sums.js";
import { compareRows } from "./table.js";

/** @import { Frame, Profile } from "./data.js" */
/** @import { Row } from "./functions.js" */
/** @import { State } from "./state.js" */
/** @import { Sums } from "./sums.js" */

/** @typedef {ReturnType<ReturnType<typeof makeSelector>>} Selected */

/**
 * @param {Profile} profile
 * @param {Row[]} rows
 * @param {Uint8Array | null} isMatch
 */
function matchingRows({ frames }, rows, isMatch) {
  if (!isMatch) return rows;
  const names = new Set(frames.filter((_, frame) => isMatch[frame]).map(({ name }) => name));
  return rows.filter((row) => names.has(row.key));
}

/**
 * The weight of the stacks that have such a site.
 * @param {Profile} profile
 * @param {Uint8Array} isSuch
 */
function weigher(profile, isSuch) {
  const exists = isSuch.includes(1);
  return remembering((/** @type {Sums | null} */ sums) =>
    exists && sums ? weightThrough(profile, sums, isSuch) : 0,
  );
}

/** @param {Profile} profile */
export function makeSelector(profile) {
  const [ownFilter, baseFilter] = [remembering(makeFilter), remembering(makeFilter)];
  const [ownSums, baseSums] = [0, 1].map(() => remembering(makeSummer(profile)));
  const cellsOf = remembering(sumCells);
  const [ownRows, baseRows] = [remembering(sumFunctions), remembering(sumFunctions)];
  const rowsOf = remembering(joinRows);
  const comparisonOf = remembering(compareRows);
  const matchesOf = remembering(matchFrames);
  const foundOf = remembering(matchingRows);
  /** @param {Frame["role"]} role */
  const sitesOf = (role) => sitesWhere(profile, (frame) => profile.frames[frame].role === role);
  const cutOf = weigher(profile, sitesOf("cut"));
  const mergedOf = weigher(profile, sitesOf("merged"));
  const baseMergedOf = weigher(profile, sitesOf("merged"));
  const inferredOf = weigher(profile, new Uint8Array(profile.sites.isInferred));
  const matchedOf = remembering((/** @type {Sums} */ sums, /** @type {Uint8Array} */ isMatch) =>
    weightThrough(
      profile,
      sums,
      sitesWhere(profile, (frame) => isMatch[frame] === 1),
    ),
  );

  /** @param {State} state */
  return ({ event, host, cgroup, thread, range, baseRange, asShares, search }) => {
    const filter = ownFilter(profile, false, event, host, cgroup, thread);
    const now = ownSums(filter, range?.[0], range?.[1]);
    const base = baseRange
      ? baseSums(filter, ...baseRange)
      : profile.base && baseSums(baseFilter(profile, true, event, host, cgroup, thread), -1, -1);
    // A whole total beside one that leaves out merged frames would look like a change.
    const areWhole = [now, base ?? now].every((side) => side.wholeTotals !== undefined);
    const rows = rowsOf(ownRows(profile, now, areWhole), baseRows(profile, base, areWhole));
    const isMatch = matchesOf(profile, search);
    const merged = mergedOf(now);
    const baseMerged = baseMergedOf(base);
    const hasMerged = merged > 0 || baseMerged > 0;
    return {
      event: profile.events[event],
      filter,
      cells: cellsOf(profile, filter),
      now,
      base,
      rows,
      comparison: comparisonOf(rows, now, base, asShares),
      isMatch,
      found: foundOf(profile, rows, isMatch),
      matched: isMatch ? matchedOf(now, isMatch) : 0,
      cut: cutOf(now),
      inferred: inferredOf(now),
      merged,
      hasMerged,
      totalsMayBeShort: hasMerged && !areWhole,
    };
  };
}
