// The functions that rows of fates.cc name for records other than samples. Each builds the view's
// record from parsed fields, so padding and unknown fields never pass.
#pragma once

#include <initializer_list>
#include <optional>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/record.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/removed.h"

namespace unwindfs::sanitize {

class Fates;

struct RecordContext {
  const perf::Record& record;
  const perf::Attr& recorded_attr;
  const perf::Attr& view_attr;
  const std::optional<process::Mapping>& mapping;  // The one that the record made.
  bool rewrites;                                   // Else its fields keep their values.
  const Fates& fates;
  Anonymizer& anonymizer;
  Removed& removed;
};

using RecordWriter = Result<>(const RecordContext& context, ByteWriter& out);
RecordWriter WriteMmap, WriteComm, WriteTask, WriteKsymbol, WriteNothing;

enum class RecordField {
  kPid,            // u32
  kEventId,        // u64
  kTime,           // u64
  kNumber,         // u64 that identifies nothing
  kName,           // Text, padded with NULs to a multiple of 8
  kCounters,       // See read_format.h
  kNamespaceList,  // u64 count, then a device and an inode for each
};

Result<> WriteFieldList(std::initializer_list<RecordField> fields, const RecordContext& context,
                        ByteWriter& out);

// The writer of a record that is these fields and a sample id.
template <RecordField... kFields>
Result<> WriteFields(const RecordContext& context, ByteWriter& out) {
  return WriteFieldList({kFields...}, context, out);
}

}  // namespace unwindfs::sanitize
