"""Measures stitching against the truth: recordings with the largest copies, cut down afterwards."""

import json
import mmap
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import perf_file
from measure import (BenchmarkError, columns, duration, heading, medians, output_of, row,
                     seconds_of)

if TYPE_CHECKING:
    from benchmark import Bench

PROGRAMS = Path(__file__).resolve().parent / "programs"
WORKLOADS = ["clang", "gcc", "rust", "node", "recursion"]
WHOLE_BYTES, CUT_BYTES, SAMPLES_PER_ANCHOR = 65528, 8192, 50

_SAMPLE, _ATTR, _PIPE_HEADER_SIZE, _STACK_SIZE_IN_ATTR = 9, 64, 16, 88
_CONTEXT_USER = 2**64 - 512
# Fields of one word that precede the callchain, by their bit in sample_type.
_IDENTIFIER, _ID = 16, 6
_LEADING_FIELDS = [_IDENTIFIER, 0, 1, 2, 3, _ID, 9, 7, 8]

Chain = tuple[int, ...]


def _command(name: str, bench: "Bench") -> list[str | Path]:
    mode = ["-E"] if bench.tiny else ["-std=c++17", "-O2", "-c"]
    compile_arguments = [*mode, PROGRAMS / "heavy_headers.cc", "-o", "/dev/null"]
    program = bench.recordings / f"stitching-{name}"
    if name == "rust":
        output_of("rustc", "-O", "-g", PROGRAMS / "nested_lists.rs", "-o", program)
    elif name == "recursion":
        output_of("gcc", "-O2", "-g", PROGRAMS / "deep_recursion.c", "-o", program)
    # So few of gcc's chains are extended that in one compilation a single wrong one is about 0.5%.
    eight_times = ["sh", "-ec", 'for _ in 1 2 3 4 5 6 7 8; do "$@"; done', "sh"]
    return {"clang": ["clang++", *compile_arguments],
            "gcc": [*eight_times, "g++", *compile_arguments],
            "node": ["node", PROGRAMS / "nested_objects.js"]}.get(name, [program])


def _record(name: str, bench: "Bench") -> Path:
    """In pipe mode, which has no offsets to mend. The anchors' event is there, but never fires."""
    path = bench.recordings / f"stitching-{name}.whole"
    if not path.exists():
        print(f"recording {path}", file=sys.stderr)
        bench.recordings.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        seconds_of("perf", "record", "--quiet", "--mmap-pages=64M", "--buildid-mmap",
                   f"--call-graph=dwarf,{WHOLE_BYTES}", f"--freq={200 if bench.tiny else 2000}",
                   "--event=cpu-clock", f"--event=cpu-clock/name=unwindfs_anchor,period={2**50}/",
                   "--output=-", "--", *_command(name, bench), stdout=partial)
        partial.rename(path)
    return path


def _offset_after(fields: list[int], sample_type: int) -> int:
    return 8 + 8 * sum(sample_type >> bit & 1 for bit in fields)


def _cut(whole: Path, cut: Path) -> None:
    """Writes what perf would have with 8 KiB copies, and with one sample in 50 as an anchor."""
    with open(whole, "rb") as source, open(cut, "wb") as out:
        data = mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ)
        out.write(data[:_PIPE_HEADER_SIZE])
        attrs: list[bytearray] = []
        samples = 0
        for record in map(bytearray, perf_file.records(data, _PIPE_HEADER_SIZE, len(data))):
            if perf_file.kind(record) == _ATTR:
                if not attrs:
                    struct.pack_into("<I", record, 8 + _STACK_SIZE_IN_ATTR, CUT_BYTES)
                else:  # Its samples will be the first event's, so it needs that one's sample_type.
                    record[8 + 24:8 + 32] = attrs[0][8 + 24:8 + 32]
                attrs.append(record)
            elif perf_file.kind(record) == _SAMPLE:
                samples += 1
                if samples % SAMPLES_PER_ANCHOR:
                    _shrink(record, attrs[0])
                else:
                    [sample_type] = struct.unpack_from("<Q", attrs[0], 8 + 24)
                    field = _IDENTIFIER if sample_type >> _IDENTIFIER & 1 else _ID
                    at = _offset_after(_LEADING_FIELDS[:_LEADING_FIELDS.index(field)], sample_type)
                    record[at:at + 8] = attrs[1][-8:]
            out.write(record)


