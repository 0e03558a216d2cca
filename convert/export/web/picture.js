// The script of flamegraph.svg. It adds the controls, and draws the picture again, so that zooming
// in brings out frames that were too narrow for it.

import { loadProfile } from "./data.js";
import { byId, html, inputById, remembering, svg } from "./dom.js";
import { Flame, pathTo } from "./flame.js";
import { matchFrames } from "./search.js";
import { makeFilter, makeSummer, sitesWhere, weightThrough } from "./sums.js";
import { CHAR_WIDTH, fittedLabel, percentText } from "./text.js";

/** @import { Profile } from "./data.js" */
/** @import { Box } from "./flame_tree.js" */

const MARGIN = 10;

class Picture {
  /** @type {number[]} */
  zoom = [];
  height = 0;

  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.now = makeSummer(profile)(makeFilter(profile, false, profile.event));
    this.base = profile.base && makeSummer(profile)(makeFilter(profile, true, profile.event));
    this.matches = remembering(matchFrames);
    this.describe = remembering((/** @type {Box} */ box) => this.flame.describe(box));
    const backdrop = byId("backdrop");
    const heading = Number(backdrop.getAttribute("height"));
    this.top = heading + 64;
    backdrop.setAttribute("height", String(this.top));
    byId("bar").append(
      svg("foreignObject", { x: MARGIN, y: heading + 2, width: "100%", height: 24 }, this.bar()),
      svg("text", { id: "details", x: MARGIN, y: this.top - 24 }),
      svg("text", { id: "where", x: MARGIN, y: this.top - 7 }),
    );
    inputById("fold").checked = true;
    if (profile.base) inputById("shares").checked = profile.base.asShares;

    byId("frames").setAttribute("tabindex", "0");
    /** @param {Box} box */
    const open = (box) => this.draw(pathTo(box));
    /** @type {Flame} */
    this.flame = new Flame(profile, byId("frames"), false, {
      point: (box) => this.point(box),
      choose: open,
      open,
    });
    this.listen();
    document.documentElement.removeAttribute("viewBox");
    document.documentElement.setAttribute("width", "100%");
    this.draw([]);
  }

  bar() {
    /**
     * @param {string} id
     * @param {string} text
     */
    const toggle = (id, text) => html("label", {}, html("input", { id, type: "checkbox" }), text);
    const { frames, base } = this.profile;
    return html(
      "div",
      {},
      html("input", { id: "search", placeholder: "Search (regular expression)" }),
      toggle("fold", "Fold recursion"),
      ...(frames.some((frame) => frame.isInlined) ? [toggle("hide-inlined", "Hide inlined")] : []),
      toggle("invert", "Invert"),
      ...(base ? [toggle("base", "Show the base"), toggle("shares", "Compare shares")] : []),
      html("button", { id: "reset" }, "Reset zoom"),
      html("span", { id: "matched" }),
    );
  }

  listen() {
    const search = inputById("search");
    byId("bar").addEventListener("input", ({ target }) => {
      const reshapes = ["fold", "hide-inlined", "invert"].some((id) => byId(id) === target);
      this.draw(reshapes ? [] : this.zoom);
    });
    byId("reset").addEventListener("click", () => this.draw([]));
    addEventListener("keydown", (event) => {
      const isFind = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
      if (event.key === "Escape") {
        search.value = "";
        this.draw([]);
      } else if (isFind && event.target !== search) {
        event.preventDefault();
        search.focus();
      }
    });
    addEventListener("scroll", () => {
      byId("bar").setAttribute("transform", `translate(0 ${scrollY})`);
    });
    addEventListener("resize", () => this.draw(this.zoom));
  }

  width() {
    return Math.max(document.documentElement.getBoundingClientRect().width, 200) - 2 * MARGIN;
  }

  /** @param {Box | null} box */
  point(box) {
    const [name = "", figures = "", where = ""] = box ? this.describe(box) : [];
    const room = Math.floor(this.width() / CHAR_WIDTH) - figures.length - 3;
    const parts = box ? this.profile.frames[box.frame].parts : [];
    byId("details").textContent =
      box && `${name.length <= room ? name : fittedLabel(parts, room)} (${figures})`;
    byId("where").textContent = where;
  }

  /** @param {number[]} zoom */
  draw(zoom) {
    const { profile, now, base } = this;
    /** @param {string} id */
    const isOn = (id) => inputById(id)?.checked === true;
    const isMatch = this.matches(profile, inputById("search").value);
    const below = this.height - scrollY;
    this.zoom = zoom;
    const height = this.flame.draw({
      event: profile.events[profile.event],
      now,
      base,
      asShares: isOn("shares"),
      showsBase: isOn("base"),
      hidesInlined: isOn("hide-inlined"),
      foldsRecursion: isOn("fold"),
      isInverted: isOn("invert"),
      zoom,
      isMatch,
      chosen: -1,
      width: this.width(),
    });
    this.height = this.top + height + MARGIN;
    byId("frames").setAttribute("transform", `translate(${MARGIN} ${this.top})`);
    document.documentElement.setAttribute("height", String(this.height));
    // The root stays where it was on the screen.
    scrollTo(0, below > 0 ? this.height - below : this.height);

    byId("reset").hidden = zoom.length === 0;
    const shown = (isOn("base") && base) || now;
    const matching = isMatch && sitesWhere(profile, (frame) => isMatch[frame] === 1);
    byId("matched").textContent =
      matching &&
      `Matched: ${percentText(weightThrough(profile, shown, matching), shown.all.weight, 2)}`;
    if (!base) return;
    const what = `Comparing ${isOn("shares") ? "shares" : "amounts"} with the base.`;
    byId("comparing").textContent = what + (isOn("base") ? " Widths are the base's." : "");
  }
}

loadProfile(byId("data").textContent).then((profile) => new Picture(profile));
