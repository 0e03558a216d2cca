"""The benchmark's sections. Each takes a Bench and prints one table."""

import filecmp
import functools
import shutil
import statistics
import subprocess
from typing import Any

from always_on import always_on, long_streams
from debug_info import debug_info
from first_read import first
from fleet import fleet, static
from growth import growth
from listing import listing
from measure import (NEWEST_PERF, BenchmarkError, columns, duration, evict, heading, medians,
                     megabytes, output_of, peak_bytes, ratio, read_seconds, row, seconds_of)
from no_tables import no_tables
from page import page
from queries import top
from runtimes import runtimes
from stitching import stitching
from upstream import upstream
from workload import REPORT, Workload, count_samples


def _may_inject(bench: Any, workload: Workload) -> bool:
    """perf inject loses the user frames of a compressed recording."""
    return bench.slow_peers and NEWEST_PERF.exists() and not workload.compressed


def convert(bench):
    heading("Conversion against samply",
            "`convert --cache` into an empty cache, and `samply import -s`, which is asked for "
            "names with `--unstable-presymbolicate`. It cannot read a compressed recording.")
    columns("Workload", "Size", "Samples", "View", "With names", "samply", "times ours",
            "`names=off`", "samply", "times ours", "cat")
    leads = []
    for workload in bench.workloads():
        contenders = [workload.cat, functools.partial(bench.convert, workload, "--names=off"),
                      functools.partial(bench.convert, workload)]
        if bench.samply and not workload.compressed:
            contenders += [functools.partial(workload.samply, bench.samply, with_names)
                           for with_names in (True, False)]
        cat, bare, named, *samply = medians(bench.runs, *contenders)
        workload.check_read_all("unwindfs", count_samples(bench.output))
        if samply:
            workload.check_samply()
            leads.append((samply[0] / named, samply[1] / bare))
        cells = [cell for ours, theirs in zip((named, bare), samply or (None, None))
                 for cell in (duration(ours), duration(theirs), ratio(theirs, ours))]
        row(workload.name, megabytes(workload.size), f"{workload.samples:,}",
            megabytes(bench.output.stat().st_size), *cells, duration(cat))
    if leads:
        named, bare = map(statistics.geometric_mean, zip(*leads))
        print(f"\nBy geometric mean: {named:.1f} times as fast with names, {bare:.1f} without.")
        if not workload.has_samply_names():
            print("This samply looked up no names, though it was asked to.")


def peers(bench: Any) -> None:
    heading("Conversion against perf",
            "`perf inject --convert-callchain` is the newest perf's, from scripts/install-tools. "
            "It and `perf script --no-inline` ran once. A ratio is their time over ours, with names.")
    columns("Workload", "unwindfs", "perf inject", "ratio", "perf script", "ratio", "zstd -t",
            "ratio")
    for workload in bench.workloads():
        [ours] = medians(bench.runs, lambda: bench.convert(workload))
        inject = workload.inject() if _may_inject(bench, workload) else None
        if inject:
            workload.check_inject()
        others = (inject, workload.perf_script() if bench.slow_peers else None,
                  workload.zstd_test() if workload.compressed else None)
        row(workload.name, duration(ours),
            *(cell for theirs in others for cell in (duration(theirs), ratio(theirs, ours))))


def mount(bench):
    heading("Reading through the mount",
            "The first read is `cat` on a new mount with an empty cache. A repeat read is set "
            "against a plain file with the same bytes.")
    columns("Workload", "convert", "First read", "over convert", "Plain file", "Repeat read",
            "of plain speed", "once open")
    for workload in bench.workloads():
        def first_read():
            with bench.mounted() as views:
                return seconds_of("cat", views / workload.path.name)

        converting, reading = medians(bench.runs, lambda: bench.convert(workload), first_read)
        with bench.mounted() as views:
            view = views / workload.path.name
            if view.read_bytes() != bench.output.read_bytes():
                raise BenchmarkError(f"{workload.name}: the mount's view differs from convert's")
            plain, repeat = medians(10 * bench.runs, lambda: read_seconds(bench.output),
                                    lambda: read_seconds(view))
            open_plain, open_view = medians(
                10 * bench.runs, lambda: read_seconds(bench.output, count_opening=False),
                lambda: read_seconds(view, count_opening=False))
        row(workload.name, duration(converting), duration(reading), ratio(reading, converting),
            duration(plain), duration(repeat), f"{plain / repeat:.0%}",
            f"{open_plain / open_view:.0%}")


