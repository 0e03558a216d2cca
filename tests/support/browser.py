"""Drives report.html and flamegraph.svg in Chromium, with the mouse and the keys.

The tests, the benchmark and scripts/picture use it. Debian's selenium is for /usr/bin/python3.
"""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

Point = tuple[float, float]


class Browser:
    """A window the size of a laptop's screen."""

    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ("headless disable-gpu disable-quic no-first-run disable-background-networking "
                     "disable-component-update disable-sync disable-smooth-scrolling").split():
            options.add_argument(f"--{flag}")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.driver.set_script_timeout(300)
        self.resize(1366, 768)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def resize(self, width: int, height: int) -> None:
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def prefer(self, scheme: str) -> None:
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def open(self, path: str | Path, fragment: str = "") -> None:
        self.driver.get("about:blank")
        self.driver.get(Path(path).resolve().as_uri() + fragment)
        self.settle()

    def run(self, script: str, *arguments: object):
        return self.driver.execute_script(script, *arguments)

    def errors(self) -> list[str]:
        """What the console has been told since the last call, blocked requests included."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def settle(self) -> None:
        """Waits until the page shows what its address says."""
        def is_drawn(_: object) -> bool:
            if errors := self.errors():
                raise AssertionError(errors)
            return self.run("""return document.body ? document.body.dataset.drawn === location.hash
                                                    : document.querySelector(".labels") !== null""")
        WebDriverWait(self.driver, 300, 0.02).until(is_drawn)

    def find(self, selector: str) -> WebElement:
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector: str) -> str:
        return self.run("""const found = document.querySelector(arguments[0]);
                           return found.innerText ?? found.textContent""", selector)

    def box(self, selector: str) -> dict[str, float]:
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()",
                        selector)

    def _at(self, point: Point, actions: ActionChains | None = None) -> ActionChains:
        actions = actions or ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(point[0]), round(point[1]))
        actions.w3c_actions.key_action.pause()
        return actions

    def _do(self, actions: ActionChains) -> None:
        actions.perform()
        self.settle()

    def hover(self, point: Point) -> None:
        self._do(self._at(point))

    def click(self, target: Point | str) -> None:
        if isinstance(target, str):
            box = self.box(target)
            target = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self._do(self._at(target).click())

    def double_click(self, point: Point) -> None:
        self._do(self._at(point).double_click())

    def drag(self, start: Point, end: Point, shift: bool = False) -> None:
        actions = self._at(start)
        if shift:
            actions.key_down(Keys.SHIFT)
        self._at(end, actions.click_and_hold()).release()
        self._do(actions.key_up(Keys.SHIFT) if shift else actions)

    def press(self, *keys: str, shift: bool = False) -> None:
        actions = ActionChains(self.driver)
        if shift:
            actions.key_down(Keys.SHIFT)
        actions.send_keys(*keys)
        self._do(actions.key_up(Keys.SHIFT) if shift else actions)

    def in_heatmap(self, across: float, down: float = 0.4) -> Point:
        box = self.box("#heatmap")
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def labels(self) -> list[str]:
        """Those of the flame graph, root first."""
        return self.run("return [...document.querySelectorAll('#frames text')].map(t => t.textContent)")

    def frame(self, label: str, which: int = 0) -> Point:
        return self.run("""
            const text = [...document.querySelectorAll("#frames text")]
                .filter((text) => text.textContent === arguments[0])[arguments[1]];
            text.scrollIntoView({block: "nearest"});
            const box = text.getBoundingClientRect();
            return [box.x + 4, box.y + box.height / 2]""", label, which)

    def style_of(self, label: str, which: int = 0) -> str:
        """The classes of all that is painted where the label begins."""
        return self.run("""return document.elementsFromPoint(...arguments[0])
            .filter((element) => element.matches("#frames > path"))
            .map((element) => element.getAttribute("class")).reverse().join(" ")""",
                        self.frame(label, which))
