"""The section `listing`: `ls -l` of many finished profiles through a mount."""

import functools
import shutil
from pathlib import Path
from typing import Any

from measure import (BenchmarkError, columns, duration, heading, medians, output_of, ratio, row,
                     seconds_of)


def _list(directory: Path) -> float:
    return seconds_of("ls", "-l", directory)


def listing(bench: Any) -> None:
    count = 200 if bench.tiny else 10_000
    heading(f"ls -l of {count:,} profiles",
            "Copies of a small profile. The first listing is that of a new mount. An earlier build, "
            "if --earlier gives one, has a mount of its own.")
    source, seed = bench.scratch / "listed", bench.scratch / "listed.data"
    source.mkdir()
    output_of(bench.program, "record", "-q", "-o", seed, "--", "ls", "-lR", "/usr/share/doc")
    for number in range(count):
        shutil.copyfile(seed, source / f"{number:06}.data")

    def first(program: Path) -> float:
        with bench.mounted(program=program, source=source) as views:
            return _list(views)

    def later(program: Path) -> float:
        with bench.mounted(program=program, source=source) as views:
            if len(output_of("ls", "-l", views).splitlines()) != count + 1:
                raise BenchmarkError(f"{program}: the listing is short")
            return _list(views)

    programs = [bench.program] + ([bench.earlier] if bench.earlier else [])
    columns("Listing", "The directory", "The mount", "Earlier build", "The mount, over that")
    for measure in (first, later):
        plain, now, *old = medians(bench.runs, functools.partial(_list, source),
                                   *(functools.partial(measure, each) for each in programs))
        row(measure.__name__, duration(plain), duration(now),
            *((duration(old[0]), ratio(now, old[0])) if old else ("-", "-")))
