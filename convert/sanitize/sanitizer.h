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

namespace unwindfs::sanitize {

class Sanitizer {
 public:
  // `recorded` must outlive it.
  Sanitizer(const perf::Metadata& recorded, const perf::TracingData& tracing,
            const ViewOptions& options, Judge judge);

  const perf::Metadata& view() const { return view_; }
  Disguise& disguise() { return disguise_; }
  Removed& removed() { return removed_; }

  // `chain` is from JoinCallchain. Returns the time of the view's sample.
  Result<uint64_t> WriteSample(perf::Sample sample, uint16_t event,
                               std::span<const RuntimeAddr> chain, CodeSpaces spaces,
                               ByteWriter& out);
  // Shows the mapping, not executable, that the data address of a sample to come is in.
  void WriteDataMapping(perf::Mmap mmap, const perf::Sample& sample, uint16_t event,
                        ByteWriter& out);
  // Any record but a sample. `mapping` is what it added to, or took from, an address space.
  Result<> WriteOther(const perf::Record& record, const std::optional<process::Mapping>& mapping,
                      ByteWriter& out);

 private:
  Result<> WriteMmap(const perf::Record& record, const std::optional<process::Mapping>& mapping,
                     ByteWriter& out);
  Result<> WriteComm(const perf::Record& record, ByteWriter& out);
  Result<> WriteTask(const perf::Record& record, ByteWriter& out);
  Result<> WriteKsymbol(const perf::Record& record, const std::optional<process::Mapping>& mapping,
                        ByteWriter& out);
  Result<> WritePlainRecord(const perf::Record& record, ByteWriter& out);
  void CopyField(char kind, const perf::Attr& attr, Cursor& in, ByteWriter& out);
  std::span<const RuntimeAddr> ViewChain(std::span<const RuntimeAddr> chain, perf::CpuMode mode,
                                         CodeSpaces spaces);
  void DisguiseSample(perf::Sample& sample, const perf::Attr& attr, CodeSpaces spaces);

  const perf::Attr& RecordedAttr(const perf::Record& record) const {
    return recorded_.events[record.event].attr;
  }
  const perf::Attr& ViewAttr(const perf::Record& record) const {
    return view_.events[record.event].attr;
  }

  const perf::Metadata& recorded_;
  ViewOptions options_;
  Fates fates_;
  uint64_t zeroed_sample_bits_;
  Disguise disguise_;
  Removed removed_;
  perf::Metadata view_;
  std::vector<PayloadFilter> payload_filters_;  // By event.

  // Hold the rewritten parts of the current sample.
  std::vector<RuntimeAddr> chain_;
  Blob payload_;
  ByteWriter read_values_;
  ByteWriter branches_;
};

}  // namespace unwindfs::sanitize
