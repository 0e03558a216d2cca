// The events of a CTF trace, with the names and types that `perf data convert --to-ctf --all`
// gives them. Every field is aligned to a byte, so there is no padding.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/base/result.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"
#include "convert/perfdata/sample.h"
#include "convert/profile/trace_fields.h"

namespace unwindfs::exports {

class CtfEvents {
 public:
  // `metadata` must outlive it. `fields` are its TraceFieldsOf.
  CtfEvents(const perf::Metadata& metadata, std::vector<std::vector<profile::FieldLayout>> fields)
      : metadata_(&metadata), fields_(std::move(fields)) {}

  // The `event` blocks of the trace's metadata. They use the type names that ctf.cc declares.
  std::string Declarations() const;

  // These write an event's fields. A sample's event id is the index of its event.
  void EncodeSample(size_t event, const perf::Sample& sample, ByteWriter& out) const;
  // Gives the event id, or nothing for a record that the trace leaves out.
  Result<std::optional<uint32_t>> EncodeOther(const perf::Record& record, const perf::Attr& attr,
                                              ByteWriter& out) const;

 private:
  std::string SampleDeclarations(size_t event) const;

  const perf::Metadata* metadata_;
  std::vector<std::vector<profile::FieldLayout>> fields_;
};

// A string literal of CTF's metadata language.
std::string CtfLiteral(std::string_view text);

}  // namespace unwindfs::exports
