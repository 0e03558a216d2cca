"""The section on questions about a month of windows."""

import contextlib
import datetime
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from measure import (TOOLS, BenchmarkError, columns, duration, heading, medians, megabytes, output_of,
                     peak_bytes, ratio, row, seconds_of)

FIRST_DAY = datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc)
WINDOWS_A_DAY = 288
LOAD = """
timeout "$1" python3 -c 'import json, re
while True: re.sub("[0-9]+", "n", json.dumps(sorted(json.loads(json.dumps(list(range(9999)))))))' &
timeout "$1" sh -c 'while :; do echo "#include <regex>" | g++ -x c++ -fsyntax-only -
                                tar c /usr/include 2>&1 | gzip | wc -c; done' >/dev/null
wait
"""


def busy_host(bench):
    """The profile that windows draw their samples from. It is recorded if it is missing."""
    pool = bench.recordings / ".history/pool.data"
    if not pool.exists():
        pool.parent.mkdir(parents=True, exist_ok=True)
        output_of(bench.program, "record", "-o", pool, "-a", "--all-cgroups", "-e", "cpu-clock:I", "-F",
                  "999", "--", "sh", "-c", LOAD, "sh", "1" if bench.tiny else "20")
    return pool


class History:
    """The windows, and the pprof files of their first days. They are made if they are missing."""

    def __init__(self, bench):
        self.bench = bench
        self.days, self.pprof_days, self.samples = (3, 1, 20) if bench.tiny else (30, 3, 2850)
        self.root = bench.recordings / ".history"  # The other sections list the recordings.
        self.windows, self.pprofs = self.root / "windows", self.root / "pprofs"
        self.cache = bench.scratch / "sums"
        if not (self.root / "done").exists():
            self._make()

    def _make(self):
        program, pool = self.bench.program, busy_host(self.bench)
        self.pprofs.mkdir(parents=True, exist_ok=True)
        output_of(self.bench.helper("windows"), pool, self.windows, f"{FIRST_DAY.timestamp():.0f}",
                  str(self.days * WINDOWS_A_DAY), str(self.samples))
        first = sorted(self.windows.glob("*/*"))[:self.pprof_days * WINDOWS_A_DAY]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda at: output_of(program, "convert", first[at], "-o",
                                                  self.pprofs / f"{at:04}.pb.gz"), range(len(first))))
        # As `eager` would have, the daemon audits each window once.
        with self.mounted() as views, ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda path: path.open("rb").close(), views.glob("*/*")))
        (self.root / "done").touch()

    @contextlib.contextmanager
    def mounted(self):
        with self.bench.mounted(f"--cache={self.root / 'daemon'}", source=self.windows) as views:
            yield views

    def top(self, directory, *options):
        return self.bench.program, "top", directory, f"--cache={self.cache}", "--json", *options

    def first(self, *command):
        shutil.rmtree(self.cache, ignore_errors=True)
        return seconds_of(*command, stdout=self.bench.output)

    def answer(self):
        return json.loads(self.bench.output.read_text())


def time_at(days):
    return (FIRST_DAY + datetime.timedelta(days=days)).isoformat()


def peak_of(*command):
    return megabytes(peak_bytes("sh", "-c", 'exec "$@" >/dev/null', "sh", *command))


def ask_month(history, directory):
    """The seconds of the first question, and then of each other."""
    times = {"The first, by function": history.first(*history.top(directory))}
    answer = history.answer()
    if answer["samples"] != history.days * WINDOWS_A_DAY * history.samples:
        raise BenchmarkError("top did not count every sample")
    hottest = next(row["name"] for row in answer["rows"] if row["name"].isidentifier())
    middle = time_at(history.days / 2)
    for label, options in {
        "Another range, of 60% of it": ("--from", time_at(history.days * 0.2 + 0.41),
                                        "--to", time_at(history.days * 0.8 + 0.41)),
        "`--focus`": ("--focus", hottest),
        "`--callers`": ("--callers", hottest),
        "`--by line`": ("--by", "line"),
        "`--by pid`": ("--by", "pid"),
        "`--by cgroup`": ("--by", "cgroup"),
        "`--by time --focus`": ("--by", "time", "--focus", hottest),
        "One half against the other": ("--from", middle, "--base-from", time_at(0), "--base-to", middle),
    }.items():
        times[label] = seconds_of(*history.top(directory, *options))
    return times