def rebuild(bench):
    heading("Rebuilding from the index",
            "The cache holds the recording's callchains, from a view under another filter.")
    columns("Workload", "Unwinding", "Rebuilding", "times as fast")
    for workload in bench.workloads():
        def from_index():
            bench.convert(workload, "--callchains=user")
            return bench.convert(workload, keep_cache=True)

        unwinding, rebuilding = medians(bench.runs, lambda: bench.convert(workload), from_index)
        row(workload.name, duration(unwinding), duration(rebuilding), ratio(unwinding, rebuilding))


def threads(bench):
    heading("Threads", "The two views are checked to be the same bytes.")
    columns("Workload", "1 thread", "2 threads", "times as fast")
    for workload in bench.workloads():
        single = bench.scratch / "single.data"

        def one_thread():
            seconds = bench.convert(workload, "--threads=1")
            bench.output.replace(single)
            return seconds

        one, two = medians(bench.runs, one_thread, lambda: bench.convert(workload, "--threads=2"))
        if not filecmp.cmp(single, bench.output, shallow=False):
            raise BenchmarkError(f"{workload.name}: 1 and 2 threads gave different bytes")
        row(workload.name, duration(one), duration(two), ratio(one, two))


def memory(bench):
    heading("Memory", "Peak resident sizes of `convert --cache` and its worker, added up.")
    columns("Workload", "Size", "Peak memory", "perf inject")
    for workload in bench.workloads():
        peak = max(peak_bytes(*bench.prepare_convert(workload)) for _ in range(2))
        perfs = "-"
        if _may_inject(bench, workload):
            perfs = megabytes(peak_bytes(*workload.prepare_inject()))
        row(workload.name, megabytes(workload.size), megabytes(peak), perfs)


def scale(bench):
    small, large = bench.workload("gcc"), bench.workload("gcc-x10")
    heading("Ten times the recording", "Both recordings are in the page cache, if they fit.")
    columns("Workload", "Size", "over gcc", "Time", "over gcc", "Peak memory")
    times = medians(bench.runs, lambda: bench.convert(small), lambda: bench.convert(large))
    for workload, seconds in zip((small, large), times):
        row(workload.name, megabytes(workload.size), f"{workload.size / small.size:.1f}",
            duration(seconds), f"{seconds / times[0]:.1f}",
            megabytes(peak_bytes(*bench.prepare_convert(workload))))
    _compare_cold(bench, [large])
    evict(large.path)


def cold(bench):
    _compare_cold(bench, bench.workloads())


def _compare_cold(bench, workloads):
    heading("Cold page cache", "The recording is evicted before each run. The binaries are not.")
    columns("Workload", "cat", "unwindfs", "over cat")
    for workload in workloads:
        def from_disk(contender):
            evict(workload.path)
            return contender()

        cat, ours = medians(bench.runs, lambda: from_disk(workload.cat),
                            lambda: from_disk(lambda: bench.convert(workload)))
        row(workload.name, duration(cat), duration(ours), ratio(ours, cat))


