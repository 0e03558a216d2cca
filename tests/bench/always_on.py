"""What `record --every` costs: on this machine, on a large one, and over a week."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from measure import (BenchmarkError, columns, duration, family_of, heading, megabytes, output_of,
                     ratio, row)
from stand_in_perf import PROCESSES_A_WEEK, WIDE_CPUS

if TYPE_CHECKING:
    from benchmark import Bench

HERE = Path(__file__).resolve().parent
CPUS = len(os.sched_getaffinity(0))
DISTINCT_BINARIES = 3000
# It compiles this project, a file on each CPU.
BUILD = ("while :; do find convert -name '*.cc' | xargs -n 1 -P " + str(CPUS) +
         " g++ -std=c++20 -O2 -I. -I/usr/include/capstone -c -o /dev/null 2>/dev/null; done")
# A server of pages in a process for each CPU, with its clients.
SERVICE = f"for _ in $(seq {CPUS}); do {sys.executable} tests/bench/programs/pages.py & done; wait"


@contextlib.contextmanager
def _running(script: str) -> Iterator[None]:
    load = subprocess.Popen(["bash", "-c", script], cwd=HERE.parent.parent, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(load.pid, signal.SIGKILL)
        load.wait()


def _memory_of(pid: int) -> int:
    """Its peak resident size, and its files in memory."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        files = {link.stat().st_ino: link.stat().st_size for link in Path(f"/proc/{pid}/fd").iterdir()
                 if str(link.readlink()).startswith("/memfd:")}
        return (int(status.split("VmHWM:")[1].split()[0]) << 10) + sum(files.values())
    except (OSError, IndexError):  # It has exited.
        return 0


def _samples_in(bench: "Bench", windows: Path) -> int:
    return int(json.loads(output_of(bench.program, "top", "--json", windows))["samples"])


def _live(bench: "Bench", name: str, script: str, seconds: int) -> None:
    windows = bench.scratch / name
    with _running(script):
        recorder = subprocess.Popen([bench.program, "record", "-q", "-a", "--every=1d", "-o", windows],
                                    stderr=subprocess.DEVNULL)
        time.sleep(seconds)
        family = family_of(recorder.pid)
        recorder.terminate()
        # Memory is at its peak while the window is named.
        peaks: dict[int, int] = {}
        while (ended := os.wait4(recorder.pid, os.WNOHANG))[0] == 0:
            peaks = {pid: max(peaks.get(pid, 0), _memory_of(pid)) for pid in family}
            time.sleep(0.01)
    if ended[1] != 0:
        raise BenchmarkError(f"record failed beside the {name}")
    samples = _samples_in(bench, windows)
    size = sum(path.stat().st_size for path in windows.glob("*/*.data"))
    used = ended[2].ru_utime + ended[2].ru_stime
    row(name, f"{samples:,}", f"{used / seconds / CPUS:.2%}", megabytes(sum(peaks.values())),
        f"{size / samples:.1f}")


def _record_stand_in(bench: "Bench", *arguments: Any) -> tuple[Path, float]:
    """Gives the directory of the windows, and the time that they took."""
    tools = bench.scratch / "stand-in"
    tools.mkdir(exist_ok=True)
    command = shlex.join(map(str, [sys.executable, HERE / "stand_in_perf.py", *arguments]))
    (tools / "perf").write_text(f"#!/bin/sh\nexec {command}\n")
    (tools / "perf").chmod(0o755)
    windows = bench.scratch / arguments[0]
    start = time.perf_counter()
    output_of("env", f"PATH={tools}:{os.environ['PATH']}", bench.program, "record", "-q", "-p1",
              "--every=5m", "-o", windows)
    return windows, time.perf_counter() - start


def _wide(bench: "Bench") -> None:
    stream = bench.scratch / "stream"
    with _running(BUILD):
        output_of("sh", "-c", "perf record -a -e cpu-clock:I -F 19 --call-graph dwarf,65528 "
                  f"--all-cgroups --buildid-mmap -k mono -o - sleep {2 if bench.tiny else 16} "
                  f"> {shlex.quote(str(stream))}")
    length = 2 if bench.tiny else 300
    windows, seconds = _record_stand_in(bench, "wide", stream, length)
    print(f"\n{length} s of {WIDE_CPUS} busy CPUs, {_samples_in(bench, windows):,} samples, took "
          f"{duration(seconds)}: {ratio(length, seconds)} times as fast as they would arrive.")


def _distinct_binaries(directory: Path, count: int) -> Path:
    """Copies of one program with other build ids. Gives a list of paths, ids and code offsets."""
    directory.mkdir()
    source = directory / "job.c"
    source.write_text("int main(void) { return 0; }")
    output_of("gcc", "-O2", "-g", source, "-o", directory / "job", f"-Wl,--build-id=0x{'ab' * 20}")
    image = (directory / "job").read_bytes()
    [offset] = re.findall(r"(\w+) T main", output_of("nm", directory / "job"))
    programs = []
    for number in range(count):
        build_id = (number + 1).to_bytes(20, "little")
        (directory / str(number)).write_bytes(image.replace(b"\xab" * 20, build_id))
        programs.append([str(directory / str(number)), build_id.hex(), int(offset, 16)])
    (directory / "list").write_text(json.dumps(programs))
    return directory / "list"


def _week(bench: "Bench") -> None:
    binaries = _distinct_binaries(bench.scratch / "binaries", DISTINCT_BINARIES)
    log = bench.scratch / "days"
    windows, seconds = _record_stand_in(bench, "week", binaries, 1 if bench.tiny else 7, log)
    days = json.loads(log.read_text())
    print(f"\nA week of {PROCESSES_A_WEEK:,} short processes and {DISTINCT_BINARIES:,} binaries "
          f"gave {len(list(windows.glob('*/*.data'))):,} windows with "
          f"{_samples_in(bench, windows):,} samples in {duration(seconds)}. The recorder and its "
          "workers had at most:\n")
    columns("Day", *range(1, len(days) + 1))
    row("Memory", *(megabytes(resident) for resident, _ in days))
    row("Descriptors", *(descriptors for _, descriptors in days))
    shutil.rmtree(windows)


def always_on(bench: "Bench") -> None:
    heading("Always on",
            "`record -a --every` for one window of five minutes, its start included, on a machine "
            "whose CPUs are all busy. CPU is the user and system time of perf and unwindfs, as a "
            "share of the machine. Memory is the sum of their peaks, with perf's buffers.")
    columns("Beside", "Samples", "CPU", "Memory", "Bytes a sample")
    for name, script in ("build", BUILD), ("service", SERVICE):
        _live(bench, name, script, 3 if bench.tiny else 300)


def long_streams(bench: "Bench") -> None:
    heading("Always on, with built streams",
            "A program takes perf's place, and its own time counts. The wide stream is a real "
            "recording of a build, with its times squeezed, played over and over.")
    _wide(bench)
    _week(bench)
