#include "convert/sanitize/record_writers.h"

#include "convert/perfdata/read_format.h"
#include "convert/perfdata/record_frame.h"
#include "convert/perfdata/sideband.h"
#include "convert/sanitize/fates.h"

namespace unwindfs::sanitize {
namespace {

uint32_t ViewPid(uint32_t pid, const RecordContext& context) {
  return context.rewrites ? context.anonymizer.Pid(pid) : pid;
}

uint64_t ViewTime(uint64_t time_ns, const RecordContext& context) {
  return context.rewrites ? context.anonymizer.Time(time_ns) : time_ns;
}

// The synthetic layout has no place for a record that maps nothing, so such a record is removed.
bool MovesAddresses(const RecordContext& context) {
  return context.rewrites && context.anonymizer.active();
}

void CopyRecordField(RecordField field, const RecordContext& context, Cursor& in, ByteWriter& out) {
  switch (field) {
    case RecordField::kPid:
      return out.U32(ViewPid(in.U32(), context));
    case RecordField::kEventId:
      return out.U64(context.rewrites ? context.anonymizer.EventId(in.U64()) : in.U64());
    case RecordField::kTime:
      return out.U64(ViewTime(in.U64(), context));
    case RecordField::kNumber:
      return out.U64(in.U64());
    case RecordField::kName:
      return perf::WriteName(in.CString(), out);
    case RecordField::kCounters: {
      const uint64_t format = context.recorded_attr.read_format;
      const Words values = perf::ReadFormat(format).Take(in);
      if (!context.rewrites) return out.Append(values.bytes());
      return context.anonymizer.AppendReadValues(values, format, out);
    }
    case RecordField::kNamespaceList: {
      const uint64_t count = in.Count(in.U64(), 16);
      out.U64(count);
      return out.Append(in.TakeWords(2 * count).bytes());
    }
  }
}

}  // namespace

Result<> WriteMmap(const RecordContext& context, ByteWriter& out) {
  if (!context.mapping && (context.record.misc & perf::kMiscMmapData) != 0) {
    ++context.removed.data_mappings;
    return {};
  }
  perf::Mmap mmap = TRY(perf::ParseMmap(context.record, context.recorded_attr));
  if (!context.mapping && MovesAddresses(context)) {
    ++context.removed.records;  // A guest's mapping.
    return {};
  }
  if (context.mapping && context.rewrites) TRY(context.anonymizer.Apply(mmap, *context.mapping));
  context.fates.Apply(mmap.id, context.anonymizer);
  perf::WriteRecord(mmap, context.view_attr, out);
  return {};
}

Result<> WriteComm(const RecordContext& context, ByteWriter& out) {
  perf::Comm comm = TRY(perf::ParseComm(context.record, context.recorded_attr));
  for (uint32_t* pid : {&comm.pid, &comm.tid}) *pid = ViewPid(*pid, context);
  context.fates.Apply(comm.id, context.anonymizer);
  perf::WriteRecord(comm, context.view_attr, out);
  return {};
}

Result<> WriteTask(const RecordContext& context, ByteWriter& out) {
  perf::Task task = TRY(perf::ParseTask(context.record, context.recorded_attr));
  for (uint32_t* pid : {&task.ppid, &task.ptid, &task.pid, &task.tid})
    *pid = ViewPid(*pid, context);
  context.fates.Apply(task.id, context.anonymizer);
  task.time_ns = ViewTime(task.time_ns, context);
  perf::WriteRecord(task, context.view_attr, out);
  return {};
}

Result<> WriteKsymbol(const RecordContext& context, ByteWriter& out) {
  perf::Ksymbol symbol = TRY(perf::ParseKsymbol(context.record, context.recorded_attr));
  if (MovesAddresses(context)) {
    if (!context.mapping || context.mapping->start >= context.mapping->end) {
      ++context.removed.records;  // The end of a symbol, whose synthetic range is never used again.
      return {};
    }
    TRY(context.anonymizer.Apply(symbol, *context.mapping));
  }
  context.fates.Apply(symbol.id, context.anonymizer);
  perf::WriteRecord(symbol, context.view_attr, out);
  return {};
}

Result<> WriteNothing(const RecordContext& /*context*/, ByteWriter& /*out*/) { return {}; }

Result<> WriteFieldList(std::initializer_list<RecordField> fields, const RecordContext& context,
                        ByteWriter& out) {
  const perf::Record& record = context.record;
  auto [in, id] = TRY(perf::SplitSampleId(record, context.recorded_attr));
  context.fates.Apply(id, context.anonymizer);
  const size_t start = perf::BeginRecord(record.type, record.misc, out);
  for (const RecordField field : fields) CopyRecordField(field, context, in, out);
  if (!in.ok()) {
    return in.Fail(fmt::format("record of type {}", static_cast<uint32_t>(record.type)));
  }
  context.removed.padding_bytes += in.left();
  perf::WriteSampleId(id, context.view_attr, out);
  perf::EndRecord(start, out);
  return {};
}

}  // namespace unwindfs::sanitize
