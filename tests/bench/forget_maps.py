"""Copies a recording, adding a record before each exec that makes perf forget the old mappings.

    forget_maps.py RECORDING COPY

perf 6.1 keeps a process's mappings across exec, and takes a library's lowest mapping for its base.
If the old program had that library at a lower address, perf looks up the wrong unwind rules. A FORK
flagged as synthesized makes it start the process afresh. No sample is changed.
"""
import mmap
import struct
import subprocess
import sys

import perf_file

_COMM, _FORK, _FINISHED_ROUND = 3, 7, 68
_MISC_EXEC = 1 << 13  # On a COMM: it is an exec. On a FORK: inherit no mappings.


def _fork_before(comm):
    pid, tid = struct.unpack_from("<II", comm, 8)
    sample_id = comm[(comm.index(0, 16) + 8) // 8 * 8:]
    time = sample_id[8:16]  # It follows the pid and tid.
    return (struct.pack("<IHH4I", _FORK, _MISC_EXEC, 32 + len(sample_id), pid, 0, tid, 0)
            + time + sample_id)


def _plain_records(data, header):
    """Without the rounds, whose place among the decompressed records is lost."""
    for record in perf_file.records(data, header.data_offset, header.data_end):
        if perf_file.kind(record) not in (_FINISHED_ROUND, *perf_file.COMPRESSED):
            yield record
    if header.compressed:
        plain = subprocess.run(["zstd", "-dc"], input=perf_file.zstd_stream(data, header),
                               stdout=subprocess.PIPE, check=True).stdout
        yield from perf_file.records(plain, 0, len(plain))


def main(recording, copy):
    with open(recording, "rb") as source, open(copy, "wb") as out:
        data = mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ)
        header = perf_file.Header(data)
        out.write(data[:header.data_offset])
        for record in _plain_records(data, header):
            kind, misc = struct.unpack_from("<IH", record)
            if kind == _COMM and misc & _MISC_EXEC:
                out.write(_fork_before(record))
            out.write(record)
        growth = out.tell() - header.data_end
        table_end = header.data_end + 16 * header.features.bit_count()
        for offset, size in struct.iter_unpack("<QQ", data[header.data_end:table_end]):
            out.write(struct.pack("<QQ", offset + growth, size))
        out.write(data[table_end:])
        out.seek(perf_file.DATA_SIZE_OFFSET)
        out.write(struct.pack("<Q", header.data_end - header.data_offset + growth))


if __name__ == "__main__":
    main(*sys.argv[1:])