def against_pprof(history):
    first_days = "--to", time_at(history.pprof_days)

    def through_new_mount() -> float:
        with history.mounted() as views:
            return history.first(*history.top(views, *first_days))

    ours = history.top(history.windows, *first_days)
    mounted, first = medians(3, through_new_mount, lambda: history.first(*ours))
    total = history.answer()["total"]
    usage = history.bench.scratch / "usage"
    go = shutil.which("go", path=TOOLS / "go/bin") or "go"
    pprof = go, "tool", "pprof", "-top", "-unit=ns", "-symbolize=none"
    files = sorted(history.pprofs.iterdir())
    seconds_of(*pprof, files[0])  # A newer go builds the tool at its first use.
    theirs = seconds_of("time", "--format=%M", "--output", usage, *pprof, *files,
                        stdout=history.bench.output)
    if f"of {total}ns total" not in history.bench.output.read_text():
        raise BenchmarkError("pprof's total is not that of top")
    print(f"\nThe first {history.pprof_days * WINDOWS_A_DAY} windows. The pprof of "
          f"{output_of(go, 'version').split()[2]} reads their pprof files, and must find the same total.\n")
    columns("Command", "Time", "Over that of top", "Peak memory")
    shutil.rmtree(history.cache)
    row("`top`, a first question", duration(first), ratio(first, first), peak_of(*ours))
    row("The same, through the mount", duration(mounted), ratio(mounted, first), "-")
    row("`go tool pprof -top`", duration(theirs), ratio(theirs, first),
        megabytes(int(usage.read_text()) << 10))


def one_hour(history):
    """Of the last day, in a history that has only that day and in the whole."""
    short = history.bench.scratch / "short"
    day = max(history.windows.iterdir())
    shutil.copytree(day, short / day.name)
    hour = "--from", time_at(history.days - 0.5), "--to", time_at(history.days - 0.5 + 1 / 24)
    print("\nA question about one hour.\n")
    columns("History", "First", "Again", "Again, through the mount")
    for label, windows, mount in (("1 day", short, history.bench.mounted(source=short)),
                                  (f"{history.days} days", history.windows, history.mounted())):
        command = history.top(windows, *hour)
        times = medians(history.bench.runs, lambda: history.first(*command), lambda: seconds_of(*command))
        with mount as views:
            history.first(*history.top(views, *hour))
            times += medians(history.bench.runs, lambda: seconds_of(*history.top(views, *hour)))
        row(label, *map(duration, times))
    shutil.rmtree(short)


def month(history):
    direct = ask_month(history, history.windows)
    with history.mounted() as views:
        mounted = ask_month(history, views)
    columns("Question", "In a directory", "Times as fast", "Through the mount", "Times as fast")
    firsts = next(iter(direct.values())), next(iter(mounted.values()))
    for label, seconds in direct.items():
        row(label, duration(seconds), ratio(firsts[0], seconds),
            duration(mounted[label]), ratio(firsts[1], mounted[label]))


def memory(history):
    """Rows by pid take the most, so that is the first question here."""
    shutil.rmtree(history.cache, ignore_errors=True)
    first, *later = (peak_of(*history.top(history.windows, "--by", by))
                     for by in ("pid", "pid", "line", "function"))
    kept = sum(path.stat().st_size for path in history.cache.glob("views/*"))
    print(f"\nThe sums take {megabytes(kept)}. Peak memory is {first} for a first question by pid; "
          "after it, {} by pid, {} by line and {} by function.".format(*later))


def top(bench):
    history = History(bench)
    size = sum(len(path.read_bytes()) for path in history.windows.glob("*/*"))
    subprocess.run("sync")
    heading("Questions about a month",
            f"{history.days * WINDOWS_A_DAY:,} distinct windows of {history.samples:,} samples, "
            f"{megabytes(size)} in all, drawn from a recording of a busy host by windows_bench.cc. "
            "Each question is asked once, and the first has no sums.")
    for part in month, memory, against_pprof, one_hour:
        part(history)
