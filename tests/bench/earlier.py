"""The section `earlier`: this build against an earlier one, each with a cache of its own making."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import (BenchmarkError, columns, duration, heading, medians, ratio, read_seconds, row,
                     seconds_of)
from workload import Workload


def _last_of(bench: Any, workload: Workload, formats: list[str], program: Path) -> float:
    """Makes each in turn, from an empty cache, and times the last."""
    for index, name in enumerate(formats):
        seconds = seconds_of(*bench.prepare_convert(workload, f"--format={name}",
                                                    keep_cache=index > 0, program=program))
    if bench.output.stat().st_size == 0:
        raise BenchmarkError(f"{program}: the {formats[-1]} of {workload.name} is empty")
    return seconds


def _report(bench: Any, workload: Workload, program: Path) -> float:
    with bench.mounted(program=program) as views:
        read_seconds(views / workload.path.name)
        report = views / ".views" / workload.path.name / "report.json"
        seconds = read_seconds(report)
        workload.check_read_all(program, json.loads(report.read_bytes())["samples"])
    return seconds


def earlier(bench: Any) -> None:
    heading("Against an earlier build",
            "The view is converted into an empty cache, and is cached for the other rows. A second "
            "export follows the flame graph. `report.json` is first read through a mount.")
    if not bench.earlier:
        print("Not measured: give --earlier PROGRAM.")
        return
    columns("Workload", "What is made", "Earlier", "This build", "times as fast")
    for workload in bench.workloads():
        after = functools.partial(functools.partial, _last_of, bench, workload)
        tasks: dict[str, Callable[[Path], float]] = {
            "the view": after(["perf"]),
            "a first flame graph": after(["perf", "flamegraph"]),
            "a second export, folded": after(["perf", "flamegraph", "folded"]),
            "a second export, pprof": after(["perf", "flamegraph", "pprof"]),
            "report.json": functools.partial(_report, bench, workload)}
        for name, task in tasks.items():
            old, new = medians(bench.runs, functools.partial(task, bench.earlier),
                               functools.partial(task, bench.program))
            row(workload.name, name, duration(old), duration(new), ratio(old, new))
