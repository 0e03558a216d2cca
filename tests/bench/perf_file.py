"""As much of the perf.data format as the benchmark needs to prepare inputs for other tools."""

import struct

COMPRESSED = (81, 83)  # The second states its payload's length, since it is padded.
DATA_SIZE_OFFSET = 48
_FEATURE_COMPRESSED = 27
_ZSTD_HEADER_BYTES = 6  # Of a frame whose size was not known when it began.


class Header:
    def __init__(self, data):
        self.data_offset, size = struct.unpack_from("<QQ", data, DATA_SIZE_OFFSET - 8)
        self.data_end = self.data_offset + size
        self.features = int.from_bytes(data[72:104], "little")
        self.compressed = bool(self.features >> _FEATURE_COMPRESSED & 1)


def kind(record):
    return struct.unpack_from("<I", record)[0]


def records(data, start, end):
    """But for a last one that is cut, as that of a compressed recording can be."""
    while start + 8 <= end:
        [size] = struct.unpack_from("<H", data, start + 6)
        if start + size > end:
            return
        yield data[start:start + size]
        start += size


def _zstd_block_end(stream: bytes, start: int) -> int:
    head = int.from_bytes(stream[start:start + 3], "little")
    is_one_repeated_byte = head >> 1 & 3 == 1
    return start + 3 + (1 if is_one_repeated_byte else head >> 3)


def zstd_stream(data, header):
    """The payloads of the compressed records, joined."""
    parts = []
    for record in records(data, header.data_offset, header.data_end):
        if kind(record) == COMPRESSED[0]:
            parts.append(record[8:])
        elif kind(record) == COMPRESSED[1]:
            parts.append(record[16:16 + struct.unpack_from("<Q", record, 8)[0]])
    # perf never ends its frame, and may stop inside a block. zstd takes either for damage, so an
    # empty last block follows the last whole one.
    stream = b"".join(parts)
    end = _ZSTD_HEADER_BYTES
    while (block_end := _zstd_block_end(stream, end)) <= len(stream):
        end = block_end
    return stream[:end] + b"\x01\x00\x00"
