#include "convert/sanitize/sanitizer.h"

#include <string>
#include <vector>

#include "convert/perfdata/anchors.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::sanitize {
namespace {

// The mode, and the four bits to which records give meanings.
constexpr uint16_t kKnownMiscBits = 0xf000 | perf::kMiscCpuModeMask;

bool IsKnownRecord(perf::RecordType type) {
  return perf::IsKnownKernelRecord(type) ||
         (type >= perf::RecordType::kAttr && type <= perf::RecordType::kBpfMetadata);
}

// Whether it is about its event's own samples or count.
bool IsAboutItsEvent(perf::RecordType type) {
  return type == perf::RecordType::kThrottle || type == perf::RecordType::kUnthrottle ||
         type == perf::RecordType::kLostSamples || type == perf::RecordType::kRead;
}

// A view that is converted again says so itself, or else has its names at the addresses as they
// are. It is known by its command line, since perf's own starts with a path and has arguments.
void MarkReturnAddresses(const perf::Metadata& recorded, const perf::Attr& attr, perf::Attr& view) {
  const bool is_view = recorded.cmdline == std::vector<std::string>{"perf", "record"};
  if (!is_view && attr.Samples(perf::kSampleCallchain) && !attr.Samples(perf::kSampleStackUser)) {
    view.wakeup = perf::kCallersAreReturnAddresses;
  }
}

}  // namespace

Sanitizer::Sanitizer(const perf::Metadata& recorded, const perf::TracingData& tracing,
                     const ViewOptions& options, VerdictLookup verdict_of)
    : recorded_(recorded),
      options_(options),
      fates_(options.policy),
      anonymizer_(options.policy, std::move(verdict_of)),
      anchors_(perf::AnchorEvents(recorded.events)) {
  MakeViewMetadata(tracing);
  for (const perf::Event& event : recorded.events) {
    payload_filters_.emplace_back(
        event, event.attr.type == perf::kTypeTracepoint ? tracing.Find(event.attr.config) : nullptr,
        options);
  }
}

void Sanitizer::MakeViewMetadata(const perf::TracingData& tracing) {
  for (const perf::Event& event : recorded_.events) {
    const perf::Attr attr =
        perf::HasOffCpuPayload(event) ? perf::LiftedOffCpuAttr(event.attr) : event.attr;
    perf::Event& copy =
        view_.events.emplace_back(perf::Event{.attr = fates_.ViewAttr(attr, options_)});
    MarkReturnAddresses(recorded_, attr, copy.attr);
    for (const uint64_t id : event.ids) copy.ids.push_back(anonymizer_.EventId(id));
  }
  fates_.AddFeatures({recorded_, tracing, options_}, view_);
  perf::RemoveAnchorEvents(anchors_, view_);
  for (size_t event = 0, kept = 0; event < anchors_.size(); ++event) {
    view_attrs_.push_back(view_.events[anchors_[event] ? 0 : kept++].attr);
  }

  const auto count_if_removed = [this](perf::Feature feature) {
    if (fates_.Stays(feature)) return;
    ++(feature > perf::Feature::kPmuCaps ? removed_.unknown_features : removed_.features);
  };
  for (const auto& [feature, text] : recorded_.texts) count_if_removed(feature);
  for (const auto& [feature, table] : recorded_.tables) count_if_removed(feature);
  for (const perf::Feature feature : recorded_.unread) count_if_removed(feature);
  if (recorded_.clock) count_if_removed(perf::Feature::kClockData);
}

