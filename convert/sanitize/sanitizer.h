// Builds each record of a view from parsed fields that its policy allows.
// It is called in the order of the view, by one thread at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "convert/base/byte_writer.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/sideband.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/fates.h"
#include "convert/sanitize/payload.h"
#include "convert/sanitize/removed.h"

namespace unwindfs::sanitize {

class Sanitizer {
 public:
  // `recorded` must outlive it.
  Sanitizer(const perf::Metadata& recorded, const perf::TracingData& tracing,
            const ViewOptions& options, VerdictLookup verdict_of);

  const perf::Metadata& view() const { return view_; }
  Anonymizer& anonymizer() { return anonymizer_; }
  Removed& removed() { return removed_; }

  // `chain` is from JoinCallchain. Returns the time of the view's sample.
  Result<uint64_t> WriteSample(perf::Sample sample, uint16_t event,
                               std::span<const RuntimeAddr> chain, CodeSpaces spaces,
                               ByteWriter& out);
  // Writes again a sample that WriteSample wrote, with more frames. They must fit in its record.
  Result<> WriteWithInferredFrames(Bytes written, uint16_t event,
                                   std::span<const RuntimeAddr> frames,
                                   const process::AddressSpace& code, ByteWriter& out);
  // Shows the mapping, not executable, that the data address of a sample to come is in.
  void WriteDataMapping(perf::Mmap mmap, const perf::Sample& sample, uint16_t event,
                        ByteWriter& out);
  // A record from process::MovedText, and the mapping that it made.
  Result<> WriteMovedText(perf::Mmap mmap, const process::Mapping& mapping, uint16_t event,
                          ByteWriter& out);
  // Any record but a sample. `mapping` is what it added to, or took from, an address space.
  Result<> WriteOther(const perf::Record& record, const std::optional<process::Mapping>& mapping,
                      ByteWriter& out);

 private:
  // Leaves out the build ids of mapped files, which are known only as the records go by.
  void MakeViewMetadata(const perf::TracingData& tracing);

  const perf::Metadata& recorded_;
  ViewOptions options_;
  Fates fates_;
  Anonymizer anonymizer_;
  Removed removed_;
  perf::Metadata view_;
  // By recorded event.
  std::vector<bool> anchors_;
  std::vector<perf::Attr> view_attrs_;
  std::vector<PayloadFilter> payload_filters_;
  SampleBuffers buffers_;
};

}  // namespace unwindfs::sanitize
