"""The sections on the static program, and on a fleet's rows in DuckDB and Spark."""

import gzip
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Callable

from measure import (TOOLS, BenchmarkError, columns, duration, heading, medians, megabytes,
                     output_of, peak_bytes, ratio, row, seconds_of)
from queries import LOAD

PROJECT = Path(__file__).resolve().parent.parent.parent
COMMANDS = {
    "duckdb": [TOOLS / "duckdb/bin/duckdb", "-no-init", "-list", "-noheader", "-separator", "\t"],
    # Spark's defaults are for a cluster and an object store.
    "spark": [PROJECT / "tests/e2e/fleet/local-spark", TOOLS / "spark/bin",
              "--conf=spark.executor.memory=2g", "--conf=spark.sql.shuffle.partitions=4",
              "--conf=spark.sql.files.openCostInBytes=65536",
              "--conf=spark.sql.sources.parallelPartitionDiscovery.threshold=10000"]}
ROWS_A_MINUTE = 5


def static(bench: Any) -> None:
    programs = bench.program, bench.program.with_name("unwindfs-static")
    if not programs[1].exists():
        raise BenchmarkError("there is no static program: run scripts/install-tools static")
    heading("The static program", "The same command, with each of the two links of the program.")
    columns("Command", "Packaged", "Static", "over packaged")

    def compare(label: str, *arguments: Any) -> None:
        def timer(program: Path) -> Callable[[], float]:
            return lambda: seconds_of(program, *arguments)

        packaged, linked = medians(3 * bench.runs, *map(timer, programs))
        row(label, duration(packaged), duration(linked), ratio(linked, packaged))

    for workload in bench.workloads():
        compare(f"`convert`, {workload.name}", "convert", workload.path, "-o", bench.output)
        compare(f"`top`, {workload.name}", "top", bench.output)
    compare("`--version`", "--version")


def busy_minute(bench: Any) -> Path:
    """A profile with the samples and the names of a one-minute window, as the service records."""
    windows, profile = bench.recordings / ".busy-minute", bench.scratch / "minute.data"
    if not windows.exists():
        bench.recordings.mkdir(parents=True, exist_ok=True)
        output_of(bench.program, "record", "-a", "-e", "cpu-clock", "--every=1d", "-o", windows,
                  "--", "sh", "-c", LOAD, "sh", "2" if bench.tiny else "60")
    shutil.copy(max(windows.glob("*/*.data"), key=os.path.getsize), profile)
    return profile


def peak_for_windows(bench: Any, profile: Path, count: int) -> str:
    windows = bench.scratch / "many"
    output_of(bench.helper("windows"), profile, windows, "1767225600", str(count), "2850")
    peak = peak_bytes(bench.program, "convert", windows, "--format=rows", "-o", "/dev/null")
    shutil.rmtree(windows)
    return megabytes(peak)


def simulate(real: list[dict], hosts: int, directory: Path) -> tuple[int, int]:
    """Writes a day of five-minute windows, a file for each host and hour. Gives rows and weight."""
    chance = random.Random(1)
    kept = "cgroup", "comm", "event", "unit", "stack", "samples", "weight"
    tails = [json.dumps({key: each[key] for key in kept})[1:] for each in real]
    count = weight = 0
    for host, hour in itertools.product(range(hosts), range(24)):
        lines = []
        for minute in range(60):
            head = (f'{{"profile":"{host:08x}{(hour * 60 + minute) // 5:08x}{host + 1:016x}",'
                    f'"time":"2026-12-30T{hour:02}:{minute:02}:00Z","host":"host{host}",')
            for index in chance.sample(range(len(real)), ROWS_A_MINUTE):
                lines.append(f"{head}{tails[index]}\n")
                weight += real[index]["weight"]
        count += len(lines)
        file = directory / f"host{host}/{hour:02}.ndjson.gz"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.compress("".join(lines).encode(), 1))
    return count, weight


