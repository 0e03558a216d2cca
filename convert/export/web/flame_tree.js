// The boxes of a flame graph. They come of the tree of all stacks, once the places within each
// function are merged, and inlined frames or recursion are left out. flame_layout.cc follows the
// same rules for the picture that needs no script.

import { remembering } from "./dom.js";
import { addUpwards } from "./sums.js";

/** @import { Profile } from "./data.js" */
/** @import { Sums } from "./sums.js" */

/** @typedef {{weight: number, samples: number, squares: number, inferred: number}} BoxFigures */

/**
 * @typedef {object} Box
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} frame
 * @property {BoxFigures[]} sides The second is the base's.
 * @property {boolean} isFolded
 * @property {number[]} members What its source needs to find its children.
 */

/**
 * The source of an upright or of an inverted graph.
 * @typedef {object} Boxes
 * @property {Box} root
 * @property {(box: Box) => Box[]} children In no order.
 * @property {(box: Box) => number[]} spots
 * @property {(isMatch: Uint8Array, side: number) => (box: Box) => boolean} matcher Tells whether a
 *   box, or one that it leads to, is a match.
 */

/**
 * A spot is a node of this tree, and stands for some nodes of the profile's. A caller has a lower
 * number than what it calls.
 *
 * To fold recursion, a frame is left out if its function is already in the stack, unless it is the
 * innermost or calls a function that is not. So each function keeps its own weight and its total.
 */
export class FlameTree {
  /**
   * @param {Profile} profile
   * @param {boolean} hidesInlined
   * @param {boolean} foldsRecursion
   */
  constructor({ nodes, frames, sites }, hidesInlined, foldsRecursion) {
    const { count } = nodes;
    /** @type {number} */
    this.count = 1;
    this.parent = new Int32Array(count);
    this.frame = new Int32Array(count);
    this.firstChild = new Int32Array(count);
    this.nextSibling = new Int32Array(count);
    this.isFolded = new Uint8Array(count);
    /** A hash table of the spots. @type {Int32Array} */
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(2 * count)));
    const spotOf = new Int32Array(count);
    // By node: the innermost spot of its stack that is inferred, or 0.
    const lastInferred = new Int32Array(count);
    this.spotOf = spotOf;
    this.lastInferred = lastInferred;
    this.hasInferred = sites.isInferred.includes(1);

    const groups = Int32Array.from(frames, (frame) =>
      hidesInlined && frame.isInlined ? -1 : frame.group,
    );
    const anchor = new Int32Array(count); // The innermost node at or above it that is no repeat.
    const until = new Int32Array(frames.length);
    for (let n = 1; n < count; n++) {
      const above = nodes.parent[n];
      const group = groups[nodes.frame[n]];
      if (group < 0) {
        spotOf[n] = spotOf[above];
        lastInferred[n] = lastInferred[above];
        anchor[n] = anchor[above];
        continue;
      }
      const isRepeat = foldsRecursion && n < until[group];
      if (!isRepeat) until[group] = nodes.end[n];
      anchor[n] = isRepeat ? anchor[above] : n;
      const from = isRepeat ? anchor[above] : above;
      const caller = spotOf[from];
      const spot = isRepeat && this.frame[caller] === group ? caller : this.#child(caller, group);
      if (spot === caller || caller !== spotOf[above]) this.isFolded[spot] = 1;
      spotOf[n] = spot;
      lastInferred[n] = sites.isInferred[nodes.site[n]] ? spot : lastInferred[from];
    }
    /** By side. @type {((sums: Sums) => Record<keyof BoxFigures, Float64Array>)[]} */
    this.summers = [makeSpotSummer(this), makeSpotSummer(this)];
  }

  /**
   * @param {number} parent
   * @param {number} frame
   */
  #child(parent, frame) {
    const mask = this.slots.length - 1;
    const hash = Math.imul(parent, 0x9e3779b1) ^ Math.imul(frame, 0x85ebca6b);
    let slot = (hash ^ (hash >>> 15)) & mask;
    for (; this.slots[slot] !== 0; slot = (slot + 1) & mask) {
      const spot = this.slots[slot];
      if (this.parent[spot] === parent && this.frame[spot] === frame) return spot;
    }
    const spot = this.count++;
    this.slots[slot] = spot;
    this.parent[spot] = parent;
    this.frame[spot] = frame;
    this.nextSibling[spot] = this.firstChild[parent];
    this.firstChild[parent] = spot;
    return spot;
  }
}

/**
 * Gives a function that sums, by spot, the stacks that pass through it. As with makeSummer, each
 * result overwrites the one before.
 * @param {FlameTree} tree
 */
