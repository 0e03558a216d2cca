"""Measures unwindfs beside other tools, and prints Markdown. Run it as root, on a quiet machine."""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BenchmarkError, output_of, seconds_of
from sections import SECTIONS, describe_machine
from workload import Workload

HERE = Path(__file__).resolve().parent
WORKLOADS = ["gcc", "gcc-zstd", "clang", "python", "processes"]


class Bench:
    """The settings of one run, and the ways to start unwindfs."""

    def __init__(self, options, scratch):
        self.program = options.build / "unwindfs"
        self.samply = options.samply
        self.earlier = options.earlier
        self.runs = options.runs
        self.slow_peers = not options.no_slow_peers
        self.peer_limit = options.peer_limit
        self.tiny = options.tiny
        self.recordings = options.recordings or scratch / "recordings"
        self.scratch = scratch
        self.output = scratch / "output"  # Of the last conversion.
        self._options = options
        self._cache = scratch / "cache"
        self._known = {}

    def workload(self, name):
        """Records it if it is missing, and reads it into the page cache."""
        if name not in self._known:
            path = self.recordings / f"{name}.data"
            if not path.exists():
                print(f"recording {path}", file=sys.stderr)
                tiny = ["--tiny"] if self.tiny else []
                output_of(HERE / "record-workloads", *tiny, self.recordings, name)
                os.sync()
            self._known[name] = Workload(path, self.scratch, self.peer_limit)
        self._known[name].warm()
        return self._known[name]

    def workloads(self):
        return map(self.workload, self._options.workloads)

    def prepare_convert(self, workload, *options, keep_cache=False):
        """Clears what the last conversion left, and returns the command."""
        if not keep_cache:
            shutil.rmtree(self._cache, ignore_errors=True)
        self.output.unlink(missing_ok=True)
        return (self.program, "convert", workload.path, "-o", self.output,
                f"--cache={self._cache}", *options)

    def convert(self, *arguments, **settings):
        return seconds_of(*self.prepare_convert(*arguments, **settings))

    @contextlib.contextmanager
    def mounted(self, *options, program=None, source=None):
        """The recordings, with an empty cache. The daemon has exited by the end."""
        views = self.scratch / "views"
        views.mkdir(exist_ok=True)
        shutil.rmtree(self._cache, ignore_errors=True)
        daemon = subprocess.Popen([program or self.program, source or self.recordings, views, "-f",
                                   f"--cache={self._cache}", "--log-level=error", *options])
        try:
            while not views.is_mount():
                if daemon.poll() is not None:
                    raise BenchmarkError(f"cannot mount {views}")
                time.sleep(0.005)
            yield views
        finally:
            daemon.terminate()
            daemon.wait()

    def helper(self, name):
        """A section that is a program of its own."""
        return self._options.build / f"tests/bench/{name}_bench"


def parse_options():
    def path(text):
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"{', '.join(SECTIONS)} (default: all; scale records 10 GB)")
    parser.add_argument("--recordings", type=path, metavar="DIR",
                        help="reuse the recordings there, and add the missing ones")
    parser.add_argument("--workloads", type=lambda text: text.split(","), default=WORKLOADS,
                        metavar="NAME,...", help=f"default: {','.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--samply", default=shutil.which("samply"), metavar="PROGRAM",
                        help="default: the one on PATH, if any")
    parser.add_argument("--earlier", type=path, metavar="PROGRAM",
                        help="an earlier build, for the sections first and listing")
    parser.add_argument("--no-slow-peers", action="store_true",
                        help="do not run perf inject, script or report on the raw recordings")
    parser.add_argument("--peer-limit", type=float, metavar="SECONDS",
                        help="stop script and report after this long, and give lower bounds")
    parser.add_argument("--tiny", action="store_true",
                        help="use very small inputs, to try the benchmark out")
    parser.add_argument("--build", type=path, default=HERE.parent.parent / "build", metavar="DIR",
                        help="the build to measure (default: build)")
    options = parser.parse_intermixed_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"no section is named {name}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    return options


def main():
    options = parse_options()
    failed = False
    # /tmp may be in memory, where the cache would be quicker than on a user's disk.
    with tempfile.TemporaryDirectory(prefix="unwindfs-bench.", dir="/var/tmp") as scratch:
        bench = Bench(options, Path(scratch))
        describe_machine(bench)
        for name in options.sections or SECTIONS:
            start = time.monotonic()
            try:
                SECTIONS[name](bench)
            except BenchmarkError as error:
                print(f"\nFAILED: {error}", flush=True)
                failed = True
            print(f"[{name} took {time.monotonic() - start:.0f} s]", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
