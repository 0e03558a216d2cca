"""Takes the place of perf for the section always_on, and writes a stream as fast as it is read.

usage: stand_in_perf.py wide STREAM SECONDS | week BINARIES DAYS LOG
"""

import json
import os
import struct
import sys
from pathlib import Path

from measure import family_of
from perf_file import kind, records

WIDE_CPUS = 64
PROCESSES_A_WEEK = 1_000_000
SECOND_NS = 10**9
_COMM, _EXIT, _FORK, _SAMPLE, _MMAP2 = 3, 4, 7, 9, 10
_ATTR, _ROUND, _FEATURE, _FINISHED_INIT = 64, 68, 80, 82


def _write(data: bytes | bytearray) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _say_ready() -> None:
    os.write(0, b"\n")


def _time_places(data: bytearray, start: int) -> list[tuple[int, int]]:
    """Where each time is from `start` on, and what it is. All events have the first's layout."""
    [fields] = struct.unpack_from("<Q", data, 16 + 8 + 24)
    in_sample = 8 + 8 * (fields & 0x10003).bit_count()  # After IDENTIFIER, IP and TID.
    from_end = 8 + 8 * (fields & 0x102C0).bit_count()  # Before ID, CPU, STREAM_ID and IDENTIFIER.
    places = []
    for record in records(data, start, len(data)):
        if kind(record) < _ATTR:
            places.append(start + (in_sample if kind(record) == _SAMPLE else len(record) - from_end))
        if kind(record) in (_FORK, _EXIT):
            places.append(start + 24)
        start += len(record)
    return [(at, time) for at in places if (time := struct.unpack_from("<Q", data, at)[0])]


def wide(stream: str, seconds: str) -> None:
    """Plays a real recording of this machine over and over, as if many CPUs had made it."""
    data = bytearray(Path(stream).read_bytes())
    start = 16
    for record in records(data, start, len(data)):
        start += len(record)
        if kind(record) == _FINISHED_INIT:
            break
    places = _time_places(data, start)
    first = min(time for _, time in places)
    squeeze = WIDE_CPUS / len(os.sched_getaffinity(0))
    places = [(at, int((time - first) / squeeze)) for at, time in places]
    length = max(time for _, time in places) + 1
    _write(data[:start])
    _say_ready()
    for begin in range(first, first + int(seconds) * SECOND_NS, length):
        for at, time in places:
            struct.pack_into("<Q", data, at, begin + time)
        _write(memoryview(data)[start:])


def _record(record_kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", record_kind, misc, 8 + len(body)) + body


def _usage() -> tuple[int, int]:
    """Of the recorder and its workers: the peak resident bytes of each, summed, and descriptors."""
    resident = descriptors = 0
    for pid in family_of(os.getppid()):
        try:
            status = Path(f"/proc/{pid}/status").read_text()
            if pid != os.getpid() and "VmHWM:" in status:
                resident += int(status.split("VmHWM:")[1].split()[0]) << 10
                descriptors += len(os.listdir(f"/proc/{pid}/fd"))
        except OSError:  # It has exited.
            pass
    return resident, descriptors


def week(binaries: str, days: str, log: str) -> None:
    """Short processes, one after another. Each maps a binary, and every fourth has a sample."""
    programs = json.loads(Path(binaries).read_text())
    fields = 0x3127  # IP, TID, TIME, CALLCHAIN, PERIOD, REGS_USER and STACK_USER.
    attr = struct.pack("<IIQQQQQ32xQI36x", 1, 128, 0, 1, fields, 0, 1 << 18, 0x1C0, 64)
    _write(b"PERFILE2" + struct.pack("<Q", 16) + _record(_ATTR, 0, attr + struct.pack("<Q", 1))
           + _record(_FEATURE, 0, struct.pack("<QI12s", 6, 12, b"x86_64"))
           + _record(_FINISHED_INIT, 0, b""))
    _say_ready()
    base, stack, parent = 0x5555_0000_0000, 0x7FFD_0000_0000, 5_000_000
    a_day = PROCESSES_A_WEEK // 7
    peaks = []
    for day in range(int(days)):
        out = bytearray()
        peak = 0, 0
        for number in range(day * a_day, (day + 1) * a_day):
            time = SECOND_NS + number * 86_400 * SECOND_NS // a_day
            pid = parent + 1 + number
            # Binaries come into use and go out of it.
            path, build_id, offset = programs[(number // 350 + number % 23) % len(programs)]
            name = path.encode().ljust(len(path) // 8 * 8 + 8, b"\0")
            task = struct.pack("<IIIIQ", pid, parent, pid, parent, time)
            own = struct.pack("<IIQ", pid, pid, time)
            out += _record(_FORK, 0, task + own)
            out += _record(_COMM, 1 << 13, own[:8] + b"job\0\0\0\0\0" + own)
            out += _record(_MMAP2, 2 | 1 << 14, own[:8] + struct.pack(
                "<QQQB3x20sII", base, 0x2000, 0, 20, bytes.fromhex(build_id), 5, 2) + name + own)
            if number % 4 == 0:
                out += _record(_SAMPLE, 2, struct.pack("<Q", base + offset) + own + struct.pack(
                    "<7Q64xQ", 1, 0, 2, stack, stack, base + offset, 64, 64))
            out += _record(_EXIT, 0, task + own)
            if number % 100 == 0:
                _write(out + _record(_ROUND, 0, b""))
                out.clear()
            if number % 5000 == 0:
                peak = tuple(map(max, peak, _usage()))
        _write(out)
        peaks.append(peak)
    Path(log).write_text(json.dumps(peaks))


if __name__ == "__main__":
    {"wide": wide, "week": week}[sys.argv[1]](*sys.argv[2:])
