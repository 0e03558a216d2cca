// The containers: files, pipes and directories.
#include "convert/audit/audit.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include "convert/audit/inspector.h"
#include "convert/audit/names_inspector.h"
#include "convert/audit/record_walker.h"
#include "convert/base/file_io.h"
#include "convert/perfdata/compressed_file.h"

namespace unwindfs::audit {
namespace {

constexpr size_t kAuditReadSize = 256 << 10;
constexpr uint64_t kMaxAuditedSection = 1 << 30;
constexpr uint64_t kOldFileHeaderSize = 72;  // Before there were features.

using ByteSink = std::function<Result<>(Bytes)>;

// A regular file, and which of its bytes have been accounted for.
class AuditedFile {
 public:
  struct Section {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  AuditedFile(int fd, uint64_t size) : fd_(fd), size_(size) {}

  uint64_t size() const { return size_; }

  Result<> Stream(Section section, std::string_view what, const ByteSink& sink) {
    if (section.offset > size_ || section.size > size_ - section.offset) {
      return Fail("{} at {:#x}: need {} bytes, but the file ends at {:#x}", what, section.offset,
                  section.size, size_);
    }
    // Sections do not overlap, so this bounds the work that a damaged table can cause.
    streamed_ += section.size;
    if (streamed_ > 2 * size_) return Fail("{} at {:#x} overlaps others", what, section.offset);
    seen_.push_back(section);
    Blob buffer;
    for (uint64_t done = 0; done < section.size; done += buffer.size()) {
      buffer.resize(std::min<uint64_t>(section.size - done, kAuditReadSize));
      if (TRY(ReadFullAt(fd_, buffer, section.offset + done)) < buffer.size()) {
        return Fail("the file shrank while it was being read");
      }
      TRY(sink(buffer));
    }
    return {};
  }

  Result<Blob> Read(Section section, std::string_view what) {
    if (section.size > kMaxAuditedSection) {
      return Fail("{} at {:#x} is over the limit of 1 GiB", what, section.offset);
    }
    Blob all;
    TRY(Stream(section, what, [&](Bytes bytes) -> Result<> {
      all.insert(all.end(), bytes.begin(), bytes.end());
      return {};
    }));
    return all;
  }

  Result<> WalkRecords(Section section, Inspector& inspector) {
    RecordWalker walker(inspector, section.offset);
    TRY(Stream(section, "data section", [&](Bytes bytes) { return walker.Feed(bytes); }));
    return walker.Finish();
  }

  // It comes after all that has been read so far.
  Result<> ReadTrailer(Tally& tally) {
    uint64_t start = 0;
    for (const Section section : seen_) start = std::max(start, section.offset + section.size);
    Blob bytes(16);
    bytes.resize(TRY(ReadFullAt(fd_, bytes, start)));
    if (!StartsAsTrailer(bytes)) return {};
    bytes.resize(std::min(size_ - start, kMaxAuditedSection / 2));
    TRY(ReadFullAt(fd_, bytes, start));
    const size_t size = TRY(NamesInspector(tally).InspectTrailer(bytes));
    seen_.push_back({start, size});

    const FileHash hash = TRY(HashFile(fd_, start + size - 8));
    if (hash.of_64_bits == Load<uint64_t>(&bytes[size - 8])) return {};
    return Fail("its trailer fails its checksum: it, or the samples before it, are damaged");
  }

  // Bytes between the sections and after them are as good a hiding place as any.
  Result<> CountGaps(Tally& tally) {
    std::vector<Section> sections = seen_;
    sections.push_back({.offset = size_});
    std::sort(sections.begin(), sections.end(),
              [](Section a, Section b) { return a.offset < b.offset; });
    uint64_t end = 0;
    for (const Section section : sections) {
      if (section.offset > end) {
        TRY(Stream({end, section.offset - end}, "gap", [&](Bytes bytes) -> Result<> {
          tally.AddNonzero(Leak::kPadding, bytes);
          return {};
        }));
      }
      end = std::max(end, section.offset + section.size);
    }
    return {};
  }

