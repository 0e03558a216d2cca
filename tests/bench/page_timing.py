"""usage: page_timing.py PAGE RUNS. Prints, as JSON, the milliseconds that a reader waits."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "support"))
from browser import Browser

# A timer that is set in an animation frame runs once that frame has been laid out and painted.
STOPWATCH = """
let started = 0;
addEventListener("pointerup", (event) => { started = event.timeStamp; }, true);
new MutationObserver(() => {
  window.waited = new Promise((done) =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - started))));
}).observe(document, {subtree: true, attributeFilter: ["data-drawn"]});
"""


def main():
    timed = {"draw": [], "select": [], "compare": []}
    with Browser() as page:
        page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": STOPWATCH})
        for _ in range(int(sys.argv[2])):
            page.open(sys.argv[1])
            timed["draw"].append(page.run("return window.waited"))
            timed["total"] = int(page.find("#range-text").get_attribute("data-weight"))
            timed["says"] = " ".join(note for note in page.text("#notes").splitlines()
                                     if "merged" in note or "coarser" in note)
            page.drag(page.in_heatmap(0.4), page.in_heatmap(0.95))
            timed["select"].append(page.run("return window.waited"))
            page.click("#functions tbody tr")
            page.drag(page.in_heatmap(0.02), page.in_heatmap(0.38), shift=True)
            timed["compare"].append(page.run("return window.waited"))
    print(json.dumps(timed))


if __name__ == "__main__":
    main()