class Engine:
    """Runs the shipped files, in a directory of its own."""

    def __init__(self, name: str, rows: Path, directory: Path) -> None:
        if not (TOOLS / name).exists():
            raise BenchmarkError(f"run scripts/install-tools {name}")
        directory.mkdir()
        self.name, self.directory, self.stacks = name, directory, directory / "stacks"
        self._environment = {**os.environ, "ROWS": str(rows), "STACKS": str(self.stacks)}

    def run(self, steps: dict[str, str]) -> dict[str, tuple[float, list[str]]]:
        """Each step's seconds and lines. They share a session, whose start is not counted."""
        script = self.directory / "script.sql"
        script.write_text("".join(f"SELECT '== {label}';\n{text}\n"
                                  for label, text in {**steps, "end": ""}.items()))
        marks: list[tuple[float, list[str]]] = []
        with open(self.directory / "errors", "w+") as errors:
            with subprocess.Popen([*COMMANDS[self.name], "-f", script], cwd=self.directory,
                                  env=self._environment, text=True, stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE, stderr=errors) as process:
                for line in process.stdout or []:
                    if line.startswith("== "):
                        marks.append((time.perf_counter(), []))
                    elif marks:
                        marks[-1][1].append(line)
            errors.seek(0)
            if process.returncode != 0:
                raise BenchmarkError(f"{self.name} failed: {errors.read()[-2000:]}")
        return {label: (end[0] - start[0], start[1])
                for label, start, end in zip(steps, marks, marks[1:])}

    def parquet_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.stacks.glob("*/*.parquet"))


def shipped(name: str) -> str:
    return (PROJECT / f"sql/{name}.sql").read_text()


def sizes(bench: Any, profile: Path) -> list[dict]:
    rows = bench.scratch / "minute/minute.ndjson.gz"
    rows.parent.mkdir()
    took = seconds_of(bench.program, "convert", profile, "-o", rows)
    real = [json.loads(line) for line in gzip.decompress(rows.read_bytes()).splitlines()]
    samples = sum(each["samples"] for each in real)
    engine = Engine("duckdb", rows.parent, bench.scratch / "minute-stacks")
    engine.run({"load": shipped("duckdb/load")})
    peaks = " and ".join(f"{peak_for_windows(bench, profile, count)} for {count}"
                         for count in ((1, 2) if bench.tiny else (10, 100)))
    heading("A busy host's minute",
            f"{samples:,} samples gave {len(real):,} rows in {duration(took)}. For windows of 2,850 "
            f"such samples, the peak memory was {peaks}.")
    columns("Form", "Bytes", "For each sample")
    for form, size in (("Window", profile.stat().st_size), ("Rows", rows.stat().st_size),
                       ("Parquet", engine.parquet_bytes())):
        row(form, f"{size:,}", f"{size / samples:.0f}")
    return real


def fleet(bench: Any) -> None:
    real = sizes(bench, busy_minute(bench))
    hosts, rows = 2 if bench.tiny else 100, bench.scratch / "rows"
    count, weight = simulate(real, hosts, rows)
    function = next(each["stack"][-1] for each in real if re.fullmatch(r"\w+", each["stack"][-1]))
    halves = "".join(f"SET VARIABLE {name} = '2026-12-30 12:00';\n" for name in ("since", "base_until"))
    halves += "SET VARIABLE base_since = '2026-12-30';\n"
    results = []
    for name in COMMANDS:
        result = Engine(name, rows, bench.scratch / name).run({
            "load": shipped(f"{name}/load"),
            "open": shipped(f"{name}/open") + f"SET VARIABLE function_name = '{function}';",
            **{question: shipped(question) for question in ("hottest", "trend", "folded")},
            "changed": halves + shipped("changed")})
        if sum(int(line.split("\t")[3]) for line in result["hottest"][1]) != weight:
            raise BenchmarkError(f"the total of {name} is not that of the rows")
        results.append(result)
    if sorted(results[0]["folded"][1]) != sorted(results[1]["folded"][1]):
        raise BenchmarkError("the engines' folded stacks differ")
    heading("A fleet's day",
            f"{hosts} hosts with {ROWS_A_MINUTE} of those rows in each minute: {count:,} rows. One "
            "run, without the engine's start. Spark has two executor processes.")
    columns("File", "DuckDB", "Spark", "over DuckDB")
    for label in "load", "hottest", "trend", "changed", "folded":
        duckdb, spark = (result[label][0] for result in results)
        row(f"`{label}.sql`", duration(duckdb), duration(spark), ratio(spark, duckdb))
