// Makes elements. Names reach the document only as text nodes and attribute values.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @param {string} space
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function makeElement(space, tag, attributes, children) {
  const element = document.createElementNS(space, tag);
  for (const key in attributes) element.setAttribute(key, String(attributes[key]));
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return makeElement("http://www.w3.org/2000/svg", tag, attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  const element = makeElement("http://www.w3.org/1999/xhtml", tag, attributes, children);
  return /** @type {HTMLElement} */ (element);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** Thousands of rectangles draw far quicker as one path for each class than as elements. */
export class Shapes {
  /** @type {Map<string, string>} */
  #paths = new Map();

  /**
   * @param {string} style
   * @param {string} outline
   */
  add(style, outline) {
    this.#paths.set(style, (this.#paths.get(style) ?? "") + outline);
  }

  elements() {
    return Array.from(this.#paths, ([style, d]) => svg("path", { class: style, d }));
  }
}

/**
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
export function rectangle(x, y, width, height) {
  const [left, top, wide, high] = [x, y, width, height].map((at) => Math.round(at * 10) / 10);
  return `M${left} ${top}h${wide}v${high}h${-wide}z`;
}

/**
 * Gives what `make` gave last time, unless one of the inputs has changed.
 * @template {unknown[]} Inputs
 * @template Output
 * @param {(...inputs: Inputs) => Output} make
 * @returns {(...inputs: Inputs) => Output}
 */
export function remembering(make) {
  /** @type {{inputs: Inputs, output: Output} | undefined} */
  let last;
  return (...inputs) => {
    if (!last || last.inputs.some((input, i) => input !== inputs[i])) {
      last = { inputs, output: make(...inputs) };
    }
    return last.output;
  };
}
