"""The section on questions across an archive."""

import ctypes
import json
import shutil
import struct
import subprocess
import time

from measure import (BenchmarkError, columns, duration, heading, medians, megabytes, output_of,
                     peak_bytes, ratio, row, seconds_of)

INTERVAL_S = 15 * 60
LOAD = """
timeout "$1" python3 -c 'import json, re
while True: re.sub("[0-9]+", "n", json.dumps(sorted(json.loads(json.dumps(list(range(9999)))))))' &
timeout "$1" sh -c 'while :; do echo "#include <regex>" | g++ -x c++ -fsyntax-only -
                                tar c /usr/include 2>&1 | gzip | wc -c; done' >/dev/null
wait
"""


def record_host(bench, name, seconds):
    """A busy host, with no clock data: its times are those of its file."""
    raw = bench.recordings / f"{name}.data"
    if not raw.exists():
        bench.recordings.mkdir(parents=True, exist_ok=True)
        output_of("perf", "record", "-q", "-N", "-a", "-e", "cpu-clock", "-F", "499", "-o", raw,
                  "--call-graph", "dwarf", "--", "sh", "-c", LOAD, "sh", str(seconds))
    made = {}
    for form in "perf", "pprof":
        made[form] = bench.scratch / f"{name}.{form}"
        output_of(bench.program, "convert", raw, "--format", form, "-o", made[form])
    return made


def as_another_recording(profile, date_s):
    """Copies count once, so this gives its trailer a new id and date, and then a new checksum."""
    (start,) = struct.unpack_from("<Q", profile, len(profile) - 16)
    changed = bytearray(profile[:-8])
    struct.pack_into("<QQQ", changed, start + 32, date_s, 0, date_s * 10**9)
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.argtypes, checksum.restype = (ctypes.c_char_p, ctypes.c_size_t), ctypes.c_uint64
    return changed + struct.pack("<Q", checksum(bytes(changed), len(changed)))


def top(bench):
    count, kinds, seconds = (20, 1, 1) if bench.tiny else (1000, 4, 6)
    hosts = [record_host(bench, f"host-{kind}", seconds) for kind in range(kinds)]
    archive, pprofs = bench.scratch / "archive", bench.scratch / "pprofs"
    for directory in archive, pprofs:
        directory.mkdir()
    now = int(time.time())
    for index in range(count):
        made = hosts[index % kinds]
        (archive / f"{index:04}.data").write_bytes(
            as_another_recording(made["perf"].read_bytes(), now - index * INTERVAL_S))
        shutil.copy(made["pprof"], pprofs / f"{index:04}.pb.gz")

    whole = bench.program, "top", archive
    ten = (*whole, "--from", f"-{14.5 * INTERVAL_S}s", "--to", f"-{4.5 * INTERVAL_S}s")
    theirs = "go", "tool", "pprof", "-top", "-unit=ns", *sorted(pprofs.iterdir())
    answer = json.loads(output_of(*whole, "--json"))
    if answer["profiles"] != count or json.loads(output_of(*ten, "--json"))["profiles"] != 10:
        raise BenchmarkError("top did not read the profiles that it should")

    def pprof():
        took = seconds_of(*theirs, stdout=bench.output)
        if f"of {answer['total']}ns total" not in bench.output.read_text():
            raise BenchmarkError("pprof's total is not that of top")
        return took

    subprocess.run("sync")
    ours, part, other = medians(bench.runs, lambda: seconds_of(*whole), lambda: seconds_of(*ten), pprof)
    heading("Questions across an archive",
            f"{count:,} profiles, which have the samples of {kinds} recordings of a busy "
            f"host, with {answer['samples'] // count:,} samples each and 15 minutes between them. "
            "`go tool pprof -top` reads their pprof files, and must find the same total.")
    columns("Command", "Time", "Over that of top", "Peak memory")
    row("`top`", duration(ours), ratio(ours, ours), megabytes(peak_bytes("sh", "-c", 'exec "$@" >/dev/null', "sh", *whole)))
    row("`top`, with a range that covers 10", duration(part), ratio(part, ours), "-")
    row("`go tool pprof -top`", duration(other), ratio(other, ours), "-")
    for directory in archive, pprofs:
        shutil.rmtree(directory)
