"""Times and weighs commands, and prints the results as Markdown."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

TOOLS = Path(os.environ.get("UNWINDFS_TOOLS", "/opt/unwindfs-tools"))
NEWEST_PERF = TOOLS / "perf/bin/perf"


class BenchmarkError(Exception):
    """A command failed, or did not do the work that it was timed for."""


class AtLeast(float):
    """The seconds after which a command was stopped."""


def output_of(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    _check(command, result.returncode, result.stderr)
    return result.stdout.decode(errors="replace")


def seconds_of(*command, stdout=os.devnull, limit=None):
    with open(stdout, "wb") as out, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        try:
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors,
                                     timeout=limit)
        except subprocess.TimeoutExpired:
            return AtLeast(limit)
        seconds = time.perf_counter() - start
        errors.seek(0)
        _check(command, status, errors.read())
    return seconds


def _check(command, status, errors):
    if status != 0:
        line = " ".join(map(str, command))
        raise BenchmarkError(f"{line}: exit {status}\n{errors.decode(errors='replace')[-2000:]}")


def medians(runs, *contenders):
    """Calls the contenders in turn, so that a slow spell hits them alike. Each returns seconds."""
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds)]


def read_seconds(path, count_opening=True):
    """Reads a file in this process: starting cat would outweigh a small file."""
    buffer = bytearray(128 << 10)
    start = time.perf_counter()
    with open(path, "rb", buffering=0) as file:
        if not count_opening:
            start = time.perf_counter()
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def evict(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())  # Dirty pages would stay.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peak_bytes(*command):
    """The sum of the peak resident sizes of the command's process and of its descendants.

    The kernel reports the largest of them exactly, at exit. The others are polled. GNU time starts
    the command, because a process begins with the peak of the one that started it.
    """
    peaks = {}
    with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile() as largest:
        process = subprocess.Popen(["time", "--format=%M", "--output", largest.name, *command],
                                   stdin=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            for pid in family_of(process.pid)[1:]:
                peaks[pid] = max(peaks.get(pid, 0), _high_water_kib(pid))
            time.sleep(0.002)
        errors.seek(0)
        _check(command, process.returncode, errors.read())
        return (int(largest.read()) + sum(sorted(peaks.values())[:-1])) << 10


def family_of(ancestor):
    """/proc/PID/task/TID/children would be quicker, but not every kernel has it."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = _read_proc(name, "stat").rpartition(")")[2].split()
        if fields:
            parents[int(name)] = int(fields[1])
    family = [ancestor]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family


def _high_water_kib(pid):
    fields = _read_proc(pid, "status").partition("VmHWM:")[2].split()
    return int(fields[0]) if fields else 0


def _read_proc(pid, name):
    try:
        with open(f"/proc/{pid}/{name}", errors="replace") as file:
            return file.read()
    except OSError:  # It has exited.
        return ""


def duration(seconds):
    if seconds is None:
        return "-"
    text = f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
    return _bound(seconds) + text


def ratio(numerator, denominator):
    if numerator is None:
        return "-"
    value = numerator / denominator
    return _bound(numerator) + (f"{value:.2f}" if value < 10 else f"{value:.0f}")


def _bound(seconds):
    return "over " if isinstance(seconds, AtLeast) else ""


def megabytes(count):
    return f"{count / 1e6:,.{1 if count < 1e8 else 0}f} MB"


def heading(title, method):
    print(f"\n## {title}\n\n{method}\n", flush=True)


def columns(*names):
    row(*names)
    row("---", *["---:"] * (len(names) - 1))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