def folded(bench):
    heading("Folded stacks",
            "`convert --format folded` into an empty cache, with inlined frames. "
            "`perf script --no-inline` ran once, and its output has yet to be folded.")
    columns("Workload", "unwindfs", "perf script", "times as fast")
    for workload in bench.workloads():
        [ours] = medians(min(bench.runs, 3), lambda: bench.convert(workload, "--format=folded"))
        if bench.output.stat().st_size == 0:
            raise BenchmarkError(f"{workload.name}: the folded stacks are empty")
        perf = workload.perf_script() if bench.slow_peers else None
        row(workload.name, duration(ours), duration(perf), ratio(perf, ours))


def exports(bench: Any) -> None:
    workload = bench.workload("gcc-x4")
    heading("Exports", f"Of a profile of {workload.samples:,} samples.")
    columns("Format", "Time", "Peak memory", "File")
    bench.convert(workload)
    for name in "firefox", "pprof", "folded":
        export = bench.scratch / "export"
        command = bench.program, "convert", bench.output, f"--format={name}", "-o", export
        row(name, duration(seconds_of(*command)), megabytes(peak_bytes(*command)),
            megabytes(export.stat().st_size))
    evict(workload.path)


def report(bench):
    heading("perf report", "`perf report --stdio --no-inline --no-children`, run once on each.")
    columns("Workload", "Recording", "View", "times as fast")
    for workload in bench.workloads():
        bench.convert(workload)
        view = seconds_of(*REPORT, bench.output)
        raw = None
        if bench.slow_peers:
            raw = seconds_of(*REPORT, workload.path, limit=bench.peer_limit)
        row(workload.name, duration(raw), duration(view), ratio(raw, view))


def service(bench: Any) -> None:
    heading("perf report through the service's mount",
            "The same command on a cached view, under the service's options but for `eager`, and "
            "on a copy of that view on the disk.")
    columns("Workload", "On the disk", "Through the mount", "over the disk")
    for workload in bench.workloads():
        with bench.mounted("-o", "allow_other,readers=root") as views:
            view = views / workload.path.name
            shutil.copyfile(view, bench.output)
            disk, mounted = medians(3 * bench.runs, lambda: seconds_of(*REPORT, bench.output),
                                    lambda: seconds_of(*REPORT, view))
        row(workload.name, duration(disk), duration(mounted), ratio(mounted, disk))


def completeness(bench):
    heading("Complete callchains", "Each chain is set against that of `perf script --no-inline`.")
    chosen = bench.scratch / "chosen"
    chosen.mkdir(exist_ok=True)
    for workload in bench.workloads():
        (chosen / workload.path.name).unlink(missing_ok=True)
        (chosen / workload.path.name).symlink_to(workload.path)
    _run_program(bench.helper("completeness"), chosen)


def daemon(bench):
    print(flush=True)
    _run_program(bench.helper("daemon"), *(["200", "8"] if bench.tiny else []))


def _run_program(*command):
    if subprocess.call(command, stdin=subprocess.DEVNULL) != 0:
        raise BenchmarkError(f"{command[0]} failed")


def describe_machine(bench):
    facts = dict(line.split(":", 1) for line in output_of("lscpu").splitlines() if ":" in line)
    tools = filter(None, [bench.program, bench.earlier, "perf", shutil.which(NEWEST_PERF),
                          bench.samply])
    versions = ", ".join(output_of(tool, "--version").splitlines()[0] for tool in tools)
    memory_gib = int(output_of("free", "--bytes").split()[7]) / 2**30
    print(f"# Benchmark\n\n{facts['Model name'].strip()}, {output_of('nproc').strip()} cores, "
          f"{memory_gib:.0f} GiB, Linux {output_of('uname', '-r').strip()}; {versions}.\n"
          f"Medians of up to {bench.runs} interleaved runs, with a warm page cache unless stated.")


SECTIONS = {section.__name__: section for section in (
    convert, peers, mount, rebuild, threads, memory, cold, folded, exports, report, service, first, scale, growth,
    debug_info, always_on, long_streams,
    completeness, runtimes, stitching, no_tables, daemon, listing, top, page, upstream, static, fleet)}
