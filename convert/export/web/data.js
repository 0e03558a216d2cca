// Reads the data that tree_data.cc writes into a page or a flame graph.

/**
 * A function, or one of the frames that stand for something else.
 * @typedef {object} Frame
 * @property {number} name Its place in `names`. Overloads share one, as they share a row of `top`.
 * @property {string} wholeName With its parameters.
 * @property {string[]} parts The short name, split after each scope.
 * @property {"function"|"running"|"wait"|"thread"|"cut"|"merged"} role
 * @property {boolean} isInlined
 * @property {number} group The frame that stands for it in a flame graph.
 * @property {string} style A class of flame.css.
 */

/** @typedef {{name: string, isTime: boolean, hasSamples: boolean, notes: string[]}} EventKind */

/**
 * @typedef {object} Series
 * @property {number} event
 * @property {string} host
 * @property {string} cgroup
 * @property {string} cgroupLabel Its unit or container.
 * @property {boolean} isBase
 */

/**
 * @typedef {object} Timeline
 * @property {boolean} isDated If not, times count from each profile's first sample.
 * @property {number} startMs
 * @property {number} cellMs
 * @property {number} cells
 * @property {[number, number][]} recorded The runs of cells that some profile covers.
 */

/**
 * @typedef {object} Header
 * @property {string[]} names The first is that of a sample without a stack.
 * @property {[number, string, string[], Frame["role"], boolean, number, string][]} frames
 * @property {string[]} places Source files and binaries. The first is empty.
 * @property {EventKind[]} events
 * @property {number} event The one to show first.
 * @property {Series[]} series
 * @property {Timeline} timeline
 * @property {{asShares: boolean} | null} base
 * @property {number} profiles
 * @property {string[]} notes
 * @property {Record<string, [number, number][]>} wholeTotals If stacks were merged: by event and
 *   side, each name's true total.
 * @property {{sites: number, nodes: number, tallies: number}} counts
 */

/** @typedef {Awaited<ReturnType<typeof loadProfile>>} Profile */

class Numbers {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /** Reads an unsigned LEB128. */
  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /**
   * @template {Int32Array | Float64Array} T
   * @param {T} column
   */
  fill(column) {
    for (let i = 0; i < column.length; i++) column[i] = this.next();
    return column;
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * The tree of all stacks, in preorder: the nodes below `n` are those before `end[n]`. Node 0 is the
 * root, and its children are the threads' names.
 * @param {Numbers} numbers
 * @param {number} count
 * @param {Int32Array} frameOfSite
 * @param {Frame[]} frames
 * @param {number} nameCount
 */
function readNodes(numbers, count, frameOfSite, frames, nameCount) {
  const parent = new Int32Array(count);
  for (let n = 1; n < count; n++) {
    let above = n - 1;
    for (let returns = numbers.next(); returns > 0; returns--) above = parent[above];
    parent[n] = above;
  }
  const site = numbers.fill(new Int32Array(count));
  const end = new Int32Array(count);
  for (let n = count - 1; n >= 0; n--) {
    if (end[n] === 0) end[n] = n + 1;
    if (end[parent[n]] === 0) end[parent[n]] = end[n];
  }

  const frame = new Int32Array(count);
  const name = new Int32Array(count).fill(-1); // Of a function.
  const owner = new Int32Array(count); // The innermost function at or above it, or the root.
  const isOutermost = new Uint8Array(count); // No caller is the same function.
  const isWait = new Uint8Array(count);
  const until = new Int32Array(nameCount);
  for (let n = 0; n < count; n++) {
    frame[n] = frameOfSite[site[n]];
    const own = frames[frame[n]];
    owner[n] = own.role === "function" ? n : owner[parent[n]];
    if (own.role === "wait") isWait[n] = 1;
    if (own.role !== "function") continue;
    name[n] = own.name;
    if (n < until[own.name]) continue;
    isOutermost[n] = 1;
    until[own.name] = end[n];
  }
  return { count, parent, end, site, frame, name, owner, isOutermost, isWait };
}

/**
 * What each stack weighs in each series and cell. Those before `starts[0]` have no time.
 * @param {Numbers} numbers
 * @param {number} count
 * @param {number} cells
 */
function readTallies(numbers, count, cells) {
  const starts = numbers.fill(new Int32Array(cells + 1));
  const series = numbers.fill(new Int32Array(count));
  const node = numbers.fill(new Int32Array(count));
  for (let cell = -1; cell < cells; cell++) {
    for (let i = (starts[cell] ?? 0) + 1; i < starts[cell + 1]; i++) {
      if (series[i] === series[i - 1]) node[i] += node[i - 1];
    }
  }
  const samples = numbers.fill(new Int32Array(count));
  const weight = numbers.fill(new Float64Array(count));
  return { count, starts, series, node, samples, weight };
}

/** @param {string} base64 */
export async function loadProfile(base64) {
  const numbers = new Numbers(await inflate(base64));
  const length = numbers.next();
  const json = new TextDecoder().decode(numbers.bytes.subarray(numbers.at, numbers.at + length));
  numbers.at += length;
  /** @type {Header} */
  const header = JSON.parse(json);
  const { names, counts } = header;
  /** @type {Frame[]} */
  const frames = header.frames.map(([name, signature, parts, role, isInlined, group, style]) => ({
    name,
    wholeName: signature || names[name],
    parts: parts.length > 0 ? parts : [names[name]],
    role,
    isInlined,
    group,
    style,
  }));
  const partsOfName = names.map((name) => [name]);
  for (const frame of frames) partsOfName[frame.name] = frame.parts;

  const column = () => numbers.fill(new Int32Array(counts.sites));
  const sites = {
    frame: column(),
    file: column(),
    line: column(),
    binary: column(),
    isInferred: column(),
  };
  const nodes = readNodes(numbers, counts.nodes, sites.frame, frames, names.length);
  const tallies = readTallies(numbers, counts.tallies, header.timeline.cells);
  return { ...header, frames, partsOfName, sites, nodes, tallies };
}
