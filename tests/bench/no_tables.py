"""Measures unwinding by instructions against the truth: the same samples, with their tables."""

import json
import mmap
import re
import shutil
import struct
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import perf_file
from emulated import SYSROOT, record_aarch64
from measure import (BenchmarkError, columns, duration, heading, medians, output_of, row,
                     seconds_of)
from stitching import Chain, chains_of

if TYPE_CHECKING:
    from benchmark import Bench

PROGRAMS = Path(__file__).resolve().parent / "programs"
WORKLOADS = ["gcc", "clang", "rustc", "python", "processes", "libc", "libc-i386", "libc-aarch64",
             "goto", "goto-i386", "goto-aarch64"]
_SOURCES = {"libc": "libc_calls.c", "goto": "interpreter.c"}

_MMAP2, _HAS_BUILD_ID, _ID_SIZE_AT, _ID_AT, _INODE_AT, _PATH_AT = 10, 1 << 14, 40, 44, 48, 72
_WIPED = r"\.(?:eh_frame|eh_frame_hdr|z?debug_frame|symtab|dynsym)"


def _command(name: str, bench: "Bench") -> list[str | Path]:
    compile_arguments = [*(["-E"] if bench.tiny else ["-std=c++17", "-O2", "-c"]),
                         PROGRAMS / "heavy_headers.cc", "-o", "/dev/null"]
    program = bench.recordings / f"tables-{name}"
    stem, _, machine = name.partition("-")
    if stem in _SOURCES:
        compiler = {"": ["gcc"], "i386": ["gcc", "-m32"],
                    "aarch64": ["clang", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-pie",
                                "-nostdlib", SYSROOT / "lib/Scrt1.o", f"-I{SYSROOT}/include",
                                SYSROOT / "lib/libc.so.6"]}[machine]
        output_of(*compiler, "-O2", "-Wl,--build-id=sha1", PROGRAMS / _SOURCES[stem], "-o", program)
    repeat = ["sh", "-ec", f'for _ in $(seq {1 if bench.tiny else 6}); do "$@"; done', "sh"]
    return {"gcc": ["g++", *compile_arguments],
            "clang": ["clang++", *compile_arguments],
            "rustc": [*repeat, "rustc", "-O", "--emit=obj", PROGRAMS / "runtimes/words.rs", "-o",
                      program],
            "python": [*repeat, "python3", "-m", "ast", shutil.__file__],
            "processes": [*repeat, *repeat, *repeat, "sh", "-c", "ls -l /usr/bin | sort | gzip"],
            }.get(name, [program, "500" if bench.tiny else "10000"])


def _record(name: str, bench: "Bench") -> Path:
    path = bench.recordings / f"tables-{name}.whole"
    if not path.exists():
        print(f"recording {path}", file=sys.stderr)
        bench.recordings.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        command = _command(name, bench)
        if name.endswith("aarch64"):
            record_aarch64(Path(command[0]), [str(10**9)], 200 if bench.tiny else 5000, partial)
        else:
            seconds_of("perf", "record", "--quiet", "--mmap-pages=64M", "--buildid-mmap", "-N",
                       "--call-graph=dwarf,65528", f"--freq={200 if bench.tiny else 2000}",
                       "--event=cpu-clock", f"--output={partial}", "--", *command)
        partial.rename(path)
    return path


def _inverse(build_id: bytes) -> bytes:
    return bytes(byte ^ 0xff for byte in build_id)


def _wipe_binary(path: Path, build_id: bytes, copy: Path) -> None:
    image = bytearray(path.read_bytes().replace(build_id, _inverse(build_id)))
    for offset, size in re.findall(rf" {_WIPED} +\w+ +\w+ (\w+) (\w+)",
                                   output_of("readelf", "-SW", path)):
        image[int(offset, 16):int(offset, 16) + int(size, 16)] = bytes(int(size, 16))
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(image)


def _mapped_file(record: bytes) -> Path | None:
    path = Path(record[_PATH_AT:].partition(b"\0")[0].decode())
    if not path.is_absolute() or not path.is_file():
        return None
    with open(path, "rb") as file:
        return path if file.read(4) == b"\x7fELF" else None


