// PERF_RECORD_SAMPLE, and the sample id that ends the kernel's other records.
#pragma once

#include <cstdint>

#include "convert/base/byte_writer.h"
#include "convert/base/bytes.h"
#include "convert/base/result.h"
#include "convert/perfdata/attr.h"
#include "convert/perfdata/record.h"

namespace unwindfs::perf {

struct SampleId {
  uint32_t pid = kNoPid;
  uint32_t tid = kNoPid;
  uint64_t time_ns = 0;
  uint64_t id = 0;  // ID and IDENTIFIER.
  uint64_t stream_id = 0;
  uint32_t cpu = UINT32_MAX;
};

struct Registers {
  uint64_t abi = kAbiNone;  // Without kAbiSimd.
  uint64_t mask = 0;        // Which registers `values` holds, lowest bit first.
  Words values;
};

// Borrows from its record. Fields that the event does not sample keep these values.
struct Sample : SampleId {
  uint32_t ordinal = 0;  // Its record's. In a view, that is its place among all the samples.
  uint16_t misc = 0;
  uint64_t ip = 0;
  uint64_t addr = 0;
  uint64_t period = 0;
  Words read;  // See read_format.h.
  Words callchain;
  Bytes raw;
  uint64_t branch_hw_index = 0;
  Words branches;  // From, to and flags for each.
  Words branch_counters;
  Registers user_regs;
  Bytes stack_area;
  Bytes stack;  // From the stack pointer up; without the stale bytes past dyn_size.
  uint64_t weight = 0;
  uint64_t data_src = 0;
  uint64_t transaction = 0;
  Registers intr_regs;
  uint64_t phys_addr = 0;
  uint64_t cgroup = 0;
  uint64_t data_page_size = 0;
  uint64_t code_page_size = 0;
  Bytes aux;
  Bytes padding;  // What follows the last field.
};

Result<> ParseSample(const Record& record, const Attr& attr, Sample& sample);

// Writes the record's body. There is no code to write registers, stacks or AUX data, and `attr`
// must not ask for them.
void WriteSampleBody(const Sample& sample, const Attr& attr, ByteWriter& out);

size_t SampleIdSize(const Attr& attr);
SampleId ParseSampleId(Cursor& in, const Attr& attr);
void WriteSampleId(const SampleId& id, const Attr& attr, ByteWriter& out);

}  // namespace unwindfs::perf
