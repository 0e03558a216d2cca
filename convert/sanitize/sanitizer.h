// The gate: builds each record of a view from parsed fields that its policy allows.
// It is called in the order of the view, by one thread at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sideband.h"
#include "convert/sanitize/disguise.h"
#include "convert/sanitize/fates.h"
#include "convert/sanitize/payload.h"
#include "convert/sanitize/removed.h"

namespace unwindfs {

class Sanitizer {
 public:
  // `recorded` must outlive it.
  Sanitizer(const Metadata& recorded, const TracingData& tracing, const ViewOptions& options,
            Judge judge);

  const Metadata& view() const { return view_; }
  Disguise& disguise() { return disguise_; }
  Removed& removed() { return removed_; }

  // `chain` is from JoinCallchain. Returns the time of the view's sample.
  Result<uint64_t> WriteSample(Sample sample, uint16_t event, std::span<const RuntimeAddr> chain,
                               CodeSpaces spaces, ByteWriter& out);
  // Shows the mapping, not executable, that the data address of a sample to come is in.
  void WriteDataMapping(Mmap mmap, const Sample& sample, uint16_t event, ByteWriter& out);
  // Any record but a sample. `mapping` is what it added to, or took from, an address space.
  Result<> WriteOther(const Record& record, const std::optional<Mapping>& mapping, ByteWriter& out);

 private:
  Result<> WriteMmap(const Record& record, const std::optional<Mapping>& mapping, ByteWriter& out);
  Result<> WriteComm(const Record& record, ByteWriter& out);
  Result<> WriteTask(const Record& record, ByteWriter& out);
  Result<> WriteKsymbol(const Record& record, const std::optional<Mapping>& mapping,
                        ByteWriter& out);
  Result<> WritePlainRecord(const Record& record, ByteWriter& out);
  void CopyField(char kind, const Attr& attr, Cursor& in, ByteWriter& out);
  std::span<const RuntimeAddr> ViewChain(std::span<const RuntimeAddr> chain, CpuMode mode,
                                         CodeSpaces spaces);
  void DisguiseSample(Sample& sample, const Attr& attr, CodeSpaces spaces);

  const Attr& RecordedAttr(const Record& record) const {
    return recorded_.events[record.event].attr;
  }
  const Attr& ViewAttr(const Record& record) const { return view_.events[record.event].attr; }

  const Metadata& recorded_;
  ViewOptions options_;
  Fates fates_;
  uint64_t zeroed_sample_bits_;
  Disguise disguise_;
  Removed removed_;
  Metadata view_;
  std::vector<PayloadFilter> payload_filters_;  // By event.

  // Hold the rewritten parts of the current sample.
  std::vector<RuntimeAddr> chain_;
  Blob payload_;
  ByteWriter read_values_;
  ByteWriter branches_;
};

}  // namespace unwindfs