 private:
  int fd_;
  uint64_t size_;
  uint64_t streamed_ = 0;
  std::vector<Section> seen_;
};

AuditedFile::Section TakeAuditedSection(Cursor& in) {
  return {.offset = in.U64(), .size = in.U64()};
}

// The size that the header says it has.
Result<uint64_t> AuditMagic(Bytes start) {
  Cursor in(start);
  const std::string_view magic = AsText(in.Take(perf::kPerfMagic.size()));
  if (magic == "2ELIFREP") return Fail("recorded on a machine of another byte order");
  if (magic == "PERFFILE") return Fail("the old PERFFILE format is not supported");
  if (const auto message = perf::CompressedFileMessage(start)) return Fail("{}", *message);
  if (magic != perf::kPerfMagic)
    return Fail("not a perf recording: it does not start with PERFILE2");
  const uint64_t size = in.U64();
  if (!in.ok()) return in.Fail("file header");
  if (size != perf::kPipeHeaderSize && size != kOldFileHeaderSize &&
      size != perf::kFileHeaderSize) {
    return Fail("file header at 0x0 has the unknown size {}", size);
  }
  return size;
}

Result<> AuditAttrTable(AuditedFile& file, AuditedFile::Section section, uint64_t entry_size,
                        Inspector& inspector) {
  const Blob table = TRY(file.Read(section, "attr table"));
  if (entry_size < 64 + 16) return Fail("file header at 0x10: an attr of {} bytes", entry_size);
  for (Cursor in(table, section.offset); in.left() > 0;) {
    const Bytes attr = in.Take(entry_size - 16);
    const AuditedFile::Section ids_section = TakeAuditedSection(in);
    if (!in.ok()) return in.Fail("attr table");
    const Blob ids = TRY(file.Read(ids_section, "ids of an event"));
    TRY(inspector.InspectEvent(attr, Words(ids)));
  }
  return {};
}

Result<> AuditFeatureTable(AuditedFile& file, uint64_t offset, Words bitmap, Inspector& inspector) {
  for (uint64_t bit = 0; bit < bitmap.size() * 64; ++bit) {
    if ((bitmap[bit / 64] >> (bit % 64) & 1) == 0) continue;
    const Blob entry = TRY(file.Read({offset, 16}, "feature table"));
    offset += entry.size();
    Cursor in(entry);
    const Blob body = TRY(file.Read(TakeAuditedSection(in), "feature section"));
    inspector.InspectFeature(bit, body);
  }
  return {};
}

Result<> AuditRegularFile(int fd, Inspector& inspector) {
  AuditedFile file(fd, TRY(SizeOfFile(fd)));
  const Blob start =
      TRY(file.Read({0, std::min(file.size(), perf::kPipeHeaderSize)}, "file header"));
  const uint64_t header_size = TRY(AuditMagic(start));
  if (header_size == perf::kPipeHeaderSize) {
    return file.WalkRecords({header_size, file.size() - header_size}, inspector);
  }
  const Blob header = TRY(file.Read({start.size(), header_size - start.size()}, "file header"));
  Cursor in(header);
  const uint64_t attr_size = in.U64();
  TRY(AuditAttrTable(file, TakeAuditedSection(in), attr_size, inspector));
  AuditedFile::Section data = TakeAuditedSection(in);
  TakeAuditedSection(in);  // Event names of perf before 3.12. They count as a gap.
  const Words bitmap = in.TakeWords(in.left() / 8);

  if (data.size == 0) {
    // Unfinished: the records run to the end, and the features were never written.
    data.size = file.size() - std::min(data.offset, file.size());
  } else if (data.offset <= file.size() && data.size <= file.size() - data.offset) {
    TRY(AuditFeatureTable(file, data.offset + data.size, bitmap, inspector));
  }
  TRY(file.WalkRecords(data, inspector));
  TRY(file.ReadTrailer(inspector.tally()));
  return file.CountGaps(inspector.tally());
}

Result<> AuditPipe(int fd, Inspector& inspector) {
  Blob start(perf::kPipeHeaderSize);
  start.resize(TRY(ReadFull(fd, start)));
  if (TRY(AuditMagic(start)) == perf::kPipeHeaderSize) {
    RecordWalker walker(inspector, perf::kPipeHeaderSize);
    TRY(Drain(fd, [&](Bytes bytes) { return walker.Feed(bytes); }));
    return walker.Finish();
  }
  // A file's features are at its end, so it must be held. Memory keeps its stacks off the disk.
  const UniqueFd copy = TRY(CreateMemoryFile());
  TRY(WriteAll(copy.get(), start));
  TRY(Drain(fd, [&](Bytes bytes) { return WriteAll(copy.get(), bytes); }));
  return AuditRegularFile(copy.get(), inspector);
}

Result<> AuditAllFiles(const perf::RecordingFiles& files, Inspector& inspector) {
  const bool is_file = S_ISREG(TRY(StatusOfFile(files.main.get())).st_mode);
  TRY(is_file ? AuditRegularFile(files.main.get(), inspector)
              : AuditPipe(files.main.get(), inspector));
  for (size_t i = 0; i < files.parts.size(); ++i) {
    AuditedFile part(files.parts[i].get(), TRY(SizeOfFile(files.parts[i].get())));
    if (Result<> walked = part.WalkRecords({0, part.size()}, inspector); !walked) {
      return InContext(fmt::format("data.{}", i), walked.error());
    }
  }
  if (files.kallsyms) inspector.tally().Add(Leak::kKernelCode);
  return {};
}

}  // namespace

Result<AuditReport> AuditPerfData(const perf::RecordingFiles& files,
                                  const sanitize::ViewOptions& options,
                                  const Tally& found_besides) {
  Inspector inspector(options);
  inspector.tally() = found_besides;
  TRY(AuditAllFiles(files, inspector));
  return inspector.Finish();
}

Result<AuditReport> AuditPerfData(const perf::RecordingFiles& files,
                                  const sanitize::ViewOptions& options) {
  return AuditPerfData(files, options, Tally());
}

}  // namespace unwindfs::audit
