"""The section `first`: a first read through a new mount, with names and without."""

import functools
from pathlib import Path
from typing import Any

from measure import BenchmarkError, columns, duration, heading, medians, ratio, row, seconds_of
from workload import Workload


def _read(bench: Any, workload: Workload, *options: str) -> float:
    with bench.mounted(*options) as views:
        return seconds_of("cat", views / workload.path.name)


def _view_and_bundle(bench: Any, workload: Workload, program: Path) -> float:
    with bench.mounted(program=program) as views:
        bundle = views / ".views" / workload.path.name / "symbols.tar.zst"
        seconds = seconds_of("cat", views / workload.path.name, bundle)
        if bundle.stat().st_size == 0:
            raise BenchmarkError(f"{program}: the bundle of {workload.name} is empty")
    return seconds


def first(bench: Any) -> None:
    heading("A first read",
            "`cat` on a new mount with an empty cache. Release 1, if --earlier gives it, reads the "
            "view and then its bundle.")
    columns("Workload", "With names", "`names=off`", "With, over without", "Release 1",
            "With names, over that")
    for workload in bench.workloads():
        contenders = [functools.partial(_read, bench, workload),
                      functools.partial(_read, bench, workload, "--names=off")]
        if bench.earlier:
            contenders.append(functools.partial(_view_and_bundle, bench, workload, bench.earlier))
        named, bare, *old = medians(bench.runs, *contenders)
        row(workload.name, duration(named), duration(bare), ratio(named, bare),
            *((duration(old[0]), ratio(named, old[0])) if old else ("-", "-")))