def _shrink(sample: bytearray, attr: bytearray) -> None:
    """callchain | abi | registers | size | stack | size in use"""
    def word(data: bytearray, at: int) -> int:
        return struct.unpack_from("<Q", data, at)[0]

    at = _offset_after(_LEADING_FIELDS, word(attr, 8 + 24))
    at += 8 + 8 * word(sample, at)
    at += 8 + (8 * word(attr, 8 + 80).bit_count() if word(sample, at) else 0)
    size = word(sample, at)
    if size > CUT_BYTES:
        used = min(word(sample, at + 8 + size), CUT_BYTES)
        sample[at + 8 + CUT_BYTES:at + 16 + size] = struct.pack("<Q", used)
        struct.pack_into("<Q", sample, at, CUT_BYTES)
        struct.pack_into("<H", sample, 6, len(sample))


def chains_of(view: Path) -> Iterator[tuple[bytes, Chain, Chain]]:
    """Each sample's task and time, its own user frames, and its inferred ones."""
    data = view.read_bytes()
    header = perf_file.Header(data)
    [attrs_offset] = struct.unpack_from("<Q", data, 24)
    [sample_type] = struct.unpack_from("<Q", data, attrs_offset + 24)
    task = _offset_after(_LEADING_FIELDS[:2], sample_type)
    at = _offset_after(_LEADING_FIELDS, sample_type)
    for record in perf_file.records(data, header.data_offset, header.data_end):
        if perf_file.kind(record) != _SAMPLE:
            continue
        entries = struct.unpack_from(f"<{struct.unpack_from('<Q', record, at)[0]}Q", record, at + 8)
        marks = [i for i, entry in enumerate(entries) if entry == _CONTEXT_USER]
        first, second, *_ = *marks, len(entries), len(entries)
        yield record[task:task + 16], entries[first + 1:second], entries[second + 1:]


def _judge(view: Path, unstitched: Path, truth: Path) -> tuple[int, int]:
    """How many chains were extended, and how many of those have a frame that the truth has not."""
    # A JIT's callers may be marked as inferred without any stitching.
    before = {key: (own, own + inferred) for key, own, inferred in chains_of(unstitched)}
    known = {key: own + inferred for key, own, inferred in chains_of(truth)}
    extended = wrong = 0
    for key, own, inferred in chains_of(view):
        own_before, cut = before[key]
        if known[key][:len(cut)] != cut:
            raise BenchmarkError("a cut sample's own frames differ from the uncut one's")
        if own != own_before:
            raise BenchmarkError("stitching changed the frames that are not marked as inferred")
        chain = own + inferred
        extended += chain != cut
        wrong += chain != known[key][:len(chain)]
    return extended, wrong


def stitching(bench: "Bench") -> None:
    heading("Stitching",
            f"Recorded at 2 kHz with {WHOLE_BYTES}-byte copies, then cut to {CUT_BYTES} but for one "
            f"sample in {SAMPLES_PER_ANCHOR}. An extended chain is right if every frame is that of "
            "the uncut sample. Times are of `convert` with `stitch=off` and with `auto`.")
    columns("Workload", "Stacks", "Reach a root, uncut", "cut", "stitched", "Extended", "Wrong",
            "Wholly right", "Estimated error", "Off", "Stitching adds")
    cut, unstitched, truth = (bench.scratch / f"{name}.data" for name in ("cut", "unstitched", "truth"))
    for name in WORKLOADS:
        whole = _record(name, bench)
        _cut(whole, cut)

        def report(path: Path, mode: str) -> dict:
            return json.loads(output_of(bench.program, "explain", "--json", path, "--stitch", mode))

        def convert(path: Path, mode: str, output: Path = bench.output) -> float:
            output.unlink(missing_ok=True)
            return seconds_of(bench.program, "convert", path, "--stitch", mode, "-o", output)

        convert(whole, "off", truth)
        off, on = medians(bench.runs, lambda: convert(cut, "off", unstitched),
                          lambda: convert(cut, "auto"))
        extended, wrong = _judge(bench.output, unstitched, truth)
        reports = [report(whole, "off"), report(cut, "off"), report(cut, "auto")]
        stitched = reports[-1]["stitched"]
        if stitched["samples"] != extended:
            raise BenchmarkError(f"{name}: the report and the view differ on what was extended")
        estimate = stitched["estimated_error"]
        row(name, f"{reports[-1]['stacks']:,}", *(f"{each['root_share']:.1%}" for each in reports),
            f"{extended:,}", wrong, f"{1 - wrong / extended:.2%}" if extended else "-",
            "-" if estimate is None else f"{estimate:.2%}", duration(off), f"{on / off - 1:.0%}")
