#include "convert/pipeline/view_notes.h"

#include "convert/base/proto.h"

namespace unwindfs::process {
UNWINDFS_FIELDS(FileIdentity, path, build_id, major, minor, inode, generation)
UNWINDFS_FIELDS(JitDumpMapping, identity, time_ns, is_monotonic)
UNWINDFS_FIELDS(Lifetime, started_ns, exited_ns)
}  // namespace unwindfs::process

namespace unwindfs::binary {
UNWINDFS_FIELDS(BinaryVerdict, status, build_id, found_path)
UNWINDFS_FIELDS(RecordingFacts, arch, hostname, os_release, wall_offset_ns, created_ns, modified_ns,
                is_pipe, last_sample_time_ns, compat_vdso_id, jit_processes, jit_dumps)
}  // namespace unwindfs::binary

namespace unwindfs::sanitize {
UNWINDFS_FIELDS(Origins::Range, length, original)
UNWINDFS_FIELDS(Origins, pids, ranges, files, first_time_ns)
}  // namespace unwindfs::sanitize

namespace unwindfs::pipeline {

UNWINDFS_FIELDS(BinaryUse, identity, verdict)
UNWINDFS_FIELDS(KeptNames, names, error)
UNWINDFS_FIELDS(ViewNotes, report, binaries, origins, facts, kept)

ViewNotes NotesOf(const Conversion& conversion) {
  return {conversion.report, conversion.unwinding.binaries, conversion.origins, conversion.facts};
}

std::string EncodeNotes(const ViewNotes& notes) { return EncodeProto(notes); }

Result<ViewNotes> DecodeNotes(Bytes bytes) { return DecodeProto<ViewNotes>(bytes); }

}  // namespace unwindfs::pipeline