Result<uint64_t> Sanitizer::WriteSample(perf::Sample sample, uint16_t event,
                                        std::span<const RuntimeAddr> chain, CodeSpaces spaces,
                                        ByteWriter& out) {
  const perf::Attr& attr = view_attrs_[event];
  removed_.stack_bytes += sample.stack_area.size();
  removed_.register_sets += (sample.user_regs.abi != perf::kAbiNone ? 1 : 0);
  removed_.register_sets += (sample.intr_regs.abi != perf::kAbiNone ? 1 : 0);
  removed_.trace_bytes += sample.aux.size();
  removed_.padding_bytes += sample.padding.size();

  sample.callchain = Words(BytesOf(chain));
  SampleContext context{
      attr,    payload_filters_[event], options_.callchains, chain, spaces, anonymizer_, removed_,
      buffers_};
  fates_.Apply(sample, context);

  const size_t start =
      perf::BeginRecord(perf::RecordType::kSample, sample.misc & kKnownMiscBits, out);
  perf::WriteSampleBody(sample, attr, out);
  if (const size_t size = out.size() - start; size > perf::kMaxRecordSize) {
    // Deferred frames have had no limit yet. The outermost give way.
    const size_t excess = AlignUp(size - perf::kMaxRecordSize, 8);
    const Bytes frames = sample.callchain.bytes();
    if (excess > frames.size()) return Fail("a sample does not fit in a record of the view");
    sample.callchain = Words(frames.first(frames.size() - excess));
    out.Truncate(start + perf::kRecordHeaderSize);
    perf::WriteSampleBody(sample, attr, out);
  }
  perf::EndRecord(start, out);
  return sample.time_ns;
}

Result<> Sanitizer::WriteWithInferredFrames(Bytes written, uint16_t event,
                                            std::span<const RuntimeAddr> frames,
                                            const process::AddressSpace& code, ByteWriter& out) {
  const perf::Attr& attr = view_attrs_[event];
  perf::Sample sample;
  TRY(perf::ParseSample({.data = written.data(),
                         .misc = Load<uint16_t>(&written[4]),
                         .size = static_cast<uint16_t>(written.size())},
                        attr, sample));
  const Bytes chain = sample.callchain.bytes();
  const size_t chain_begin = chain.data() - written.data();
  const size_t start = out.size();
  out.Append(written.first(chain_begin + chain.size()));
  size_t markers = 0;  // The chain has a second one if some of its frames are inferred already.
  for (size_t i = 0; i < sample.callchain.size(); ++i) {
    markers += sample.callchain[i] == perf::kContextUser ? 1 : 0;
  }
  if (markers < 2) out.U64(perf::kContextUser);
  out.Patch<uint64_t>(start + chain_begin - 8,
                      (out.size() - start - chain_begin) / 8 + frames.size());
  if (anonymizer_.active()) {
    for (const RuntimeAddr frame : frames) {
      out.U64(anonymizer_.CodeAddress(Raw(frame), {&code, &code}));
    }
  } else {
    out.Append(BytesOf(frames));
  }
  out.Append(written.subspan(chain_begin + chain.size()));
  perf::EndRecord(start, out);
  return {};
}

void Sanitizer::WriteDataMapping(perf::Mmap mmap, const perf::Sample& sample, uint16_t event,
                                 ByteWriter& out) {
  if (!fates_.Keeps(perf::kSampleAddr)) return;
  mmap.misc &= kKnownMiscBits;
  mmap.pid = sample.pid;
  mmap.tid = sample.tid;
  mmap.id = sample;
  fates_.Apply(mmap.id, anonymizer_);
  perf::WriteRecord(mmap, view_attrs_[event], out);
}

Result<> Sanitizer::WriteMovedText(perf::Mmap mmap, const process::Mapping& mapping, uint16_t event,
                                   ByteWriter& out) {
  TRY(anonymizer_.Apply(mmap, mapping));
  fates_.Apply(mmap.id, anonymizer_);
  perf::WriteRecord(mmap, view_.events[event].attr, out);
  return {};
}

Result<> Sanitizer::WriteOther(const perf::Record& record,
                               const std::optional<process::Mapping>& mapping, ByteWriter& out) {
  const RecordFate fate = fates_.Of(record.type);
  if (fate.write == nullptr || (anchors_[record.event] && IsAboutItsEvent(record.type))) {
    ++(IsKnownRecord(record.type) ? removed_.records : removed_.unknown_records);
    return {};
  }
  perf::Record known = record;
  known.misc &= kKnownMiscBits;
  return fate.write({known, recorded_.events[record.event].attr, view_attrs_[record.event], mapping,
                     fate.rewrites, fates_, anonymizer_, removed_},
                    out);
}

}  // namespace unwindfs::sanitize
