"""The section `upstream`: what unwindfs and `perf inject --convert-callchain` make of one input.

Both outputs are judged in the same way, and by perf wherever perf can tell.
"""

import json
import shlex
import shutil
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from measure import NEWEST_PERF, BenchmarkError, columns, heading, output_of, row
from runtimes import ROOT, stacks_of

PROGRAMS = shlex.quote(str(Path(__file__).resolve().parent / "programs"))
DWARF = "-e cpu-clock --call-graph dwarf"


class Shell:
    """Runs commands in one directory. `perf` is the newest, and `old_perf` the system's."""

    def __init__(self, program: Path, directory: Path) -> None:
        self.directory = directory
        self._preamble = f"""export HOME=$PWD
            unwindfs() {{ {shlex.quote(str(program))} "$@"; }}
            perf() {{ {shlex.quote(str(NEWEST_PERF))} "$@"; }}
            old_perf() {{ command perf "$@"; }}
            record() {{ perf record -q --no-bpf-event -F 999 -o raw "$@"; }}
            old_record() {{ old_perf record -q --no-bpf-event -o raw "$@"; }}
            """

    def attempt(self, command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["bash", "-c", self._preamble + command], cwd=self.directory,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace")

    def run(self, command: str) -> str:
        result = self.attempt(command)
        if result.returncode != 0:
            raise BenchmarkError(f"{command}: exit {result.returncode}\n{result.stderr[-2000:]}")
        return result.stdout


def _stacks(shell: Shell) -> list[list[str]]:
    return stacks_of(shell.run("perf script --no-inline --max-stack 1000 -i out"))


def rooted(shell: Shell) -> str:
    stacks = _stacks(shell)
    count = sum(bool(stack and ROOT.fullmatch(stack[-1])) for stack in stacks)
    return f"{count} of {len(stacks)} reach a root"


def depth(shell: Shell) -> str:
    return f"depth {max(map(len, _stacks(shell)))}"


def libc_build_id(shell: Shell) -> str:
    lines = shell.run("perf buildid-list -i out").splitlines()
    return "has it" if any("libc.so" in line and line[0] != " " for line in lines) else "lacks it"


def older_reader(shell: Shell) -> str:
    return "opens" if shell.attempt("old_perf script -i out").returncode == 0 else "does not open"


def registers_and_arguments(shell: Shell) -> str:
    found = {"registers": " AX:" in shell.attempt("perf script -F iregs -i out").stdout,
             "arguments": b"hunter2" in (shell.directory / "out").read_bytes()}
    return ", ".join(f"{name} {'kept' if kept else 'removed'}" for name, kept in found.items())


def identity(shell: Shell) -> str:
    audit = json.loads(shell.attempt("unwindfs audit out --policy anonymous --json").stdout)
    return "reveals " + (", ".join(sorted({"host", "paths", "pids"} & audit["findings"].keys()))
                         or "no host, path or pid")


def payload(shell: Shell) -> str:
    return shell.run("perf script -G -F trace -i out").splitlines()[0].strip()


def header_features(shell: Shell) -> str:
    def missing(file: str) -> set[str]:
        header = shell.run(f"perf report --header-only -i {file}")
        return set(header.partition("# missing features:")[2].partition("\n")[0].split())

    return "drops " + (", ".join(sorted(missing("out") - missing("raw"))) or "none")


def jit_names(shell: Shell) -> str:
    stacks = _stacks(shell)
    count = sum(any("countWords" in name for name in stack) for stack in stacks)
    return f"perf names countWords in {count} of {len(stacks)}"


def write_riscv_recording(shell: Shell) -> None:
    """One sample in the leaf of leaf_riscv.s, whose caller is in the return address register."""
    pid, text, sp = 5_000_000, 0x11000, 0x7000_0000
    shell.run("clang --target=riscv64-linux-gnu -mno-relax -nostdlib -static -fuse-ld=lld "
              f"-Wl,--eh-frame-hdr,-Ttext={text:#x},--build-id {PROGRAMS}/leaf_riscv.s -o riscv")

    def user_record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IHH", kind, 2, 8 + len(body)) + body

    path = bytes(shell.directory / "riscv")
    mmap = struct.pack("<IIQQQ", pid, pid, text - 0x1000, 0x2000, 0) + path
    sample = (struct.pack("<QIIQ", text + 8, pid, pid, 0)  # The kernel's callchain is empty.
              + struct.pack("<4Q232x", 2, text + 8, text + 4, sp)  # The ABI, pc, ra, sp, the rest.
              + struct.pack("<Q64xQ", 64, 64))  # The stack copy.
    data = user_record(1, mmap + bytes(8 - len(path) % 8)) + user_record(9, sample)
    fields = 0x3023  # IP, TID, CALLCHAIN, REGS_USER and STACK_USER.
    exclude_callchain_user, all_registers, feature_arch = 1 << 22, 2**32 - 1, 1 << 6
    attr = struct.pack("<IIQQQQQ32xQI36x16x", 1, 128, 0, 1, fields, 0, exclude_callchain_user,
                       all_registers, 64)
    start = 104 + len(attr)
    header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", 104, len(attr), 104, len(attr), start,
                         len(data), feature_arch)
    arch = struct.pack("<QQI12s", start + len(data) + 16, 16, 12, b"riscv64")
    (shell.directory / "raw").write_bytes(header + attr + data + arch)


