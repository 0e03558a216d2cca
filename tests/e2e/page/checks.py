"""usage: checks.py FUNCTION UNWINDFS, in a directory that page_test.cc has filled."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import TestCase
from xml.etree import ElementTree

from browser import Browser
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

expect = TestCase()
expect.maxDiff = None


def unwindfs(*arguments: str) -> str:
    return subprocess.run([sys.argv[2], *arguments], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def top(*arguments: str) -> dict:
    return json.loads(unwindfs("top", "--json", *arguments))


def by_name(answer: dict, *keys: str) -> dict[str, list]:
    return {row["name"]: [row[key] for key in keys] for row in answer["rows"]}


def table(page: Browser, name: str, *columns: str) -> dict[str, list]:
    """The exact weight in each column, by whole name, in the order of the rows."""
    return dict(page.run("""
        return [...document.querySelectorAll(`#${arguments[0]} tbody tr`)].map((row) => [
            row.querySelector(".name").title,
            arguments[1].map((column) => Number(row.querySelector(`.${column}`).dataset.weight))])
        """, name, columns))


def row_of(name: str, within: str = "functions") -> str:
    return f'#{within} td[title="{name}"]'


def range_options(page: Browser, which: str = "range") -> list[str]:
    return page.find(f"#{which}-text").get_attribute("title").split()


def choose(page: Browser, control: str, value: str) -> None:
    Select(page.find(f"#{control}")).select_by_value(value)
    page.settle()


def shown(page: Browser, *arguments: str, output: str = "report.html") -> None:
    unwindfs("convert", *arguments, "-o", output)
    page.open(output)


def expect_functions_of_top(page: Browser, *arguments: str) -> None:
    answer = top(*arguments)
    expect.assertEqual(table(page, "functions", "self", "total"), by_name(answer, "self", "total"))
    expect.assertEqual(int(page.find("#range-text").get_attribute("data-weight")), answer["total"])


def expect_details_of_top(page: Browser, function: str, *arguments: str) -> None:
    expect.assertEqual(page.text("#chosen"), function)
    for kind in "callers", "callees":
        expect.assertEqual(table(page, kind, "total"),
                           by_name(top(*arguments, f"--{kind}", function), "total"))
    lines = top(*arguments, "--by", "line")
    lines["rows"] = [row for row in lines["rows"] if row["function"] == function]
    expect.assertEqual(table(page, "lines", "self", "total"), by_name(lines, "self", "total"))


def figures(page: Browser) -> None:
    shown(page, "shops")
    expect.assertEqual(page.text("#title"), "app and 1 more on 2 hosts")
    expect.assertIn("a cell is 5 ms, a column 50 ms", page.text("#scale"))
    expect_functions_of_top(page, "shops")
    expect.assertEqual(list(table(page, "functions"))[0], "z_deflate")
    page.click("[data-sort=total]")
    expect.assertEqual(list(table(page, "functions"))[:2], ["main", "serve"])
    page.click("[data-sort=name]")
    page.click("[data-sort=name]")
    expect.assertEqual(list(table(page, "functions")), sorted(table(page, "functions"))[::-1])

    page.click(page.frame("parse"))
    expect_details_of_top(page, "parse", "shops")
    over_time = page.run("return [...document.querySelectorAll('.step')].map(s => +s.dataset.weight)")
    steps = top("shops", "--by", "time", "--step", "50ms", "--focus", "^parse$")
    expect.assertEqual(over_time, [row["total"] for row in steps["rows"]])

    page.drag(page.in_heatmap(0.7, 0.6), page.in_heatmap(0.3, 0.1))
    selection = ["shops", *range_options(page)]
    expect.assertRegex(" ".join(selection), r"--from 2026-12-30T14:00:01\.2.* --to .*:02\.8")
    expect_functions_of_top(page, *selection)
    expect_details_of_top(page, "parse", *selection)
    for control, option, value in (("host", "--host", "web22"), ("thread", "--comm", "worker"),
                                   ("cgroup", "--cgroup", "/system.slice/shop.service"),
                                   ("event", "--event", "page-faults")):
        choose(page, control, value)
        selection += [option, value]
        expect_functions_of_top(page, *selection)
    page.click(row_of("lex"))
    expect_details_of_top(page, "lex", *selection)
    page.click(row_of("render", "callers"))
    expect_details_of_top(page, "render", *selection)

    page.click("#search")
    page.press("^(lex|esc)")
    expect.assertEqual(sorted(table(page, "functions")), ["escape", "lex"])
    share = top(*selection, "--focus", "^(lex|esc)")["total"] / top(*selection)["total"]
    expect.assertEqual(page.text("#matched"), f"{share:.1%} matches")

    shown(page, "shops/web1.data", "--policy", "anonymous")
    expect.assertEqual([page.text("#title"), page.text("#host")], ["app and 1 more", "not recorded"])
    expect.assertNotRegex(page.text("#page"), "2026|14:00")
    page.drag(page.in_heatmap(0.2), page.in_heatmap(0.5))
    expect_functions_of_top(page, "shops/web1.data", *range_options(page))


def expect_changes_of_top(page: Browser, *arguments: str) -> None:
    answer = top(*arguments)
    expect.assertEqual(table(page, "functions", "self", "self-change", "total-change"),
                       by_name(answer, "self", "base_self", "base_total"))
    noise = page.run("""return [...document.querySelectorAll("#functions .self-change.noise ~ .name")]
                                .map((cell) => cell.title)""")
    expect.assertCountEqual(noise, [row["name"] for row in answer["rows"] if row["within_noise"]])
    expect.assertEqual(list(table(page, "functions"))[0], "z_deflate")


def comparisons(page: Browser) -> None:
    shown(page, "after.data")
    page.drag(page.in_heatmap(0.6), page.in_heatmap(0.99))
    page.drag(page.in_heatmap(0.01), page.in_heatmap(0.3), shift=True)
    ranges = ["after.data", *range_options(page), *range_options(page, "base")]
    expect_changes_of_top(page, *ranges, "--shares")
    expect.assertRegex(page.style_of("z_deflate"), "^more")
    expect.assertEqual(page.style_of("all"), "same")
    page.click("#shares")
    expect_changes_of_top(page, *ranges)

    # Two stretches of the same work differ only by chance.
    page.click("#shares")
    page.click("#pick-base")
    page.drag(page.in_heatmap(0.51), page.in_heatmap(0.59))
    expect.assertEqual(page.run("return document.querySelectorAll("
                                "'#frames [class^=more], #frames [class^=less], .grew, .shrank').length"), 0)
    page.click("#clear-base")
    expect.assertRegex(page.style_of("z_deflate"), "^library")

    shown(page, "after.data", "--base", "before.data")
    expect_changes_of_top(page, "after.data", "--base", "before.data")
    expect.assertEqual(page.run("""return [...document.querySelectorAll("#functions td.self-change")]
                                          .filter((cell) => cell.scrollWidth > cell.clientWidth).length"""), 0)
    choose(page, "thread", "app")
    expect_changes_of_top(page, "after.data", "--base", "before.data", "--comm", "app")


def state_and_keys(page: Browser) -> None:
    def focused() -> str:
        return page.run("""const at = document.activeElement;
                           return at.id || at.dataset.sort || at.closest("[id]").id""")

    def tab_to(name: str) -> None:
        for _ in range(40):
            page.press(Keys.TAB)
            if focused() == name:
                return
        expect.fail(f"Tab does not reach {name}")

    def view() -> list:
        return [page.text("#page"), page.labels()]

    shown(page, "shops")
    views = [view()]
    tab_to("host")
    page.press(Keys.DOWN)
    views.append(view())
    tab_to("heatmap")
    page.press(Keys.PAGE_DOWN * 2)
    page.press(Keys.RIGHT * 12, Keys.DOWN, shift=True)
    page.press(Keys.ENTER)
    expect.assertIn("range=1000-1610", page.driver.current_url)
    views.append(view())
    page.press(Keys.PAGE_DOWN)
    page.press(Keys.PAGE_DOWN, shift=True)
    page.press("b")
    expect.assertIn("base=2105-2610", page.driver.current_url)
    views.append(view())
    tab_to("frames")
    page.press(Keys.DOWN * 3)
    expect.assertRegex(page.text("#tooltip"), r"^serve\n.*\n/src/app.c:2\d in app$")
    page.press(Keys.ENTER)
    expect.assertEqual(page.text("#chosen"), "serve")
    expect.assertNotIn("find", page.labels())
    views.append(view())
    tab_to("functions")
    page.press(Keys.DOWN, Keys.ENTER)
    expect.assertEqual([page.text("#chosen"), focused()],
                       [page.find("[aria-current] .name").get_attribute("title"), "functions"])
    expect.assertNotEqual(page.text("#chosen"), "serve")
    views.append(view())
    page.press("/")
    page.press("parse")
    views.append(view())
    expect.assertEqual(len({str(seen) for seen in views}), len(views))

    link = "#" + page.driver.current_url.partition("#")[2]
    for earlier in reversed(views[:-1]):
        page.driver.back()
        page.settle()
        expect.assertEqual(view(), earlier)
    page.open("report.html", link)
    expect.assertEqual(view(), views[-1])
    expect.assertEqual(page.run("""const root = document.documentElement;
                                   return [root.scrollWidth, root.scrollHeight]"""), [1366, 768])
    page.press(Keys.ESCAPE * 5)
    expect.assertEqual(view(), views[1])
    page.open("report.html", "#range=9-1&base=x&host=gone&zoom=7.x&function=%&sort=-&event=")
    expect.assertEqual(table(page, "functions", "self"), by_name(top("shops"), "self"))

    # The details open over this frame after the first of the two clicks.
    page.resize(1366, 600)
    page.open("report.html")
    page.run("document.getElementById('graph').style.paddingTop = '230px'")
    page.double_click(page.frame("render"))
    expect.assertEqual(page.labels(), ["all", "app", "main", "serve", "render", "escape", "lex"])
    backgrounds = set()
    for scheme in "light", "dark":
        page.prefer(scheme)
        backgrounds.add(page.find("body").value_of_css_property("background-color"))
    expect.assertEqual(len(backgrounds), 2)


def honesty(page: Browser) -> None:
    name = Path("name").read_text()
    shown(page, "odd.data")
    expect.assertRegex(page.text("#notes"), "perf lost 12 .*\n30.0% .* cut short .*\n20.0% has inferred")
    expect.assertEqual(page.text("#title"), "<i>& and 1 more on <b>host")
    page.click("#functions tbody tr")
    page.open("report.html", "#" + page.driver.current_url.partition("#")[2])
    expect.assertEqual(page.text("#chosen"), name)
    page.press("/", name)
    expect.assertEqual(list(table(page, "functions")), [name])
    expect.assertEqual(page.run("""return [window.ran, document.querySelectorAll("img").length,
                                           performance.getEntriesByType("resource")]"""), [None, 0, []])
    shown(page, "odd.data", output="odd.svg")
    expect.assertIn(name, said_of(page, next(label for label in page.labels() if "]]>" in label)))
    expect.assertIsNone(page.run("return window.ran"))

    Path("day/damaged.data").write_bytes(Path("day/0.data").read_bytes()[:200])
    expect.assertEqual(subprocess.call([sys.argv[2], "convert", "day", "-o", "day.html"]), 1)
    page.open("day.html")
    expect.assertIn("1 of the inputs could not be read", page.text("#notes"))
    expect.assertEqual(page.text("#scale"), "a cell is 30 s, a column 10 min")
    page.hover(page.in_heatmap(0.01))
    expect.assertRegex(page.text("#tooltip"), "^2026-12-30 14:1.* UTC\n0 ns$")
    page.hover(page.in_heatmap(0.5))
    expect.assertRegex(page.text("#tooltip"), "^2026-12-31 01:5.* UTC\nnot recorded$")
    page.hover(page.in_heatmap(0.27))
    expect.assertRegex(page.text("#tooltip"), "^2026-12-30 20:.* UTC\n0 ns$")
    expect.assertIn("4 profiles", page.text("#subtitle"))
    page.open("day.html", "#range=82800000-82860000&base=0-60000")
    expect.assertRegex(page.text("#range-text"), "^2026-12-31 13:00")
    expect.assertRegex(page.text("#base-text"), "^2026-12-30 14:00")
    page.open("day.html", "#range=60000-120000&function=main")
    expect.assertEqual(page.text("#lines"), "No samples in the selection")

    shown(page, "midnight.data")
    expect.assertIn("2026-12-31", page.run(
        "return [...document.querySelectorAll('#heatmap text')].map((text) => text.textContent)"))
    shown(page, "midnight.data", "--base", "odd.data")
    expect.assertEqual(page.text("#title"), "app on web1")


def waits(page: Browser) -> None:
    shown(page, "waits.data")
    page.drag(page.in_heatmap(0.25), page.in_heatmap(0.6))
    for metric in "wall", "off-cpu":
        choose(page, "event", metric)
        answer = top("waits.data", "--event", metric, *range_options(page))
        expect.assertEqual(int(page.find("#range-text").get_attribute("data-weight")), answer["total"])
        expect.assertLessEqual(table(page, "functions", "self", "total").items(),
                               by_name(answer, "self", "total").items())
    expect.assertIn("[blocked]", page.labels())


def limits(page: Browser) -> None:
    page.open("report.html")
    expect.assertRegex(page.text("#notes"), r"Time is coarser.*\n.*\[merged\]")
    expect_functions_of_top(page, "parts")
    expect.assertNotIn("≥", page.text("#functions"))
    page.drag(page.in_heatmap(0.25), page.in_heatmap(0.6))
    answer = top("parts", *range_options(page))
    expect.assertEqual(int(page.find("#range-text").get_attribute("data-weight")), answer["total"])
    expect.assertEqual(table(page, "functions", "self"), by_name(answer, "self"))
    expect.assertIn("≥", page.text("#functions"))
    for name, [total] in table(page, "functions", "total").items():
        expect.assertLessEqual(total, by_name(answer, "total")[name][0])

    # Against all of itself, nothing has changed.
    page.open("report.html", "#base=0-99999")
    expect.assertEqual(set(page.run("""return [...document.querySelectorAll("#functions td.total-change")]
                                              .map((cell) => cell.textContent)""")), {"~ +0.0%"})
    expect.assertIn("Totals and their changes leave those out", page.text("#notes"))
    page.press("/", "step")
    expect.assertRegex(page.text("#matched"), "^≥ ")


def expect_the_same_without_script(page: Browser, path: str) -> None:
    page.resize(1200, 768)
    page.open(path)
    still = ElementTree.parse(path).findall("*[@id='frames']/*[{*}text]")
    labels = [group.find("{*}text").text for group in still]
    expect.assertEqual(page.labels(), labels)
    for at, group in enumerate(still):
        expect.assertEqual(page.style_of(labels[at], labels[:at].count(labels[at])),
                           " ".join(rect.get("class") for rect in group.findall("{*}rect")))


def said_of(page: Browser, label: str, which: int = 0) -> str:
    page.hover(page.frame(label, which))
    return f"{page.text('#details')} {page.text('#where')}"


def picture(page: Browser) -> None:
    def matched(text: str) -> str:
        page.press(Keys.ESCAPE)
        page.click("#search")
        page.press(text)
        return page.text("#matched")

    unwindfs("convert", "app.data", "-o", "app.svg")
    expect_the_same_without_script(page, "app.svg")
    expect.assertIn("; inferred in 27%) /src/app.c:2</title>", Path("app.svg").read_text())
    expect.assertEqual(said_of(page, "main"),
                       "main (6 samples, 7.50 µs, 75.01%; inferred in 27%) /src/app.c:2 in app")
    expect.assertEqual(said_of(page, "setup"),
                       "setup (1 sample, 2.00 µs, 20.00%) /src/app.c:7 inlined in app")
    expect.assertEqual(said_of(page, "find"),
                       "find(char const*) (1 sample, 1.00 µs, 10.00%) /src/app.c:12 in app")
    for label, style in (("deep", r"program\d"), ("setup", "program-inlined"), ("[cut short]", "gap"),
                         ("z_inflate", r"library\d"), ("…_M_insert_unique", r"library\d")):
        expect.assertRegex(page.style_of(label), f"^{style}$")

    expect.assertEqual(page.labels()[-2:], ["↻ list", "number"])
    folded_height = page.box("#frames")["height"]
    expect.assertEqual([folded_height < 200, len(page.find(".goes-on").get_attribute("d")) > 0], [True] * 2)
    page.click("#fold")
    expect.assertEqual(page.labels().count("value"), 40)
    page.click("#fold")

    expect.assertEqual(matched("^(deep|setup)$"), "Matched: 44.89%")
    expect.assertEqual([page.style_of("deep"), page.style_of("setup")], ["match"] * 2)
    expect.assertEqual(matched("(unclosed"), "Matched: 0.00%")
    expect.assertEqual(matched(" rare "), "Matched: 0.01%")
    expect.assertTrue(page.find(".sliver").get_attribute("d"))
    page.click(page.frame("setup"))
    expect.assertEqual(page.labels(), ["all", "app", "main", "setup", "find"])
    page.click("#reset")
    page.click("#hide-inlined")
    expect.assertNotIn("setup", page.labels())
    expect.assertIn("40.00%", said_of(page, "find", 1))
    page.click("#invert")
    page.click(page.frame("find", 1))
    expect.assertEqual(page.labels(), ["all", "find", "main", "app"])
    expect.assertIn("(2 samples, 4.00 µs, 40.00%; inferred in 50%)", said_of(page, "main"))

    shown(page, "wide.data", output="wide.svg")
    expect.assertEqual(matched("^c7$"), "Matched: 2.50%")
    expect.assertNotIn("b12", page.labels())
    page.click(page.frame("a13"))
    page.click(page.frame("b12"))
    expect.assertEqual(page.labels()[2:5], ["a13", "b12", "c0"])


def picture_of_changes(page: Browser) -> None:
    unwindfs("convert", "new.data", "--base", "old.data", "-o", "change.svg")
    expect_the_same_without_script(page, "change.svg")
    expect.assertEqual([page.style_of(name) for name in ("parse", "draw", "added")],
                       ["more2", "same", "more3"])
    expect.assertIn("(400 samples, 400 ms, 40.00%; base 200 ms, 40.00%; +100.0%)", said_of(page, "parse"))
    expect.assertIn("+5.0%, within noise)", said_of(page, "draw"))
    expect.assertIn("39.00%; new)", said_of(page, "added"))
    page.click(page.frame("added"))
    page.click("#base")
    expect.assertEqual(page.labels(), ["all", "new", "main", "draw", "gone", "parse"])
    expect.assertEqual(page.style_of("gone"), "less3")
    page.click("#shares")
    expect.assertEqual(page.text("#comparing"), "Comparing shares with the base. Widths are the base's.")
    expect.assertEqual([page.style_of("parse"), page.style_of("draw")], ["same", "less2"])


if __name__ == "__main__":
    with Browser() as browser:
        globals()[sys.argv[1]](browser)
