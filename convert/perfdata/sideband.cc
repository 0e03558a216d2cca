#include "convert/perfdata/sideband.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "convert/perfdata/features.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::perf {
namespace {

std::string_view ParseName(Cursor& in) { return in.CString().substr(0, kMaxNameLength); }

void ParseFileFields(Cursor& in, Mmap& mmap) {
  if ((mmap.misc & kMiscMmapBuildId) != 0) {
    const size_t size = in.U8();
    in.Skip(3);
    const Bytes id = in.Take(BuildId::kMaxSize);
    mmap.build_id = BuildId(id.first(std::min(size, id.size())));
  } else {
    mmap.major = in.U32();
    mmap.minor = in.U32();
    mmap.inode = in.U64();
    mmap.generation = in.U64();
  }
  // Linux 3.12 to 3.15 and early RHEL 7 have the path here. No prot is as high as a character,
  // but `perf inject --jit` puts a file's mode in its place.
  if (Cursor(in).U8() >= ' ' && (Cursor(in).U32() & ~ALLPERMS) != S_IFREG) {
    mmap.prot = PROT_READ | (mmap.executable() ? PROT_EXEC : 0);
    mmap.flags = MAP_PRIVATE;
    return;
  }
  mmap.prot = in.U32();
  mmap.flags = in.U32();
}

void WriteFileFields(const Mmap& mmap, ByteWriter& out) {
  if ((mmap.misc & kMiscMmapBuildId) != 0) {
    out.U32(static_cast<uint32_t>(mmap.build_id.bytes().size()));
    out.FixedString(AsText(mmap.build_id.bytes()), BuildId::kMaxSize);
  } else {
    out.U32(mmap.major);
    out.U32(mmap.minor);
    out.U64(mmap.inode);
    out.U64(mmap.generation);
  }
  out.U32(mmap.prot);
  out.U32(mmap.flags);
}

}  // namespace

Result<SplitRecord> SplitSampleId(const Record& record, const Attr& attr) {
  Cursor body = record.Body();
  const uint64_t offset = body.offset();
  const size_t id_size = body.Count(SampleIdSize(attr), 1);
  if (!body.ok()) return body.Fail("a record's sample id");
  SplitRecord split{.fields = Cursor(body.Take(body.left() - id_size), offset)};
  split.id = ParseSampleId(body, attr);
  // A record that perf made up has no time of its own, but may have been given one when sorted.
  if (split.id.time_ns == 0) split.id.time_ns = record.time_ns;
  return split;
}

Result<Mmap> ParseMmap(const Record& record, const Attr& attr) {
  auto [in, id] = TRY(SplitSampleId(record, attr));
  Mmap mmap{.type = record.type,
            .misc = record.misc,
            .pid = in.U32(),
            .tid = in.U32(),
            .start = in.U64(),
            .length = in.U64(),
            .pgoff = in.U64(),
            .id = id};
  if (record.type == RecordType::kMmap2) ParseFileFields(in, mmap);
  mmap.path = ParseName(in);
  if (!in.ok()) return in.Fail("MMAP record");
  return mmap;
}

Result<Comm> ParseComm(const Record& record, const Attr& attr) {
  auto [in, id] = TRY(SplitSampleId(record, attr));
  const Comm comm{
      .misc = record.misc, .pid = in.U32(), .tid = in.U32(), .name = ParseName(in), .id = id};
  if (!in.ok()) return in.Fail("COMM record");
  return comm;
}

Result<Task> ParseTask(const Record& record, const Attr& attr) {
  auto [in, id] = TRY(SplitSampleId(record, attr));
  const Task task{.type = record.type,
                  .misc = record.misc,
                  .pid = in.U32(),
                  .ppid = in.U32(),
                  .tid = in.U32(),
                  .ptid = in.U32(),
                  .time_ns = in.U64(),
                  .id = id};
  if (!in.ok()) return in.Fail(record.type == RecordType::kFork ? "FORK record" : "EXIT record");
  return task;
}

Result<Ksymbol> ParseKsymbol(const Record& record, const Attr& attr) {
  auto [in, id] = TRY(SplitSampleId(record, attr));
  const Ksymbol symbol{.misc = record.misc,
                       .start = in.U64(),
                       .length = in.U32(),
                       .kind = in.U16(),
                       .flags = in.U16(),
                       .name = ParseName(in),
                       .id = id};
  if (!in.ok()) return in.Fail("KSYMBOL record");
  return symbol;
}

Result<Sideband> ParseSideband(const Record& record, const Attr& attr) {
  switch (record.type) {
    case RecordType::kMmap:
    case RecordType::kMmap2:
      return TRY(ParseMmap(record, attr));
    case RecordType::kComm:
      return TRY(ParseComm(record, attr));
    case RecordType::kFork:
    case RecordType::kExit:
      return TRY(ParseTask(record, attr));
    case RecordType::kKsymbol:
      return TRY(ParseKsymbol(record, attr));
    case RecordType::kBuildId: {
      Cursor in(record.bytes(), record.offset);
      return TRY(ParseBuildIdRecord(in));
    }
    default:
      return Sideband();
  }
}

void WriteRecord(const Mmap& mmap, const Attr& attr, ByteWriter& out) {
  const size_t start = BeginRecord(mmap.type, mmap.misc, out);
  out.U32(mmap.pid);
  out.U32(mmap.tid);
  out.U64(mmap.start);
  out.U64(mmap.length);
  out.U64(mmap.pgoff);
  if (mmap.type == RecordType::kMmap2) WriteFileFields(mmap, out);
  WriteName(mmap.path, out);
  WriteSampleId(mmap.id, attr, out);
  EndRecord(start, out);
}

void WriteRecord(const Comm& comm, const Attr& attr, ByteWriter& out) {
  const size_t start = BeginRecord(RecordType::kComm, comm.misc, out);
  out.U32(comm.pid);
  out.U32(comm.tid);
  WriteName(comm.name, out);
  WriteSampleId(comm.id, attr, out);
  EndRecord(start, out);
}

void WriteRecord(const Task& task, const Attr& attr, ByteWriter& out) {
  const size_t start = BeginRecord(task.type, task.misc, out);
  out.U32(task.pid);
  out.U32(task.ppid);
  out.U32(task.tid);
  out.U32(task.ptid);
  out.U64(task.time_ns);
  WriteSampleId(task.id, attr, out);
  EndRecord(start, out);
}

void WriteRecord(const Ksymbol& symbol, const Attr& attr, ByteWriter& out) {
  const size_t start = BeginRecord(RecordType::kKsymbol, symbol.misc, out);
  out.U64(symbol.start);
  out.U32(symbol.length);
  out.U16(symbol.kind);
  out.U16(symbol.flags);
  WriteName(symbol.name, out);
  WriteSampleId(symbol.id, attr, out);
  EndRecord(start, out);
}

}  // namespace unwindfs::perf