def _wipe(whole: Path, wiped: Path, symfs: Path) -> None:
    """Copies every mapped file without its tables and symbols. The copies get other build ids or
    inodes, so that neither the originals nor their debug files are taken for them."""
    shutil.copyfile(whole, wiped)
    shutil.rmtree(symfs, ignore_errors=True)
    with open(wiped, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        header = perf_file.Header(data)
        at = header.data_offset
        for record in perf_file.records(data, at, header.data_end):
            if perf_file.kind(record) == _MMAP2 and (path := _mapped_file(record)):
                has_id = struct.unpack_from("<H", record, 4)[0] & _HAS_BUILD_ID
                start, size = (_ID_AT, record[_ID_SIZE_AT]) if has_id else (_INODE_AT, 8)
                identity = record[start:start + size]
                data[at + start:at + start + size] = _inverse(identity)
                if not (copy := symfs / path.relative_to("/")).exists():
                    _wipe_binary(path, identity if has_id else b"", copy)
            at += len(record)


def _judge(view: Path, truth: Path) -> Counter[str]:
    """The tables have their faults too. A chain that goes on from where theirs breaks off is only
    `longer` if it ends where most of its thread's do, and is otherwise `wrong`."""
    ends: dict[bytes, Counter[Chain]] = defaultdict(Counter)
    for key, known, _ in chains_of(truth):
        ends[key[:8]][known[-1:]] += 1
    verdicts: Counter[str] = Counter()
    for (key, chain, _), (_, known, _) in zip(chains_of(view), chains_of(truth), strict=True):
        if chain == known[:len(chain)]:
            verdicts["same" if chain == known else "shorter"] += 1
        else:
            [(root, _)] = ends[key[:8]].most_common(1)
            is_longer = known == chain[:len(known)] and known[-1:] != root == chain[-1:]
            verdicts["longer" if is_longer else "wrong"] += 1
    return verdicts


def no_tables(bench: "Bench") -> None:
    heading("Without unwind tables",
            "Each recording is converted with its binaries, and with copies of all of them that "
            "have no unwind tables and no symbols. A stack is still rooted if it has the same "
            "frames; each that is shorter or wrong is counted as if it had been rooted.")
    columns("Workload", "Stacks", "Rooted, with tables", "Frames analysed", "Longer", "Shorter",
            "Wrong", "Still rooted", "No wrong frame", "With tables", "Without")
    wiped, symfs, truth = (bench.scratch / name for name in ("wiped.data", "wiped", "truth.data"))
    for name in WORKLOADS:
        whole = _record(name, bench)
        _wipe(whole, wiped, symfs)
        inputs = [(whole, "--stitch=off"), (wiped, "--stitch=off", f"--symfs={symfs}")]

        def convert(arguments: tuple[str | Path, ...], output: Path) -> float:
            output.unlink(missing_ok=True)
            return seconds_of(bench.program, "convert", *arguments, "-o", output)

        times = medians(bench.runs, lambda: convert(inputs[0], truth),
                        lambda: convert(inputs[1], bench.output))
        verdicts = _judge(bench.output, truth)
        shorter, wrong = verdicts["shorter"], verdicts["wrong"]
        before, after = (json.loads(output_of(bench.program, "explain", "--json", *arguments))
                         for arguments in inputs)
        stacks, roots = before["stacks"], before["stops"]["reached_root"]
        if roots == 0 or after["analysed_frames"] <= before["analysed_frames"]:
            raise BenchmarkError(f"{name}: nothing was unwound, or nothing was wiped")
        still_rooted = min(roots - shorter - wrong, after["stops"]["reached_root"])
        row(name, f"{stacks:,}", f"{roots / stacks:.1%}", f"{after['analysed_frames']:,}",
            verdicts["longer"], shorter, wrong, f"{still_rooted / roots:.2%}",
            f"{1 - wrong / stacks:.2%}", *map(duration, times))
