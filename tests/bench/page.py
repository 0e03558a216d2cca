"""The section on report.html."""

import json
import shutil
import statistics
from pathlib import Path

from measure import (BenchmarkError, columns, duration, heading, megabytes, output_of, peak_bytes, row,
                     seconds_of)
from queries import FIRST_DAY, WINDOWS_A_DAY, busy_host


def page(bench):
    windows, samples = (12, 100) if bench.tiny else (WINDOWS_A_DAY, 2 * 19 * 300)
    bench.convert(bench.workload("gcc"))
    day = bench.scratch / "day"
    output_of(bench.helper("windows"), busy_host(bench), day, f"{FIRST_DAY.timestamp():.0f}",
              str(windows), str(samples))

    heading("The page",
            f"The day is {windows} distinct windows of {samples:,} samples, as of two busy cores at 19 Hz. "
            "Times in Chromium are from the navigation, or from the release of the mouse, until the "
            "next frame. The last is that of a second range, as the base, with a function chosen.")
    columns("Input", "Samples", "Writing", "Peak memory", "File", "Drawing", "A selection",
            "A comparison", "It says")
    report = bench.scratch / "report.html"
    for name, source in ("gcc", bench.output), ("A day", day):
        write = bench.program, "convert", source, "-o", report
        took, peak = seconds_of(*write), peak_bytes(*write)
        answer = json.loads(output_of(bench.program, "top", "--json", f"--cache={bench.scratch / 'sums'}", source))
        timed = json.loads(output_of("/usr/bin/python3", "-B", Path(__file__).with_name("page_timing.py"),
                                     report, str(bench.runs)))
        if timed["total"] != answer["total"]:
            raise BenchmarkError("the page's total is not that of top")
        row(name, f"{answer['samples']:,}", duration(took), megabytes(peak),
            f"{report.stat().st_size / 1e6:.1f} MB",
            *(duration(statistics.median(timed[step]) / 1000) for step in ("draw", "select", "compare")),
            timed["says"] or "-")
    shutil.rmtree(day)
