// The one tooltip of the page. A screen reader says it too.

import { byId, html } from "./dom.js";

/**
 * @param {string[]} lines None hides it.
 * @param {number} x The point to put it beside, in the window.
 * @param {number} y
 */
export function showTooltip(lines, x = 0, y = 0) {
  const tooltip = byId("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
  const { clientWidth, clientHeight } = document.documentElement;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.max(4, Math.min(x + 12, clientWidth - width - 4));
  const top = y + 16 + height < clientHeight ? y + 16 : Math.max(4, y - height - 24);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}
