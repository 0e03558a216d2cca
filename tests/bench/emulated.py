"""Records an aarch64 program on any machine, by stopping it in qemu-user's debugger stub."""

import random
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

from measure import BenchmarkError, output_of

SYSROOT = Path("/usr/aarch64-linux-gnu")
_COPY_BYTES, _PACKET_BYTES, _REGISTERS = 16384, 2048, 33  # x0 to x30, sp and pc.


class _Stub:
    """GDB's remote protocol."""

    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        deadline = time.monotonic() + 10
        while self._socket.connect_ex(str(path)) != 0:
            if time.monotonic() > deadline:
                raise BenchmarkError("qemu-aarch64 did not start")
            time.sleep(0.01)

    def send(self, text: str) -> None:
        self._socket.sendall(f"${text}#{sum(text.encode()) % 256:02x}".encode())

    def receive(self) -> str:
        data = b""
        while data[-3:-2] != b"#":
            part = self._socket.recv(65536)
            if not part:
                raise BenchmarkError("qemu-aarch64 has gone")
            data += part
        self._socket.sendall(b"+")
        return data[data.index(b"$") + 1:-3].decode()

    def ask(self, text: str) -> str:
        self.send(text)
        return self.receive()

    def stack(self, sp: int) -> bytes:
        copy = b""
        while len(copy) < _COPY_BYTES:
            at = sp + len(copy)
            reply = self.ask(f"m{at:x},{_PACKET_BYTES - at % _PACKET_BYTES:x}")
            if reply.startswith("E"):
                break
            copy += bytes.fromhex(reply)
        return copy[:_COPY_BYTES]


def _record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _mappings(pid: int, program: Path) -> bytes:
    """The code of each of the guest's files, which the host does not map as executable."""
    records = b""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    for path in {line[-1] for line in lines if line[-1].startswith((str(SYSROOT), str(program)))}:
        base = min(int(line[0].split("-")[0], 16) for line in lines if line[-1] == path)
        headers = output_of("readelf", "-Wln", path)
        [(offset, address, size)] = re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+) \S+ R E", headers)
        build_id = bytes.fromhex(re.findall(r"Build ID: (\w+)", headers)[0])
        body = struct.pack("<IIQQQB3x20sII", pid, pid, base + int(address, 16), int(size, 16),
                           int(offset, 16), len(build_id), build_id, 5, 2) + path.encode()
        records += _record(10, 2 | 1 << 14, body + bytes(8 - len(body) % 8))
    return records


def _file(data: bytes) -> bytes:
    fields = 0x3027  # IP, TID, TIME, CALLCHAIN, REGS_USER and STACK_USER.
    exclude_callchain_user, feature_arch = 1 << 22, 1 << 6
    attr = struct.pack("<IIQQQQQ32xQI36x16x", 1, 128, 0, 1, fields, 0, exclude_callchain_user,
                       2**_REGISTERS - 1, _COPY_BYTES)
    start = 104 + len(attr)
    header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", 104, len(attr), 104, len(attr), start,
                         len(data), feature_arch)
    return header + attr + data + struct.pack("<QQI12s", start + len(data) + 16, 16, 12, b"aarch64")


def record_aarch64(program: Path, arguments: list[str], samples: int, output: Path) -> None:
    """The program has one thread, and must run for longer than it takes."""
    path = output.with_suffix(".socket")
    guest = subprocess.Popen(["qemu-aarch64", "-L", SYSROOT, "-g", path, program, *arguments])
    try:
        stub, chance, records = _Stub(path), random.Random(1), []
        for number in range(samples):
            stub.send("c")
            time.sleep(chance.uniform(0.0002, 0.001) if number else 0.3)
            guest.send_signal(signal.SIGUSR1)
            stub.receive()
            # A signal is taken only between runs of straight-line code.
            for _ in range(chance.randrange(8)):
                stub.ask("s")
            registers = bytes.fromhex(stub.ask("g"))[:8 * _REGISTERS]
            sp, pc = struct.unpack_from("<2Q", registers, 8 * 31)
            stack = stub.stack(sp)
            head = struct.pack("<QIIQQQ", pc, guest.pid, guest.pid, number, 0, 2)
            copy = struct.pack(f"<Q{_COPY_BYTES}sQ", _COPY_BYTES, stack, len(stack))
            records.append(_record(9, 2, head + registers + copy))
        output.write_bytes(_file(_mappings(guest.pid, program) + b"".join(records)))
    finally:
        guest.kill()
        guest.wait()
        path.unlink(missing_ok=True)
