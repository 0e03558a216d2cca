// TRACING_DATA: the formats of the tracepoints in a recording, which give RAW payloads their
// fields.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/result.h"

namespace unwindfs::perf {

struct TraceField {
  std::string name;
  std::string type;  // As declared, without the name: "unsigned long", "__data_loc char[]".
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t array_length = 0;  // 0 unless it is an array of fixed length.
  bool is_signed = false;
  bool is_common = false;    // One of the fields that start every payload.
  bool is_string = false;    // An array of char, fixed or dynamic.
  bool is_dynamic = false;   // Holds length << 16 | offset of the data.
  bool is_relative = false;  // That offset counts from the end of this field.
};

struct TraceFormat {
  uint64_t id = 0;  // Equals Attr::config of its event.
  std::string system;
  std::string name;
  std::vector<TraceField> fields;
  std::string print_format;
};

struct TracingData {
  std::string version;
  uint8_t long_size = 8;
  uint32_t page_size = 0;
  std::string header_page;
  std::string header_event;
  std::vector<TraceFormat> formats;
  std::string kallsyms;
  std::string printk_formats;
  std::string process_names;

  const TraceFormat* Find(uint64_t id) const;
};

Result<TracingData> ParseTracingData(Bytes bytes);
Blob WriteTracingData(const TracingData& data);

}  // namespace unwindfs::perf
