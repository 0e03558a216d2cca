// The records that say which code runs where. Their strings borrow from the record.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "convert/base/build_id.h"
#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"
#include "convert/perfdata/sample.h"

namespace unwindfs::perf {

// MMAP and MMAP2.
struct Mmap {
  RecordType type = RecordType::kMmap2;
  uint16_t misc = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t start = 0;
  uint64_t length = 0;
  uint64_t pgoff = 0;  // In bytes. For the kernel, the address of the symbol that ends its name.
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;
  BuildId build_id;  // In place of the four above, with kMiscMmapBuildId.
  uint32_t prot = 0;
  uint32_t flags = 0;
  std::string_view path;
  SampleId id;

  bool executable() const { return (misc & kMiscMmapData) == 0; }
};

struct Comm {
  uint16_t misc = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string_view name;
  SampleId id;

  bool exec() const { return (misc & kMiscCommExec) != 0; }
};

// FORK and EXIT.
struct Task {
  RecordType type = RecordType::kFork;
  uint16_t misc = 0;
  uint32_t pid = 0;
  uint32_t ppid = 0;
  uint32_t tid = 0;
  uint32_t ptid = 0;
  uint64_t time_ns = 0;
  SampleId id;

  // Not so for a thread, nor for the FORK that perf makes up for a process it finds running.
  bool StartsProcess() const {
    return type == RecordType::kFork && pid != ppid && (misc & kMiscForkExec) == 0 &&
           (time_ns != 0 || id.time_ns != 0);
  }
};

// Code that the kernel made at run time, such as a BPF program.
struct Ksymbol {
  uint16_t misc = 0;
  uint64_t start = 0;
  uint32_t length = 0;
  uint16_t kind = 0;
  uint16_t flags = 0;
  std::string_view name;
  SampleId id;

  bool unregisters() const { return (flags & 1) != 0; }
};

// A kernel record, split into its own fields and the sample id that follows them.
struct SplitRecord {
  Cursor fields;
  SampleId id;
};
Result<SplitRecord> SplitSampleId(const Record& record, const Attr& attr);

// `attr` is that of the record's event.
Result<Mmap> ParseMmap(const Record& record, const Attr& attr);
Result<Comm> ParseComm(const Record& record, const Attr& attr);
Result<Task> ParseTask(const Record& record, const Attr& attr);
Result<Ksymbol> ParseKsymbol(const Record& record, const Attr& attr);

// Empty for a record of any other type.
using Sideband = std::variant<std::monostate, Mmap, Comm, Task, Ksymbol, BuildIdEntry>;
Result<Sideband> ParseSideband(const Record& record, const Attr& attr);

// These write a whole record.
void WriteRecord(const Mmap& mmap, const Attr& attr, ByteWriter& out);
void WriteRecord(const Comm& comm, const Attr& attr, ByteWriter& out);
void WriteRecord(const Task& task, const Attr& attr, ByteWriter& out);
void WriteRecord(const Ksymbol& symbol, const Attr& attr, ByteWriter& out);

}  // namespace unwindfs::perf
