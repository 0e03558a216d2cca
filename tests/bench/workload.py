"""A recording, and other people's tools run on it. Each is checked to have read every sample."""

import functools
import json
import re
from pathlib import Path

import perf_file
from measure import NEWEST_PERF, AtLeast, BenchmarkError, output_of, read_seconds, seconds_of

REPORT = "perf", "report", "--stdio", "--no-inline", "--no-children", "-i"


def count_samples(path, perf="perf"):
    found = re.search(r"SAMPLE events:\s*(\d+)", output_of(perf, "report", "--stats", "-i", path))
    return int(found[1]) if found else 0


class Workload:
    def __init__(self, path, scratch, peer_limit):
        self.path = path
        self.name = path.stem
        self.size = path.stat().st_size
        self._scratch = scratch
        self._injected = scratch / "injected.data"
        self._peer_limit = peer_limit
        with open(path, "rb") as file:
            self._header = perf_file.Header(file.read(4096))
        self.compressed = self._header.compressed

    @functools.cached_property
    def samples(self):
        return count_samples(self.path)

    def check_read_all(self, reader, count):
        if count != self.samples or count == 0:
            raise BenchmarkError(f"{reader} read {count} of {self.name}'s {self.samples} samples")

    def warm(self):
        read_seconds(self.path)

    def cat(self):
        return seconds_of("cat", self.path)

    def samply(self, program, with_names=False):
        return seconds_of(program, "import", "-s", "-o", self._scratch / "samply.json", self.path,
                          *(["--unstable-presymbolicate"] if with_names else []))

    def has_samply_names(self) -> bool:
        """`import` of samply 0.13.1 takes the option for names, and ignores it."""
        names = self._scratch / "samply.syms.json"
        return names.exists() and bool(json.loads(names.read_bytes())["string_table"])

    def check_samply(self):
        """Looks at the last run's profile. samply exits with 0 even when it has read nothing."""
        threads = json.loads((self._scratch / "samply.json").read_bytes())["threads"]
        self.check_read_all("samply", sum(thread["samples"]["length"] for thread in threads))

    def prepare_inject(self) -> tuple[str | Path, ...]:
        """Clears what the last run left, and returns the command."""
        self._injected.unlink(missing_ok=True)
        return NEWEST_PERF, "inject", "--convert-callchain", "-i", self.path, "-o", self._injected

    def inject(self) -> float:
        return seconds_of(*self.prepare_inject())

    def check_inject(self) -> None:
        self.check_read_all("perf inject", count_samples(self._injected, NEWEST_PERF))

    def perf_script(self):
        """Too slow to repeat."""
        text = self._scratch / "script.txt"
        seconds = seconds_of("perf", "script", "--no-inline", "-i", self.path, stdout=text,
                             limit=self._peer_limit)
        if not isinstance(seconds, AtLeast):
            self.check_read_all("perf script", int(output_of("grep", "-c", " cpu-clock", text)))
        text.unlink()
        return seconds

    def zstd_test(self):
        return seconds_of("zstd", "-qt", self._zstd_stream)

    @functools.cached_property
    def _zstd_stream(self):
        path = self._scratch / f"{self.name}.zst"
        path.write_bytes(perf_file.zstd_stream(self.path.read_bytes(), self._header))
        return path
