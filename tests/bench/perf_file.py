"""As much of the perf.data format as the benchmark needs to prepare inputs for other tools."""

import struct

COMPRESSED = (81, 83)  # The second states its payload's length, since it is padded.
DATA_SIZE_OFFSET = 48
_FEATURE_COMPRESSED = 27


class Header:
    def __init__(self, data):
        self.data_offset, size = struct.unpack_from("<QQ", data, DATA_SIZE_OFFSET - 8)
        self.data_end = self.data_offset + size
        self.features = int.from_bytes(data[72:104], "little")
        self.compressed = bool(self.features >> _FEATURE_COMPRESSED & 1)


def kind(record):
    return struct.unpack_from("<I", record)[0]


def records(data, start, end):
    while start < end:
        [size] = struct.unpack_from("<H", data, start + 6)
        yield data[start:start + size]
        start += size


def zstd_stream(data, header):
    """The payloads of the compressed records, joined."""
    parts = []
    for record in records(data, header.data_offset, header.data_end):
        if kind(record) == COMPRESSED[0]:
            parts.append(record[8:])
        elif kind(record) == COMPRESSED[1]:
            parts.append(record[16:16 + struct.unpack_from("<Q", record, 8)[0]])
    # perf never ends its frame, which zstd takes for damage. This is an empty last block.
    return b"".join(parts) + b"\x01\x00\x00"