class Case(NamedTuple):
    name: str
    record: str | Callable[[Shell], None]  # Writes `raw`.
    describe: Callable[[Shell], str]  # Reads `out`.
    ours: str = "unwindfs convert raw -o out"
    perfs: str = "perf inject --convert-callchain -i raw -o out"


ANONYMOUS = "unwindfs convert raw -o out --policy anonymous"
CASES = [
    Case("A plain recording", f"record {DWARF} ./app", rooted),
    Case("A pipe", f"record {DWARF} -o - ./app >raw", rooted,
         "cat raw | unwindfs convert - -o out",
         "cat raw | perf inject --convert-callchain -i - -o out"),
    Case("`--threads`", f"record --threads {DWARF} ./app", rooted),
    Case("DWARF beside frame pointers",
         "record -e cpu-clock/call-graph=dwarf/ -e page-faults/call-graph=fp/ ./app", rooted),
    Case("`-z`", f"record -z {DWARF} ./app", rooted),
    Case("A program linked by lld", f"record {DWARF} ./app-lld", rooted),
    Case("300 calls deep", f"record {DWARF},32768 ./app 300", depth),
    Case("The program is gone", f"cp app gone; record {DWARF} ./gone; rm -r gone .debug", rooted),
    # The newest perf has each build id in its mapping, so it leaves none out.
    Case("libc's build id, when it is only a caller",
         "old_record -e cpu-clock:u -F 50 --call-graph dwarf ./app", libc_build_id),
    Case("The system's perf as the reader", f"record {DWARF} ./app", older_reader),
    # The newest perf is started through its loader, and so records that as its command line.
    Case("`-I`, and a secret argument", f"old_record -I {DWARF} ./app 0 hunter2",
         registers_and_arguments),
    Case("Hiding the layout", f"record {DWARF} ./app", identity, ANONYMOUS,
         "perf inject --convert-callchain --aslr -i raw -o out"),
    Case("The same, in two passes for perf", f"record {DWARF} ./app", identity, ANONYMOUS,
         "perf inject --convert-callchain -i raw -o half && perf inject --aslr -i half -o out"),
    Case("Frame pointers and no CFI", f"record {DWARF} ./app-no-cfi 3", rooted),
    Case("RISC-V, two calls deep", write_riscv_recording, depth),
    Case("A system call's arguments",
         "record -e syscalls:sys_enter_clock_nanosleep --call-graph dwarf ./app", payload),
    Case("Header features", f"record {DWARF} ./app", header_features),
    Case("A jitdump, with `--jit` for perf",
         f"record -k mono {DWARF},16384 node --perf-prof --perf-prof-unwinding-info "
         f"{PROGRAMS}/runtimes/words.js", jit_names,
         perfs="perf inject --convert-callchain --jit -i raw -o out"),
]


def outcome(shell: Shell, command: str, describe: Callable[[Shell], str]) -> str:
    """What a command made, and the first line that it said. perf may refuse with status 0."""
    shell.run("rm -rf out half")
    said = shell.attempt(command).stderr.strip().partition("\n")[0]
    has_samples = shell.attempt("perf script -G -F tid -i out").stdout.strip()
    made = describe(shell) if has_samples else "no samples"
    return f'{made}; "{said}"' if said else made


def upstream(bench: Any) -> None:
    if not NEWEST_PERF.exists():
        raise BenchmarkError("run scripts/install-tools perf")
    heading("Beside perf inject --convert-callchain",
            f"Injected and read by {output_of(NEWEST_PERF, '--version').strip()}.")
    columns("Case", "unwindfs", "perf inject")
    directory = bench.scratch / "upstream"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    shell = Shell(bench.program, directory)
    build = f"gcc -O1 {PROGRAMS}/nested_calls.c"
    shell.run(f"{build} -o app && {build} -fuse-ld=lld -o app-lld && "
              f"{build} -fno-asynchronous-unwind-tables -fno-omit-frame-pointer -o app-no-cfi")
    for case in CASES:
        shell.run("rm -rf raw")
        if callable(case.record):
            case.record(shell)
        else:
            shell.run(case.record)
        row(case.name, outcome(shell, case.ours, case.describe),
            outcome(shell, case.perfs, case.describe))
