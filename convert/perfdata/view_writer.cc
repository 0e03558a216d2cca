#include "convert/perfdata/view_writer.h"

#include <algorithm>
#include <utility>

#include "convert/base/file_io.h"
#include "convert/perfdata/features.h"
#include "convert/perfdata/off_cpu.h"
#include "convert/perfdata/pipe_header.h"
#include "convert/perfdata/record_frame.h"

namespace unwindfs::perf {
namespace {

void WriteSection(uint64_t offset, uint64_t size, ByteWriter& out) {
  out.U64(offset);
  out.U64(size);
}

}  // namespace

void WriteFeatureRecord(Feature feature, Bytes bytes, ByteWriter& out) {
  if (feature == Feature::kTracingData) {
    const size_t size = AlignUp(bytes.size(), 8);
    const size_t start = BeginRecord(RecordType::kTracingData, 0, out);
    out.U32(static_cast<uint32_t>(size));
    EndRecord(start, out);
    out.FixedString(AsText(bytes), size);
  } else if (kRecordHeaderSize + 8 + bytes.size() <= kMaxRecordSize) {
    const size_t start = BeginRecord(RecordType::kFeature, 0, out);
    out.U64(static_cast<uint64_t>(feature));
    out.Append(bytes);
    // perf 6.1 would take padding for a further part of some features, such as CPU_TOPOLOGY.
    out.Patch(start + 6, static_cast<uint16_t>(out.size() - start));
  }
}

ViewWriter::ViewWriter(int fd, OutputMode mode, Metadata metadata)
    : fd_(fd), mode_(mode), metadata_(std::move(metadata)) {}

Result<> ViewWriter::Begin() {
  if (mode_ == OutputMode::kPipe) return BeginPipe();
  BeginFile();
  if (mode_ == OutputMode::kFile) return {};
  compressor_.emplace();
  return Flush();
}

// The header stays zero until the end, so an unfinished output is no recording at all.
void ViewWriter::BeginFile() {
  buffer_.Zeros(kFileHeaderSize);
  for (const Event& event : metadata_.events) buffer_.Append(BytesOf<uint64_t>(event.ids));
  attrs_offset_ = buffer_.size();
  const uint32_t attr_size = CommonAttrSize(metadata_);
  uint64_t ids_offset = kFileHeaderSize;
  for (const Event& event : metadata_.events) {
    WriteAttr(event.attr, attr_size, buffer_);
    WriteSection(ids_offset, event.ids.size() * 8, buffer_);
    ids_offset += event.ids.size() * 8;
  }
  data_offset_ = buffer_.size();
}

Result<> ViewWriter::BeginPipe() {
  buffer_.Append(AsBytes(kPerfMagic));
  buffer_.U64(kPipeHeaderSize);
  for (const Event& event : metadata_.events) {
    const size_t start = BeginRecord(RecordType::kAttr, 0, buffer_);
    // Before 6.6, perf looks for the ids at the end of its own attr, whatever size this one states.
    constexpr uint32_t kPipeAttrSize = 128;
    WriteAttr(event.attr, std::max(kPipeAttrSize, ShortestAttrSize(event.attr)), buffer_);
    buffer_.Append(BytesOf<uint64_t>(event.ids));
    if (buffer_.size() - start > kMaxRecordSize) {
      return Fail("an event has {} ids, too many for pipe mode; write to a file", event.ids.size());
    }
    EndRecord(start, buffer_);
  }
  const std::vector<BuildIdEntry> build_ids = std::exchange(metadata_.build_ids, {});
  for (const auto& [feature, bytes] : EncodeFeatures(metadata_)) {
    WriteFeatureRecord(feature, bytes, buffer_);
  }
  for (const Event& event : metadata_.events) {
    if (event.name.empty() || event.ids.empty()) continue;
    const size_t start = BeginRecord(RecordType::kEventUpdate, 0, buffer_);
    buffer_.U64(kEventUpdateName);
    buffer_.U64(event.ids.front());
    WriteName(event.name, buffer_);
    EndRecord(start, buffer_);
  }
  for (const BuildIdEntry& entry : build_ids) AddBuildId(entry);
  return {};
}

void ViewWriter::AddBuildId(BuildIdEntry entry) {
  if (mode_ == OutputMode::kPipe) {
    WriteBuildIdRecord(entry, buffer_);
  } else {
    metadata_.build_ids.push_back(std::move(entry));
  }
}

void ViewWriter::NoteSampleTime(uint64_t time_ns) {
  if (IsDummyTime(time_ns)) return;
  first_sample_ns_ = std::min(first_sample_ns_, time_ns);
  last_sample_ns_ = std::max(last_sample_ns_, time_ns);
}

// Rounds let a reader sort in bounded memory.
Result<> ViewWriter::EndRound() {
  if (compressor_) {
    const ByteWriter records = std::exchange(buffer_, {});
    TRY(compressor_->Pack(records.bytes(), buffer_));
  }
  EndRecord(BeginRecord(RecordType::kFinishedRound, 0, buffer_), buffer_);
  return Flush();
}

Result<> ViewWriter::Flush() {
  if (auto written = WriteAll(fd_, buffer_.bytes()); !written) {
    return InContext("its output", written.error());
  }
  flushed_ += buffer_.size();
  buffer_.Clear();
  return {};
}

Result<uint64_t> ViewWriter::Finish() {
  TRY(EndRound());
  if (mode_ != OutputMode::kPipe) TRY(FinishFile());
  return flushed_;
}

Result<> ViewWriter::FinishFile() {
  std::map<Feature, Blob> features = EncodeFeatures(metadata_);
  if (last_sample_ns_ != 0) {
    ByteWriter times;
    times.U64(first_sample_ns_);
    times.U64(last_sample_ns_);
    features[Feature::kSampleTime] = times.ToBlob();
  }
  if (compressor_) features[Feature::kCompressed] = compressor_->Feature();
  const uint64_t data_end = flushed_;
  uint64_t feature_bits = 0;
  uint64_t offset = data_end + features.size() * 16;
  for (const auto& [feature, bytes] : features) {
    feature_bits |= uint64_t{1} << static_cast<uint32_t>(feature);
    WriteSection(offset, bytes.size(), buffer_);
    offset += bytes.size();
  }
  for (const auto& [feature, bytes] : features) buffer_.Append(bytes);
  TRY(Flush());

  ByteWriter header;
  header.Append(AsBytes(kPerfMagic));
  header.U64(kFileHeaderSize);
  header.U64(CommonAttrSize(metadata_) + 16);
  WriteSection(attrs_offset_, data_offset_ - attrs_offset_, header);
  WriteSection(data_offset_, data_end - data_offset_, header);
  WriteSection(0, 0, header);
  header.U64(feature_bits);
  header.Zeros(kFileHeaderSize - header.size());
  return WriteAllAt(fd_, header.bytes(), 0);
}

}  // namespace unwindfs::perf
