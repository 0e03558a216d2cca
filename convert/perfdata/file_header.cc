#include "convert/perfdata/file_header.h"

#include <algorithm>

#include "convert/base/file_io.h"
#include "convert/perfdata/features.h"
#include "convert/perfdata/limits.h"

namespace unwindfs::perf {
namespace {

struct Section {
  uint64_t offset = 0;
  uint64_t size = 0;
};
constexpr uint64_t kSectionSize = 16;

Section ParseSection(Cursor& in) { return {.offset = in.U64(), .size = in.U64()}; }

class SectionReader {
 public:
  SectionReader(int fd, uint64_t file_size) : fd_(fd), file_size_(file_size) {}

  Result<> CheckBounds(std::string_view what, Section section) const {
    if (section.offset <= file_size_ && section.size <= file_size_ - section.offset) return {};
    return Fail(
        "{} at {:#x}: need {} bytes, but the file ends at {:#x}; it is truncated or damaged", what,
        section.offset, section.size, file_size_);
  }

  // A damaged offset could otherwise pass a stack off as ids or a feature, which views keep.
  void ForbidRecords(uint64_t begin, uint64_t end) { records_ = {begin, end - begin}; }

  Result<Blob> Read(std::string_view what, Section section) const {
    TRY(CheckBounds(what, section));
    if (std::max(section.offset, records_.offset) <
        std::min(section.offset + section.size, records_.offset + records_.size)) {
      return Fail("{} at {:#x}: overlaps the records; the header is damaged", what, section.offset);
    }
    Blob bytes(section.size);
    if (TRY(ReadFullAt(fd_, bytes, section.offset)) < bytes.size()) {
      return Fail("{} at {:#x}: the file shrank while it was read", what, section.offset);
    }
    return bytes;
  }

 private:
  int fd_;
  uint64_t file_size_;
  Section records_;
};

// Each entry is an attr, and then the section that holds its ids.
Result<> ReadEvents(const SectionReader& file, Section section, uint64_t entry_size,
                    Metadata& metadata) {
  if (entry_size <= kSectionSize || section.size % entry_size != 0) {
    return Fail("attrs at {:#x}: {} bytes do not divide into entries of {}", section.offset,
                section.size, entry_size);
  }
  TRY(kAttrSizeLimit.Check(entry_size - kSectionSize));
  TRY(kEventLimit.Check(section.size / entry_size));
  const Blob entries = TRY(file.Read("attrs", section));
  AddToChecksum(entries, metadata);
  uint64_t id_count = 0;
  for (Cursor in(entries, section.offset); in.left() > 0;) {
    const uint64_t offset = in.offset();
    Cursor attr(in.Take(entry_size - kSectionSize), offset);
    Event event{.attr = TRY(ParseAttr(attr))};
    const Section id_section = ParseSection(in);
    TRY(kIdLimit.Check(id_count += id_section.size / 8));
    const Blob id_bytes = TRY(file.Read("event ids", id_section));
    AddToChecksum(id_bytes, metadata);
    const Words ids(id_bytes);
    for (size_t i = 0; i < ids.size(); ++i) event.ids.push_back(ids[i]);
    metadata.events.push_back(std::move(event));
  }
  return {};
}

std::vector<Feature> FeaturesIn(Words bits) {
  std::vector<Feature> features;
  for (uint32_t bit = 0; bit < bits.size() * 64; ++bit) {
    if ((bits[bit / 64] >> (bit % 64) & 1) != 0) features.push_back(Feature{bit});
  }
  return features;
}

Result<> ReadFeatures(const SectionReader& file, const std::vector<Feature>& features,
                      FileHeader& header) {
  const Blob table =
      TRY(file.Read("table of header features", {header.data_end, features.size() * kSectionSize}));
  header.end += table.size();
  Cursor in(table);
  uint64_t total_size = 0;
  for (const Feature feature : features) {
    const std::string what = fmt::format("header feature {}", static_cast<uint32_t>(feature));
    Section section = ParseSection(in);
    TRY(file.CheckBounds(what, section));
    header.end = std::max(header.end, section.offset + section.size);
    if (!IsFeatureRead(feature)) section.size = 0;
    TRY(kFeatureSizeLimit.Check(total_size += section.size));
    const Blob bytes = TRY(file.Read(what, section));
    TRY(ParseFeature(feature, Cursor(bytes, section.offset), header.metadata));
  }
  return {};
}

}  // namespace

Result<FileHeader> ReadFileHeader(int fd, uint64_t file_size) {
  SectionReader file(fd, file_size);
  const Blob bytes = TRY(file.Read("header", {0, kFileHeaderSize}));
  Cursor in(bytes);
  in.Skip(kPipeHeaderSize);
  const uint64_t attr_entry_size = in.U64();
  const Section attrs = ParseSection(in);
  const Section data = ParseSection(in);
  in.Skip(kSectionSize);  // Event types, which perf no longer reads.
  const std::vector<Feature> features = FeaturesIn(Words(in.Rest()));

  FileHeader header{.data_begin = data.offset, .finished = data.size != 0};
  for (const Feature feature : features) header.has_parts |= feature == Feature::kDirFormat;
  TRY(file.CheckBounds("data", data));
  if (data.offset < kFileHeaderSize) return Fail("data at {:#x}: inside the header", data.offset);
  header.end = header.data_end = header.finished ? data.offset + data.size : file_size;
  file.ForbidRecords(header.data_begin, header.data_end);
  TRY(ReadEvents(file, attrs, attr_entry_size, header.metadata));
  if (header.finished) TRY(ReadFeatures(file, features, header));
  return header;
}

}  // namespace unwindfs::perf
