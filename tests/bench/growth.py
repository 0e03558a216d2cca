"""How cost grows with mappings, processes, threads and distinct stacks.

The recordings are built here, so that only one thing differs between two of them. Their code is
anonymous memory, which is unwound by frame pointers and needs no binary.
"""

import functools
import json
import resource
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from measure import (BenchmarkError, columns, duration, heading, medians, megabytes, output_of,
                     peak_bytes, row)

if TYPE_CHECKING:
    from benchmark import Bench

MOST_GROWTH = 15
FORMATS = ["perf", "folded", "pprof"]
PARENT = 5_000_000  # No real process has this pid, or a JIT map under it.
CODE = 0x7F00_0000_0000
PAGE = 0x1000
STACK = 0x7FFD_0000_0000


class Recording:
    """Pipe mode, with one event that is laid out as by `--call-graph dwarf`."""

    _COMM, _EXIT, _FORK, _SAMPLE, _MMAP2 = 3, 4, 7, 9, 10
    _ATTR, _ROUND, _FEATURE, _FINISHED_INIT = 64, 68, 80, 82

    def __init__(self) -> None:
        self.data = bytearray(b"PERFILE2" + struct.pack("<Q", 16))
        self.samples = 0
        self._time_ns = 10**9
        fields = 0x312F  # IP, TID, TIME, ADDR, CALLCHAIN, PERIOD, REGS_USER and STACK_USER.
        attr = struct.pack("<IIQQQQQ32xQI36x", 1, 128, 0, 1, fields, 0, 1 << 18, 0x1C0, 64)
        self._add(self._ATTR, 0, attr + struct.pack("<Q", 1))
        self._add(self._FEATURE, 0, struct.pack("<QI12s", 6, 12, b"x86_64"))
        self._add(self._FINISHED_INIT, 0, b"")
        self._tell(self._COMM, PARENT, PARENT, struct.pack("<II8s", PARENT, PARENT, b"app"))

    def _add(self, kind: int, misc: int, body: bytes) -> None:
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
        self._time_ns += 1000
        if self._time_ns % 10**6 == 0:
            self._add(self._ROUND, 0, b"")

    def _tell(self, kind: int, pid: int, tid: int, body: bytes, misc: int = 2) -> None:
        self._add(kind, misc, body + struct.pack("<IIQ", pid, tid, self._time_ns))

    def map(self, pid: int, page: int, executable: bool = True) -> None:
        start = CODE + page * PAGE
        body = struct.pack("<IIQQQ24xII8s", pid, pid, start, PAGE, start, 5 if executable else 3, 2,
                           b"//anon")
        self._tell(self._MMAP2, pid, pid, body, 2 if executable else 2 | 1 << 13)

    def _task(self, kind: int, pid: int, tid: int) -> None:
        self._tell(kind, pid, tid, struct.pack("<IIIIQ", pid, PARENT, tid, PARENT, self._time_ns))

    def fork(self, pid: int, tid: int) -> None:
        self._task(self._FORK, pid, tid)

    def exit(self, pid: int, tid: int) -> None:
        self._task(self._EXIT, pid, tid)

    def sample(self, pid: int, tid: int, leaf: int, callers: tuple[int, int] = (8, 16)) -> None:
        """The frames count in bytes from page 0."""
        stack = struct.pack("<4Q32x", STACK + 16, CODE + callers[0], 0, CODE + callers[1])
        head = struct.pack("<QIIQQQQ", CODE + leaf, pid, tid, self._time_ns, 0, 1, 0)
        registers = struct.pack("<4Q", 2, STACK, STACK, CODE + leaf)  # The ABI, bp, sp and ip.
        size = struct.pack("<Q", len(stack))
        self._add(self._SAMPLE, 2, head + registers + size + stack + size)
        self.samples += 1


def mappings(recording: Recording, count: int) -> None:
    """Downwards, as Linux maps, with data between the code and a sample after each."""
    recording.map(PARENT, 0)
    for page in range(2 * count, 0, -2):
        recording.map(PARENT, page)
        recording.map(PARENT, page - 1, executable=False)
        recording.sample(PARENT, PARENT, page * PAGE)


def processes(recording: Recording, count: int, own_pages: int = 1, exits: bool = True) -> None:
    """Children of a process with 3,000 mappings, each of which maps code of its own."""
    for page in range(3000):
        recording.map(PARENT, page, executable=page % 2 == 0)
    for pid in range(PARENT + 1, PARENT + 1 + count):
        recording.fork(pid, pid)
        for page in range(3000, 3000 + own_pages):
            recording.map(pid, page)
        recording.sample(pid, pid, 3000 * PAGE)
        if exits:
            recording.exit(pid, pid)


def threads(recording: Recording, count: int) -> None:
    """All are alive at once."""
    recording.map(PARENT, 0)
    tids = range(PARENT + 1, PARENT + 1 + count)
    for tid in tids:
        recording.fork(PARENT, tid)
    for tid in tids:
        recording.sample(PARENT, tid, 0)
        recording.exit(PARENT, tid)


def stacks(recording: Recording, count: int) -> None:
    recording.map(PARENT, 0)
    for number in range(count):
        recording.sample(PARENT, PARENT, number % 64, (1 + number // 64 % 64, 1 + number // 4096))


def build(bench: "Bench", fill: Callable[[Recording, int], None], count: int) -> Path:
    recording = Recording()
    fill(recording, count)
    path = bench.scratch / f"growth-{count}.data"
    path.write_bytes(recording.data)
    report = json.loads(output_of(bench.program, "explain", "--json", path))
    if (report["samples"], report["frames"]) != (recording.samples, 3 * recording.samples):
        raise BenchmarkError(f"{path.name}: not every sample has its three frames")
    return path


def command(bench: "Bench", path: Path, format_name: str) -> list[str | Path]:
    return [bench.program, "convert", path, "-o", bench.output, f"--format={format_name}"]


def cpu_seconds(arguments: list[str | Path]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    output_of(*arguments)
    return used() - before


def growth(bench: "Bench") -> None:
    scale = 100 if bench.tiny else 1
    heading("Growth", "CPU time of `convert` and its workers, for a count and for ten times it.")
    columns("What grows", "From", *[cell for name in FORMATS for cell in (name, "ten times")])
    worst = 0.0
    for fill, count in (mappings, 20_000), (processes, 20_000), (threads, 50_000), (stacks, 50_000):
        paths = [build(bench, fill, times * count // scale) for times in (1, 10)]
        cells = []
        for name in FORMATS:
            small, large = medians(bench.runs, *[
                functools.partial(cpu_seconds, command(bench, path, name)) for path in paths])
            cells += duration(small), f"{large / small:.1f}"
            worst = max(worst, large / small)
        row(fill.__name__, f"{count // scale:,}", *cells)

    heading("Memory and processes", "Peak memory of `convert`. Each process maps 50 pages of code.")
    columns("Processes", "One after another", "All alive at once")
    for count in 2_000 // scale, 20_000 // scale:
        fills = [functools.partial(processes, own_pages=50, exits=exits) for exits in (True, False)]
        row(f"{count:,}", *[megabytes(peak_bytes(*command(bench, build(bench, fill, count), "perf")))
                            for fill in fills])
    if worst > MOST_GROWTH:
        raise BenchmarkError(f"ten times the input cost {worst:.1f} times the CPU")
