// Finds the frames that a search matches.

/** @import { Profile } from "./data.js" */

/**
 * By frame, or null for an empty search. The text is a part of a name, or a regular expression.
 * Case matters only if it has a capital.
 * @param {Profile} profile
 * @param {string} typed
 */
export function matchFrames({ frames, names }, typed) {
  const text = typed.trim();
  if (text === "") return null;
  const ignoresCase = text === text.toLowerCase();
  /** @type {RegExp | undefined} */
  let pattern;
  try {
    pattern = new RegExp(text, ignoresCase ? "i" : "");
  } catch {
    // It is only text, such as "operator(".
  }
  /** @param {string} name */
  const holds = (name) => (ignoresCase ? name.toLowerCase() : name).includes(text);
  return Uint8Array.from(frames, ({ name, wholeName, parts, role }) => {
    if (role === "thread") return 0;
    if (holds(names[name]) || pattern?.test(names[name])) return 1;
    return Number(holds(parts.join("")) || (text.includes("(") && holds(wholeName)));
  });
}
