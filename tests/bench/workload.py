"""A recording, and other people's tools run on it. Each is checked to have read every sample."""

import functools
import json
import re
import struct

from measure import AtLeast, BenchmarkError, output_of, read_seconds, seconds_of

_RECORD_COMPRESSED = 81
_RECORD_COMPRESSED2 = 83
_FEATURE_COMPRESSED = 27


def count_samples(path):
    found = re.search(r"SAMPLE events:\s*(\d+)", output_of("perf", "report", "--stats", "-i", path))
    return int(found[1]) if found else 0


class Workload:
    def __init__(self, path, scratch, peer_limit):
        self.path = path
        self.name = path.stem
        self.size = path.stat().st_size
        self._scratch = scratch
        self._peer_limit = peer_limit
        with open(path, "rb") as file:
            header = struct.unpack("<8s9Q", file.read(80))
        self._data_offset, self._data_size = header[5:7]
        self.compressed = bool(header[9] >> _FEATURE_COMPRESSED & 1)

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

    def samply(self, program):
        return seconds_of(program, "import", "-s", "-o", self._scratch / "samply.json", self.path)

    def check_samply(self):
        """Looks at the last run's profile. samply exits with 0 even when it has read nothing."""
        threads = json.loads((self._scratch / "samply.json").read_bytes())["threads"]
        self.check_read_all("samply", sum(thread["samples"]["length"] for thread in threads))

    @functools.cached_property
    def perf_script_seconds(self):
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
        """The payloads of the compressed records, joined."""
        path = self._scratch / f"{self.name}.zst"
        with open(self.path, "rb") as source, open(path, "wb") as stream:
            source.seek(self._data_offset)
            while source.tell() < self._data_offset + self._data_size:
                kind, _, size = struct.unpack("<IHH", source.read(8))
                payload = source.read(size - 8)
                if kind == _RECORD_COMPRESSED:
                    stream.write(payload)
                elif kind == _RECORD_COMPRESSED2:
                    stream.write(payload[8 : 8 + struct.unpack_from("<Q", payload)[0]])
            # perf never ends its frame, which zstd takes for damage. This is an empty last block.
            stream.write(b"\x01\x00\x00")
        return path