function makeSpotSummer({ count, parent, spotOf, lastInferred, hasInferred }) {
  const [weight, samples, squares, inferred] = [0, 1, 2, 3].map(() => new Float64Array(count));
  /**
   * @param {Float64Array} byNode
   * @param {Int32Array} spots
   * @param {Float64Array} bySpot
   */
  const sum = (byNode, spots, bySpot) => {
    bySpot.fill(0);
    for (let n = 1; n < spots.length; n++) bySpot[spots[n]] += byNode[n];
    addUpwards(bySpot, parent, count);
  };
  return remembering((/** @type {Sums} */ sums) => {
    sum(sums.self, spotOf, weight);
    sum(sums.samples, spotOf, samples);
    sum(sums.squares, spotOf, squares);
    if (hasInferred) sum(sums.self, lastInferred, inferred);
    return { weight, samples, squares, inferred };
  });
}

/**
 * @param {Profile} profile
 * @param {FlameTree} tree
 * @param {Sums[]} sides
 * @returns {Boxes}
 */
export function uprightBoxes({ frames }, tree, sides) {
  const sums = sides.map((side, i) => tree.summers[i](side));
  /**
   * @param {Box | null} parent
   * @param {number} spot
   * @returns {Box}
   */
  const boxAt = (parent, spot) => ({
    parent,
    depth: parent ? parent.depth + 1 : 0,
    frame: tree.frame[spot],
    sides: sums.map((side) => ({
      weight: side.weight[spot],
      samples: side.samples[spot],
      squares: side.squares[spot],
      inferred: frames[tree.frame[spot]].role === "function" ? side.inferred[spot] : 0,
    })),
    isFolded: tree.isFolded[spot] === 1,
    members: [spot],
  });
  const [now, base = now] = sums;
  return {
    root: boxAt(null, 0),
    children(box) {
      const boxes = [];
      for (let spot = tree.firstChild[box.members[0]]; spot !== 0; spot = tree.nextSibling[spot]) {
        if (now.weight[spot] > 0 || base.weight[spot] > 0) boxes.push(boxAt(box, spot));
      }
      return boxes;
    },
    spots: (box) => box.members,
    matcher(isMatch, side) {
      const leads = new Uint8Array(tree.count);
      for (let spot = tree.count - 1; spot > 0; spot--) {
        if (sums[side].weight[spot] > 0 && (leads[spot] || isMatch[tree.frame[spot]])) {
          leads[spot] = leads[tree.parent[spot]] = 1;
        }
      }
      return (box) => leads[box.members[0]] === 1;
    },
  };
}

/**
 * A box's members are pairs: the node at which a stack ends, and the box's spot in that stack.
 * @param {Profile} profile
 * @param {FlameTree} tree
 * @param {Sums[]} sides
 * @returns {Boxes}
 */
export function invertedBoxes({ frames, nodes }, tree, sides) {
  const [now, base = now] = sides;
  /** @type {number[]} */
  const members = [];
  for (let n = 1; n < nodes.count; n++) {
    if (now.self[n] > 0 || base.self[n] > 0) members.push(n, 0);
  }
  const all = sides.map((side) => ({ ...side.all, inferred: 0 }));
  return {
    root: { parent: null, depth: 0, frame: 0, sides: all, isFolded: false, members },
    children(parent) {
      /** @type {Map<number, Box>} */
      const boxes = new Map();
      for (let i = 0; i < parent.members.length; i += 2) {
        const n = parent.members[i];
        const spot = parent.depth === 0 ? tree.spotOf[n] : tree.parent[parent.members[i + 1]];
        if (spot === 0) continue;
        const frame = tree.frame[spot];
        let box = boxes.get(frame);
        if (!box) {
          const none = sides.map(() => ({ weight: 0, samples: 0, squares: 0, inferred: 0 }));
          const depth = parent.depth + 1;
          box = { parent, depth, frame, sides: none, isFolded: false, members: [] };
          boxes.set(frame, box);
        }
        box.members.push(n, spot);
        if (tree.isFolded[spot]) box.isFolded = true;
        const isInferred = spot <= tree.lastInferred[n] && frames[frame].role === "function";
        for (let side = 0; side < sides.length; side++) {
          const figures = box.sides[side];
          figures.weight += sides[side].self[n];
          figures.samples += sides[side].samples[n];
          figures.squares += sides[side].squares[n];
          if (isInferred) figures.inferred += sides[side].self[n];
        }
      }
      return Array.from(boxes.values());
    },
    spots: (box) => box.members.filter((_, i) => i % 2 === 1),
    matcher(isMatch, side) {
      const leads = new Uint8Array(tree.count);
      for (let spot = 1; spot < tree.count; spot++) {
        leads[spot] = isMatch[tree.frame[spot]] | leads[tree.parent[spot]];
      }
      return ({ members: pairs }) =>
        pairs.some((spot, i) => i % 2 === 1 && leads[spot] && sides[side].self[pairs[i - 1]] > 0);
    },
  };
}
