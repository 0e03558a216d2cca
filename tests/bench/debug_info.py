"""The section `debug_info`: a first `perf report` on a program with much debug information."""

from typing import Any

from measure import (BenchmarkError, columns, duration, heading, medians, megabytes, output_of,
                     peak_bytes, ratio, row, seconds_of)
from workload import REPORT, count_samples

LEAST_BYTES = 200_000_000


def debug_info(bench: Any) -> None:
    heading("A large program",
            "`perf report --stdio --no-inline --no-children` on the recording, and on a new mount "
            "with an empty cache, which converts it and looks up lines and inlined frames.")
    workload = bench.workload("debug-info")
    sections = map(str.split, output_of("size", "-A", workload.path.with_suffix("")).splitlines())
    dwarf = sum(int(fields[1]) for fields in sections if fields and fields[0].startswith(".debug"))
    if dwarf < LEAST_BYTES and not bench.tiny:
        raise BenchmarkError(f"the program has only {megabytes(dwarf)} of debug information")

    def through_mount() -> float:
        with bench.mounted() as views:
            seconds = seconds_of(*REPORT, views / workload.path.name)
            workload.check_read_all("perf report", count_samples(views / workload.path.name))
        return seconds

    raw, mounted, converting = medians(bench.runs, lambda: seconds_of(*REPORT, workload.path),
                                       through_mount, lambda: bench.convert(workload))
    columns("Debug information", "Samples", "On the recording", "Through the mount",
            "times as fast", "Conversion", "Peak memory")
    row(megabytes(dwarf), f"{workload.samples:,}", duration(raw), duration(mounted),
        ratio(raw, mounted), duration(converting),
        megabytes(peak_bytes(*bench.prepare_convert(workload))))
