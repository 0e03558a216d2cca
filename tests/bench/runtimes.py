"""The section `runtimes`: how many stacks of each language are whole and named, beside perf's."""

import re
import shlex
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from measure import TOOLS, BenchmarkError, columns, heading, output_of, row

PROGRAMS = Path(__file__).resolve().parent / "programs/runtimes"
# Where the stacks of a process, a thread and a goroutine start.
ROOT = re.compile(r"_start|_dl_start_user|[_A-Z]*clone3?|runtime\.(goexit|mstart|rt0_go)(\.abi0)?")
FRAME = re.compile(r"\s+([0-9a-f]+) (.*?)(?:\+0x[0-9a-f]+)? \(([^()]*(?:\(deleted\))?)\)")


class Runtime(NamedTuple):
    name: str
    command: str
    build: str = "true"
    options: str = "--call-graph dwarf"
    has_dump: bool = False


RUNTIMES = [
    Runtime("C and C++", "./words", "g++ -O2 words.cc -o words"),
    Runtime("Rust", "./words", "rustc -O words.rs"),
    Runtime("Go", "./words", "{tools}/go/bin/go build words.go"),
    Runtime("Go, -s -w", "./words", "{tools}/go/bin/go build -ldflags='-s -w' words.go"),
    Runtime("Java", "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
            "-XX:+DumpPerfMapAtExit Words", "javac Words.java", "--call-graph dwarf,32768"),
    Runtime("node, map", "node --perf-basic-prof --interpreted-frames-native-stack words.js",
            options="--call-graph dwarf,16384"),
    Runtime("node, jitdump", "node --perf-prof --perf-prof-unwinding-info "
            "--interpreted-frames-native-stack words.js",
            options="--call-graph dwarf,16384 -k mono", has_dump=True),
    Runtime("Python 3.12", "{tools}/python3.12/bin/python3 -X perf words.py",
            options="--call-graph dwarf,16384"),
    Runtime("Python 3.14, jitdump", "{tools}/python3.14/bin/python3 -X perf_jit words.py",
            options="--call-graph dwarf,16384 -k mono", has_dump=True),
]


def stacks_of(script: str) -> list[list[str]]:
    """The names of each sample's user frames, leaf first."""
    stacks = []
    for sample in filter(str.strip, script.split("\n\n")):
        frames = filter(None, map(FRAME.fullmatch, sample.strip("\n").split("\n")[1:]))
        # This also drops the address -1, with which perf ends some chains.
        stacks.append([frame[2] for frame in frames if int(frame[1], 16) < 1 << 63])
    return stacks


def shares(stacks: list[list[str]], total: int) -> list[str]:
    rooted = sum(bool(stack and ROOT.fullmatch(stack[-1])) for stack in stacks)
    named = sum(bool(stack) and "[unknown]" not in stack for stack in stacks)
    return [f"{rooted / total:.1%}", f"{named / total:.1%}"]


def measure(runtime: Runtime, program: Path, directory: Path) -> None:
    def run(command: str) -> str:
        line = command.format(tools=shlex.quote(str(TOOLS)))
        return output_of("bash", "-c", f"cd {shlex.quote(str(directory))} && {line}")

    perf = "HOME=$PWD {tools}/perf/bin/perf"
    run(f"unset GOROOT; export CGO_ENABLED=0; {runtime.build}")
    run(f"{perf} record -q -o raw.data -e cpu-clock -F 499 {runtime.options} {runtime.command}")
    pid = run(f"{perf} script -G -F pid -i raw.data").split()[0]
    try:
        ours = stacks_of(run(f"HOME=$PWD {shlex.quote(str(program))} convert raw.data "
                             "--format script -o -"))
        if runtime.has_dump:
            run(f"{perf} inject --jit -i raw.data -o injected.data && mv injected.data raw.data")
        perfs = stacks_of(run(f"{perf} script --no-inline --max-stack 1000 -i raw.data"))
    finally:
        for pattern in f"perf-{pid}.map", f"jit-{pid}.dump", f"jitted-{pid}-*.so":
            for path in Path("/tmp").glob(pattern):
                path.unlink()
    total = sum(map(bool, ours))
    if len(ours) != len(perfs) or total == 0:
        raise BenchmarkError(f"{runtime.name}: we read {len(ours)} samples, and perf {len(perfs)}")
    row(runtime.name, f"{total:,}", *shares(ours, total), *shares(perfs, total))


def runtimes(bench: Any) -> None:
    for tool in "perf", "go", "python3.12", "python3.14":
        if not (TOOLS / tool).is_dir():
            raise BenchmarkError(f"run scripts/install-tools {tool}")
    heading("Runtimes",
            f"Recorded and read by {output_of(TOOLS / 'perf/bin/perf', '--version').strip()}, which "
            "gets `perf inject --jit` for a jitdump. A stack is rooted when its outermost frame "
            "starts a process, thread or goroutine, and named when all its user frames have names.")
    columns("Runtime", "Stacks", "Rooted", "Named", "perf: rooted", "perf: named")
    for runtime in RUNTIMES:
        directory = bench.scratch / "runtime"
        shutil.rmtree(directory, ignore_errors=True)
        measure(runtime, bench.program, shutil.copytree(PROGRAMS, directory))
